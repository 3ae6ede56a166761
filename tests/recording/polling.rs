//! Futures that a test polls by hand.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use tracing::{Span, instrument};

use crate::rig::Rig;

pub fn poll(future: &mut Pin<Box<impl Future + ?Sized>>) -> bool {
    future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready()
}

/// Is ready on its `polls`th poll. Each takes `busy` milliseconds.
pub async fn work(rig: &Rig, mut polls: u32, busy: u64) {
    let step = |_: &mut Context<'_>| {
        rig.pass(busy);
        polls -= 1;
        if polls == 0 { Poll::Ready(()) } else { Poll::Pending }
    };
    poll_fn(step).await;
}

#[instrument(skip_all)]
pub async fn query(rig: &Rig, polls: u32, busy: u64) {
    work(rig, polls, busy).await;
}

/// As tower-http's future, it enters its span for each poll and not for its drop.
pub struct Traced<F> {
    future: Pin<Box<F>>,
    span: Span,
}

pub fn traced<F: Future>(span: Span, make: impl FnOnce() -> F) -> Traced<F> {
    Traced { future: Box::pin(span.in_scope(make)), span }
}

impl<F: Future> Future for Traced<F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<F::Output> {
        let Self { future, span } = &mut *self;
        span.in_scope(|| future.as_mut().poll(context))
    }
}
