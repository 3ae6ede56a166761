//! A future under `timed`, polled by hand under a clock of our own.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tracing::Span;
use tracing_latency::{ManualClock, timed};

/// Waits 100 ms for an answer. It is then polled after `queued_ms`, or with `None` dropped.
pub fn request(clock: &ManualClock, span: Span, queued_ms: Option<u64>) {
    let waker = RefCell::new(None);
    let answer = poll_fn(|context| match waker.replace(Some(context.waker().clone())) {
        None => Poll::Pending,
        Some(_) => Poll::Ready(()),
    });
    let mut future = pin!(timed(span, answer));
    let mut is_done = || future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready();
    assert!(!is_done());
    clock.advance(Duration::from_millis(100));
    if let Some(millis) = queued_ms {
        waker.borrow().as_ref().unwrap().wake_by_ref();
        clock.advance(Duration::from_millis(millis));
        assert!(is_done());
    }
}
