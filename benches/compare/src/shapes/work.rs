//! Calls that declare work.

use std::hint::black_box;

use tracing::field::Empty;
use tracing::instrument;
use tracing_latency::Work;

pub fn size() -> u64 {
    black_box(4096)
}

#[inline(never)]
pub fn of_one_size() {
    #[instrument(skip_all, fields(work.elements = n, work.bytes = 12 * n, work.flops = 2 * n))]
    fn kernel(n: u64) {
        black_box(());
    }
    kernel(size());
}

#[inline(never)]
pub fn recorded_late() {
    let span = tracing::info_span!("kernel", work.elements = Empty).entered();
    span.record("work.elements", size());
}

/// Each call has another size than the one before it.
pub fn varied(calls: u64) {
    #[inline(never)]
    #[instrument(
        skip_all,
        fields(work.elements = n, work.bytes = 12 * n, work.flops = 2 * n, work.backend = backend)
    )]
    fn kernel(n: u64, backend: &str) {
        black_box(());
    }
    (0..calls).for_each(|call| kernel(1 << (call % 24), ["simd", "metal"][call as usize / 24 % 2]));
}

#[inline(never)]
pub fn in_a_scope() {
    tracing_latency::scope!(let scope = "kernel");
    scope.work(declared());
}

#[inline(never)]
pub fn in_a_timer() {
    tracing_latency::timer!("kernel").work(declared());
}

fn declared() -> Work<'static> {
    let n = size();
    Work::new().elements(n).bytes(12 * n).flops(2 * n)
}
