//! Async calls of three children, in which each poll happens on the other of two threads.
//!
//! A runtime moves tasks when it sees fit, which differs from run to run. Here each thread polls a
//! batch of futures by hand, and then the two swap batches. So all that a span keeps must cross
//! between the cores at every poll, and one swap serves many spans.

use std::pin::Pin;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use fastrace::future::FutureExt;
use fastrace::prelude::{Span, SpanContext};

use super::threads::{Run, in_step};

const BATCH: usize = 128;
/// The calls of both batches. A round is a multiple of this.
pub const CALLS_AT_ONCE: u64 = 2 * BATCH as u64;
/// One for each child to be pending, and one to finish.
const POLLS: usize = 4;

pub fn start<F: Future<Output = ()> + Send + 'static>(call: fn() -> F) -> Run {
    let batch = || Mutex::new((0..BATCH).map(|_| Box::pin(call())).collect::<Vec<_>>());
    let batches = [batch(), batch()];
    in_step(move |partner, calls| {
        assert_eq!(calls % CALLS_AT_ONCE, 0);
        for _ in 0..calls / CALLS_AT_ONCE {
            for poll in 1..=POLLS {
                let batch = &batches[(partner.index + poll) % 2];
                partner.step(|| poll_each(&mut batch.lock().unwrap(), call, poll == POLLS));
            }
        }
    })
}

/// A new call takes the place of one that ends, so that the allocator is not part of the figure.
fn poll_each<F: Future>(batch: &mut [Pin<Box<F>>], call: fn() -> F, last: bool) {
    let mut context = Context::from_waker(Waker::noop());
    for future in batch {
        assert_eq!(future.as_mut().poll(&mut context).is_ready(), last);
        if last {
            future.set(call());
        }
    }
}

async fn pending_once() {
    let mut polled = false;
    std::future::poll_fn(|_| {
        if std::mem::replace(&mut polled, true) { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
}

/// Awaits three functions in turn, each of which has the given attribute.
macro_rules! children {
    (#[$timed:meta]) => {
        children!(#[$timed] read query reply)
    };
    (#[$timed:meta] $($name:ident)*) => {{
        $(
            #[$timed]
            async fn $name() {
                pending_once().await;
            }
            $name().await;
        )*
    }};
}

#[tracing::instrument(skip_all)]
pub async fn with_tracing() {
    children!(#[tracing::instrument(skip_all)]);
}

pub async fn with_fastrace() {
    let root = Span::root("call", SpanContext::random());
    async { children!(#[fastrace::trace]) }.in_span(root).await;
}

#[hotpath::measure]
pub async fn with_hotpath() {
    children!(#[hotpath::measure]);
}
