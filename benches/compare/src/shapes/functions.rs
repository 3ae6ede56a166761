//! Small instrumented functions that several tools are timed on.

use std::hint::black_box;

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

#[inline(never)]
#[instrument]
fn with_more(user: u64, admin: bool, ratio: f64, query: &str, ids: [u32; 4], page: Option<u8>) {
    with_arguments(user, 88, "/api/orders");
}

/// Six fields, with a long text and two that need `Debug`, and a child with three more.
pub fn nine_fields() {
    let query = "select id, total, placed from orders where tenant = $1 order by placed limit 50";
    with_more(black_box(81_234_567), true, 0.25, black_box(query), [3, 14, 159, 2653], Some(2));
}

#[inline(never)]
pub fn scope() {
    tracing_latency::scope!("scope");
    black_box(());
}

#[inline(never)]
#[instrument(skip_all)]
pub fn eight_scopes() {
    macro_rules! scopes {
        ($($name:literal)*) => { $({ tracing_latency::scope!($name); black_box(()); })* };
    }
    scopes!("parse" "route" "authorize" "validate" "load" "render" "compress" "send");
}

#[inline(never)]
#[instrument(skip_all)]
pub fn carries_one() {
    tracing_latency::carry_once(span)();
}

/// The closure runs on this thread, so that no thread pool's work is in the figure.
#[inline(never)]
#[instrument(skip_all)]
pub fn carries_many() {
    (0..99).for_each(tracing_latency::carry(|_| span()));
}
