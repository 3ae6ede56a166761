//! Every span is counted exactly once while threads come and go and reports are taken.
//!
//! The long forms run with `cargo test --release --test stress -- --include-ignored`.

#![cfg(not(tracing_latency_off))]

#[path = "recording/interval_log.rs"]
mod interval_log;
#[expect(dead_code, reason = "the other test programs use the rest")]
#[path = "recording/rig.rs"]
mod rig;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use interval_log::IntervalLog;
use rig::{Rig, WAYS, Way, builder, ms};
use tracing::info_span;
use tracing_latency::Recorder;
use tracing_subscriber::prelude::*;

const WRITERS: u64 = 4;
/// Each writer's work is done by this many threads in turn.
const GENERATIONS: u64 = 50;

/// A request is two spans. Each thread leaves one request for the next thread to close.
fn write(rig: &Rig, requests: u64) {
    let mut left_open = None;
    for _ in 0..GENERATIONS {
        let inherited = left_open.take();
        left_open = rig.elsewhere(move || {
            drop(inherited);
            let request = |n| {
                let span = info_span!("request", kind = n % 3);
                span.in_scope(|| info_span!("query").in_scope(|| ()));
                span
            };
            (0..requests / GENERATIONS).map(request).reduce(|_, later| later)
        });
    }
    rig.run(|| drop(left_open));
}

/// Runs the writers, and each of `readers` again and again until they are done.
fn race<const N: usize>(rig: &Rig, spans: u64, readers: [&mut (dyn FnMut() + Send); N]) {
    let done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for read in readers {
            scope.spawn(move || {
                while !done.load(SeqCst) {
                    read();
                    std::thread::sleep(ms(1));
                }
            });
        }
        let writers = scope.spawn(|| rig.on_threads(WRITERS, |_| write(rig, spans / 2 / WRITERS)));
        let written = writers.join();
        done.store(true, SeqCst);
        written.unwrap();
    });
}

/// On the real clock, so that samples spread over buckets that are allocated meanwhile.
fn real_time(way: Way) -> Rig {
    let recorder = builder().output("log").group_by(["kind"]).build().unwrap();
    let dispatch = match way {
        Way::Layer => tracing_subscriber::registry().with(recorder.layer()).into(),
        Way::Subscriber => recorder.dispatch(),
    };
    Rig { recorder, dispatch, ..Rig::new(way, builder()) }
}

fn count_and_sum(recorder: &Recorder) -> [u64; 2] {
    let all = recorder.snapshot().summaries();
    let sum: Duration = all.iter().map(|summary| summary.wall().sum()).sum();
    [all.iter().map(|summary| summary.completed()).sum(), sum.as_nanos() as u64]
}

fn intervals_add_up_to_every_span(way: Way, spans: u64) {
    let (rig, log) = (real_time(way), IntervalLog::new());
    let (recorder, mut flushed, mut latest) = (&rig.recorder, [0, 0], [0, 0]);
    let so_far = &mut flushed;
    let mut flush = move || {
        for [count, sum] in log.flush(recorder, ["count", "sum"]) {
            *so_far = [so_far[0] + count, so_far[1] + sum];
        }
    };
    let mut look = || {
        let now = count_and_sum(recorder);
        assert!(now[0] >= latest[0] && now[1] >= latest[1]);
        latest = now;
    };
    race(&rig, spans, [&mut flush, &mut look]);
    flush();
    assert_eq!((flushed[0], flushed), (spans, count_and_sum(recorder)));
    assert_eq!(rig.paths(), ["request", "request/query"].map(|p| format!("{p} {}", spans / 2)));
    assert_eq!((rig.get("request").started(), rig.losses()), (spans / 2, vec![]));
}

/// A reset hides what came before it, so the count is checked by what follows the last one.
fn resets_leave_later_counts_exact(way: Way, spans: u64) {
    let (rig, log) = (real_time(way), IntervalLog::new());
    let recorder = &rig.recorder;
    let mut flush = move || drop(log.flush(recorder, ["count"]));
    let mut look = || assert!(count_and_sum(recorder)[0] <= spans);
    race(&rig, spans, [&mut flush, &mut look, &mut || recorder.reset()]);
    recorder.reset();
    assert_eq!(recorder.snapshot().summaries(), []);
    race(&rig, 4000, [&mut flush]);
    assert_eq!(rig.paths(), ["request 2000", "request/query 2000"]);
}

#[test]
fn every_span_is_in_exactly_one_interval() {
    WAYS.into_iter().for_each(|way| intervals_add_up_to_every_span(way, 100_000));
}

#[test]
fn resets_may_race_writers_flushes_and_snapshots() {
    WAYS.into_iter().for_each(|way| resets_leave_later_counts_exact(way, 40_000));
}

#[test]
#[ignore = "needs a release build"]
fn a_hundred_million_spans_are_each_counted_once() {
    for way in WAYS {
        intervals_add_up_to_every_span(way, 50_000_000);
        resets_leave_later_counts_exact(way, 2_000_000);
    }
}
