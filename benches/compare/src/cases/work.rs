//! Calls that declare work, and the question that a dispatcher asks.

use std::hint::black_box;
use std::sync::OnceLock;

use tracing::field::Empty;
use tracing::instrument;
use tracing_latency::{GpuThreshold, Recorder, Work, scope, timer};

use super::{Case, Subject, case, install, with_layer};
use crate::shapes::{Run, calls, on_one_thread, on_two_threads};

pub fn cases() -> Vec<Case> {
    use tracing_latency::init;
    vec![
        case("init-work", "elements, bytes and FLOP", || working(init, calls!(three))),
        case("layer-work", "elements, bytes and FLOP", || working(with_layer, calls!(three))),
        case("init-work-x2", "on two threads", || working_on(init, on_two_threads(calls!(three)))),
        case("init-backend", "those and a named backend", || working(init, calls!(four))),
        case("init-late", "elements, recorded late", || working(init, calls!(late))),
        case("scope-work", "`scope!` with work", || working(|| (), calls!(scoped))),
        case("timer-work", "`timer!` with work", || working(|| (), calls!(timed))),
        case("use-gpu", "`GpuThreshold::use_gpu`", || {
            THRESHOLD.get_or_init(|| install(Recorder::builder()).gpu_threshold("saxpy", 10_000));
            Subject::calling(calls!(ask))
        }),
    ]
}

fn working(attach: fn(), make_calls: fn(u64)) -> Subject {
    working_on(attach, on_one_thread(make_calls))
}

fn working_on(attach: fn(), run: Run) -> Subject {
    let recorder = install(Recorder::builder());
    attach();
    Subject::new(run).counted(move || {
        let snapshot = recorder.snapshot();
        assert!(snapshot.losses().is_empty(), "{:?}", snapshot.losses());
        (snapshot.throughput()[0].total.elements / u128::from(size())) as u64
    })
}

fn size() -> u64 {
    black_box(4096)
}

#[inline(never)]
fn three() {
    #[instrument(skip_all, fields(work.elements = n, work.bytes = 12 * n, work.flops = 2 * n))]
    fn kernel(n: u64) {
        black_box(());
    }
    kernel(size());
}

#[inline(never)]
fn four() {
    #[instrument(
        skip_all,
        fields(work.elements = n, work.bytes = 12 * n, work.flops = 2 * n, work.backend = "metal")
    )]
    fn kernel(n: u64) {
        black_box(());
    }
    kernel(size());
}

#[inline(never)]
fn late() {
    let span = tracing::info_span!("kernel", work.elements = Empty).entered();
    span.record("work.elements", size());
}

fn work() -> Work<'static> {
    let n = size();
    Work::new().elements(n).bytes(12 * n).flops(2 * n)
}

#[inline(never)]
fn scoped() {
    scope!(let scope = "kernel");
    scope.work(work());
}

#[inline(never)]
fn timed() {
    timer!("kernel").work(work());
}

static THRESHOLD: OnceLock<GpuThreshold> = OnceLock::new();

#[inline(never)]
fn ask() {
    black_box(THRESHOLD.get().is_some_and(|threshold| threshold.use_gpu(size())));
}
