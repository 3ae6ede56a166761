//! Small instrumented functions that several tools are timed on.

use std::hint::black_box;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tracing::instrument;

#[inline(never)]
pub fn empty() {
    black_box(());
}

#[inline(never)]
#[instrument(skip_all)]
pub fn span() {
    black_box(());
}

/// Work of about a nanosecond a step. Each step waits for the last, so other load on the core
/// hardly slows it. It is never inlined, so that every tool is timed around the same instructions.
#[inline(never)]
pub fn compute(steps: u32) {
    black_box((0..black_box(steps)).fold(black_box(3), |x: u64, _| x.wrapping_mul(x) ^ 1));
}

#[inline(never)]
#[instrument(skip_all)]
pub fn long() {
    compute(1000);
}

#[inline(never)]
#[instrument(skip_all, fields(route = route))]
fn with_route(route: &str) {
    black_box(());
}

pub fn labelled() {
    with_route(black_box("/api/orders"));
}

#[inline(never)]
#[instrument]
fn with_arguments(id: u64, tenant: u32, route: &str) {
    black_box(());
}

pub fn three_fields() {
    with_arguments(black_box(81_234_567), black_box(88), black_box("/api/orders"));
}

/// Three spans, one inside the other.
#[inline(never)]
#[instrument(skip_all)]
pub fn tree() {
    #[inline(never)]
    #[instrument(skip_all)]
    fn middle() {
        span();
    }
    middle();
}

#[inline(never)]
pub fn ten_polls() {
    #[instrument(skip_all)]
    async fn future() {
        let mut polls = 0;
        std::future::poll_fn(|_| {
            polls += 1;
            if polls < 10 { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }
    let mut future = pin!(future());
    while future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {}
}
