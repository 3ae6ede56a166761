//! Resident memory, as Linux reports it, and the cost of snapshots.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use tracing_latency::{ManualClock, Recorder};

use super::rerun;
use crate::median;

/// A line of this process's status, in megabytes.
fn status(key: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// The `n`th of a sequence of durations that spreads evenly over 10 to 100 µs.
fn spread(n: u64) -> Duration {
    Duration::from_nanos(10_000 + (n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) % 90_001)
}

/// Eight live threads, each with spans of 1,000 names, under the default budget.
pub fn under_budget(_: &[&str]) {
    const THREADS: u64 = 8;
    const NAMES: u64 = 1000;
    const EACH: u64 = 1000;
    let clock = ManualClock::new();
    let recorder = Recorder::builder().clock(clock.clone()).output("").build().unwrap();
    tracing::dispatcher::set_global_default(recorder.dispatch()).unwrap();
    let names: Vec<_> = (0..NAMES).map(|n| format!("name{n}")).collect();
    // The threads take turns at the clock, so that each span has the length that it is given.
    let (turn, all_alive) = (std::sync::Mutex::new(()), Barrier::new(THREADS as usize + 1));
    let record = |thread: u64| {
        for round in 0..EACH {
            let _turn = turn.lock().unwrap();
            for (n, name) in (0..).zip(&names) {
                let duration = spread((n * THREADS + thread) * EACH + round);
                tracing::info_span!("span", otel.name = name).in_scope(|| clock.advance(duration));
            }
        }
        all_alive.wait();
        all_alive.wait();
    };
    let snapshot = std::thread::scope(|scope| {
        (0..THREADS).for_each(|thread| drop(scope.spawn(move || record(thread))));
        all_alive.wait();
        println!("  after recording: {:.0} MB", status("VmHWM:"));
        let snapshot = recorder.snapshot();
        all_alive.wait();
        snapshot
    });
    let (peak, dense) = (status("VmHWM:"), (THREADS * NAMES) as f64 * 0.229);
    println!(
        "  peak with a snapshot: {peak:.0} MB, {:.3} of dense histograms (limit 0.1)",
        peak / dense
    );
    assert!(snapshot.losses().is_empty(), "{:?}", snapshot.losses());
    let counts = snapshot.summaries().into_iter().map(|name| name.completed());
    assert!(counts.eq([THREADS * EACH; NAMES as usize]));
}

pub fn snapshots(arguments: &[&str]) {
    if let [series] = arguments {
        return measure_snapshot(series.parse().unwrap());
    }
    let (few, many) = (rerun("snapshots", "1000"), rerun("snapshots", "10000"));
    println!("  1,000 series: {:.1} ms, {:.1} MB", few[0], few[1]);
    println!("  10,000 series: {:.1} ms, {:.1} MB", many[0], many[1]);
    println!("  ratio: {:.1} in time, {:.1} in memory", many[0] / few[0], many[1] / few[1]);
}

fn measure_snapshot(series: u64) {
    // Room for every series to have its own buckets, so that both sizes read the same structures.
    let recorder = Recorder::builder().max_memory(1 << 30).output("").build().unwrap();
    for n in 0..series {
        let name = format!("name{n}");
        (0..100).for_each(|call| recorder.record(&name, spread(n * 100 + call)));
    }
    let before = status("VmRSS:");
    let held: Vec<_> = (0..4).map(|_| recorder.snapshot()).collect();
    let megabytes = (status("VmRSS:") - before) / held.len() as f64;
    let time = |_| {
        let start = Instant::now();
        black_box(recorder.snapshot());
        start.elapsed().as_secs_f64() * 1e3
    };
    println!("{} {megabytes}", median((0..9).map(time).collect()));
}
