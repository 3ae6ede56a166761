//! The instrumented functions that several tools are timed on.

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

/// Over a microsecond of work, which takes the buckets for long calls. Each step waits for the
/// last, so other load on the core hardly slows it.
#[inline(never)]
#[instrument(skip_all)]
pub fn long() {
    black_box((0..1000).fold(black_box(3), |x: u64, _| x.wrapping_mul(x) ^ 1));
}

#[inline(never)]
#[instrument(skip_all, fields(route = route))]
fn with_route(route: &str) {
    black_box(());
}

pub fn labelled() {
    with_route(black_box("/api/orders"));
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

/// Expands to an array of ten, one for each further digit of the name.
macro_rules! ten {
    ($each:ident $($digit:literal)*) => {
        [
            $each!($($digit)* 0), $each!($($digit)* 1), $each!($($digit)* 2), $each!($($digit)* 3),
            $each!($($digit)* 4), $each!($($digit)* 5), $each!($($digit)* 6), $each!($($digit)* 7),
            $each!($($digit)* 8), $each!($($digit)* 9),
        ]
    };
}
macro_rules! hundred {
    ($($digit:literal)*) => { ten!(tens $($digit)*) };
}
macro_rules! tens {
    ($($digit:literal)*) => { ten!(named $($digit)*) };
}
macro_rules! named {
    ($($digit:literal)*) => { || tracing::info_span!(concat!("name", $($digit),*)) };
}

type NewSpan = fn() -> tracing::Span;

/// A thousand call sites, each with a name of its own.
static NAMES: [[[NewSpan; 10]; 10]; 10] = ten!(hundred);

/// Enters a span of each of the first `N` names in turn.
pub fn names_in_turn<const N: usize>(calls: u64) {
    let names = &black_box(&NAMES).as_flattened().as_flattened()[..N];
    names.iter().cycle().take(calls as usize).for_each(|name| name().in_scope(|| black_box(())));
}
