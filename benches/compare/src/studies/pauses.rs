//! The cost of single spans, alone and while another thread takes snapshots without a break.

use std::hint::black_box;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hdrhistogram::Histogram;
use tracing_latency::Recorder;

use crate::cases::install;

pub fn run(_: &[&str]) {
    let recorder = install(Recorder::builder());
    tracing_latency::init();
    let span = || tracing::info_span!("span").in_scope(|| black_box(()));

    print("timing an empty call", time_each(|| black_box(())));
    print("a span", time_each(span));
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                black_box(recorder.snapshot());
            }
        });
        print("a span during snapshots", time_each(span));
        done.store(true, Relaxed);
    });
}

fn time_each(call: impl Fn()) -> Histogram<u64> {
    let mut costs = Histogram::new_with_max(10_000_000_000, 3).unwrap();
    for _ in 0..3_000_000 {
        let start = Instant::now();
        call();
        costs.saturating_record(start.elapsed().as_nanos() as u64);
    }
    costs
}

fn print(what: &str, costs: Histogram<u64>) {
    let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|quantile| costs.value_at_quantile(quantile));
    println!("  {what}: p50 {p50} ns, p99 {p99} ns, p99.9 {p999} ns");
}
