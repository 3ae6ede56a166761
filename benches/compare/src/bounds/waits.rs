//! The longest that one call takes while another thread takes a snapshot of many threads.

use std::hint::{black_box, spin_loop};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::json;
use tracing_latency::{ManualClock, Recorder};

use super::crowd::Crowd;
use super::scene::{self, ROUTES, length, request};
use super::study::{Measure, Rows, Size, Study, row};
use crate::cases::install;
use crate::figures::median;
use crate::os::{self, Core};

pub const STUDY: Study = Study {
    name: "snapshot-waits",
    about: "the longest single call during a snapshot, as the median of ten tries (and the worst). \
            The limit is 1 ms. A call also looks long when its thread loses the core, so the same \
            is given with no snapshot. Sleeps beyond those are waits for a lock.",
    size_means: "threads × samples",
    sizes: &[Size::new(256, 20_000), Size::new(2560, 20_000)],
    measure,
    rows,
};

const TRIES: u64 = 10;
/// A thread's first call of a name may need locks that its later calls do not.
const NEW_THREAD: &str = "record on a new thread";

fn rows(measure: Measure, _: &Size) -> Result<Rows, String> {
    let mut rows = Vec::new();
    for way in ["record", "span", NEW_THREAD] {
        let answer = measure(way)?;
        rows.push(row(format!("{way}: during a snapshot"), answer.text("during")));
        rows.push(row(format!("{way}: with no snapshot"), answer.text("without")));
        rows.push(row(format!("{way}: time for the snapshot"), answer.text("snapshot")));
    }
    Ok(rows)
}

/// What one thread saw while it made calls without a break.
struct Watched {
    longest: Duration,
    sleeps: f64,
    calls: u64,
}

fn measure(way: &str, threads: u64, samples: u64) {
    let clock = ManualClock::new();
    let recorder = install(scene::builder(&clock, ROUTES));
    tracing_latency::init();
    let as_span = way == "span";
    let call = move |length| match as_span {
        true => request(&clock, 0, length),
        false => Recorder::global().record("request", length),
    };
    let crowd = Crowd::start(threads + 2 * TRIES);
    for thread in 0..threads {
        let call = call.clone();
        let fill = move || (0..samples).for_each(|sample| call(length(thread, sample)));
        crowd.give(thread, fill).recv().unwrap();
    }

    Core::First.pin();
    let (mut during, mut without, mut snapshots) = (Vec::new(), Vec::new(), Vec::new());
    let snapshot = || {
        let start = Instant::now();
        black_box(recorder.snapshot());
        start.elapsed()
    };
    let mut took = snapshot();
    for attempt in 0..TRIES {
        let (watchers, delay) = if way == NEW_THREAD {
            // Its first call comes when the snapshot is well under way.
            ([threads + attempt, threads + TRIES + attempt], took / 4)
        } else {
            // From the first thread to the last, since those that came after the budget ran short
            // may keep their samples in another way.
            ([attempt * (threads - 1) / (TRIES - 1); 2], Duration::ZERO)
        };
        during.push(watch(&crowd, watchers[0], delay, call.clone(), || took = snapshot()));
        without.push(watch(&crowd, watchers[1], delay, call.clone(), || spin_for(took)));
        snapshots.push(took.as_secs_f64() * 1e3);
    }
    let watched_calls: u64 = during.iter().chain(&without).map(|watched| watched.calls).sum();
    assert_eq!(scene::calls_counted(&recorder.snapshot()), threads * samples + watched_calls);
    let snapshot = format!("{:.1} ms", median(snapshots));
    let (during, without) = (describe(&during), describe(&without));
    println!("{}", json!({ "during": during, "without": without, "snapshot": snapshot }));
}

/// Has one of the threads make calls, on the other core, from `delay` until `meanwhile` ends.
fn watch(
    crowd: &Crowd,
    thread: u64,
    delay: Duration,
    call: impl Fn(Duration) + Send + 'static,
    meanwhile: impl FnOnce(),
) -> Watched {
    let (started, done) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let flags = (started.clone(), done.clone());
    let watched = crowd.give(thread, move || {
        let (started, done) = flags;
        Core::Second.pin();
        let sleeps = || os::proc_figure("thread-self", "status", "voluntary_ctxt_switches:");
        let (slept_before, mut longest, mut calls) = (sleeps().unwrap(), Duration::ZERO, 0);
        // Relaxed: the flags only say when, and carry no data.
        started.store(true, Relaxed);
        spin_for(delay);
        while !done.load(Relaxed) {
            let (length, start) = (length(thread, calls), Instant::now());
            call(length);
            longest = longest.max(start.elapsed());
            calls += 1;
        }
        Watched { longest, sleeps: sleeps().unwrap() - slept_before, calls }
    });
    while !started.load(Relaxed) {
        spin_loop();
    }
    meanwhile();
    done.store(true, Relaxed);
    watched.recv().unwrap()
}

/// Waits with the core kept busy, as a snapshot keeps it.
fn spin_for(length: Duration) {
    let start = Instant::now();
    while start.elapsed() < length {
        spin_loop();
    }
}

fn describe(tries: &[Watched]) -> String {
    let millis: Vec<_> = tries.iter().map(|each| each.longest.as_secs_f64() * 1e3).collect();
    let worst = millis.iter().copied().fold(0.0, f64::max);
    let sleeps: f64 = tries.iter().map(|each| each.sleeps).sum();
    format!("{:.3} ms ({worst:.3}), slept {sleeps} times", median(millis))
}
