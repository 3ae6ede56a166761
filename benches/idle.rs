//! What timing costs a program that mostly waits: `cargo bench --bench idle --features tokio`.
//!
//! It needs Linux and a quiet machine, and takes about 25 seconds.

use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};
use tracing::{Instrument, info_span};
use tracing_latency::Recorder;

use self::our_threads::our_threads;

#[path = "shared/our_threads.rs"]
mod our_threads;

const IDLE: Duration = Duration::from_millis(2);
const ROUNDS: usize = 3;
const SPANS_PER_ROUND: usize = 300;
/// A span that takes longer than this was preempted, and is left out.
const PREEMPTED: Duration = Duration::from_micros(300);
const REQUEST_EVERY: Duration = Duration::from_millis(100);
const WATCH_FOR: Duration = Duration::from_secs(2);

fn main() {
    println!("An empty span after {IDLE:?} of sleep, in ns (the aim is a ratio of at most 5)");
    println!("{:<44}{:>8}{:>8}{:>8}", "", "off", "on", "ratio");
    compare_thread_times("on a thread with only short calls", || ());
    compare_thread_times("on a thread that has had a long call", || {
        info_span!("long").in_scope(|| sleep(IDLE));
    });

    println!("\nOur threads (the aims are 0.5% of a core, and 10 wake-ups if nobody drives)");
    println!("{:<44}{:>12}{:>12}", "", "% of a core", "wake-ups/s");
    let request = || async { tokio::time::sleep(IDLE).await }.instrument(info_span!("request"));
    let many_threads = || Builder::new_multi_thread().worker_threads(2).enable_time().build();
    let one_thread = || Builder::new_current_thread().enable_time().build();
    watch_our_threads("10 requests/s, on two workers", many_threads(), |runtime| {
        runtime.spawn(request());
    });
    watch_our_threads("10 requests/s, each in a block_on", one_thread(), |runtime| {
        runtime.block_on(request());
    });
    let mut is_first = true;
    watch_our_threads("10 spans/s beside a runtime nobody drives", one_thread(), |runtime| {
        if std::mem::take(&mut is_first) {
            runtime.spawn(std::future::pending::<()>());
            runtime.block_on(request());
        }
        let _context = runtime.enter();
        info_span!("request").in_scope(|| ());
    });
}

/// The two settings take turns, so that a change in the machine's load affects both.
fn compare_thread_times(title: &str, prepare: fn()) {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (on, times) in [false, true].into_iter().zip(&mut times) {
            times.extend(std::thread::spawn(move || time_spans(on, prepare)).join().unwrap());
        }
    }
    let [off, on] = times.map(|mut times| {
        times.retain(|&time| time < PREEMPTED);
        times.sort();
        let mean = times.iter().sum::<Duration>() / times.len() as u32;
        [mean, times[times.len() / 2]].map(|time| time.as_nanos() as f64)
    });
    for (at, figure) in ["mean", "median"].into_iter().enumerate() {
        let (title, off, on) = (format!("{title}, {figure}"), off[at], on[at]);
        println!("{title:<44}{off:>8.0}{on:>8.0}{:>8.1}", on / off);
    }
}

fn time_spans(thread_times: bool, prepare: fn()) -> Vec<Duration> {
    let recorder = Recorder::builder().thread_times(thread_times).build().unwrap();
    let _default = tracing::dispatcher::set_default(&recorder.dispatch());
    let time_one = |_| {
        sleep(IDLE);
        // The first reading brings the clock's own code into the caches.
        std::hint::black_box(Instant::now());
        let start = Instant::now();
        info_span!("empty").in_scope(|| ());
        start.elapsed()
    };
    (0..50).map(time_one).for_each(drop);
    prepare();
    (0..SPANS_PER_ROUND).map(time_one).collect()
}

fn watch_our_threads(
    title: &str,
    runtime: std::io::Result<Runtime>,
    mut request: impl FnMut(&Runtime),
) {
    let (runtime, recorder) = (runtime.unwrap(), Recorder::builder().build().unwrap());
    let _default = tracing::dispatcher::set_default(&recorder.dispatch());
    let mut serve_for = |length: Duration| {
        let start = Instant::now();
        while start.elapsed() < length {
            request(&runtime);
            sleep(REQUEST_EVERY);
        }
        start.elapsed().as_secs_f64()
    };
    serve_for(WATCH_FOR / 2);
    let (before, seconds, after) = (our_threads(), serve_for(WATCH_FOR), our_threads());
    let [cpu_ns, wake_ups] = [0, 1].map(|at| (after[at] - before[at]) as f64 / seconds);
    println!("{title:<44}{:>12.2}{wake_ups:>12.0}", cpu_ns / 1e7);
}
