//! The thread that watches from outside: for stalled runtimes, throttling, and a frozen process.
//!
//! It is not the worker, which a blocked output may hold up.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::threads;
use super::throttling::Throttling;
use crate::export::warn;
use crate::record::{EVERY_THREAD, Event};
use crate::track::{Tracker, inside_recorder};

/// How often a busy runtime is looked at.
const LOOK_EVERY: Duration = Duration::from_millis(4);
/// How often calls are compared with what went on around them.
const DESCRIBE_EVERY: Duration = Duration::from_millis(250);
/// If that takes long, as with a million open calls, it gets one part in this many of the time.
const DESCRIBE_SHARE: u32 = 200;
/// A thread that only sleeps gets a CPU sooner than most. If it is this late, all were kept waiting.
const FROZEN: Duration = Duration::from_millis(50);

pub(super) fn start(tracker: &Arc<Tracker>) {
    // A test's clock does not move by itself, and its results must not depend on when we look.
    if !tracker.store.clock.is_manual() {
        let tracker = Arc::downgrade(tracker);
        if let Err(error) = threads::spawn("latency-watcher", move || run(&tracker)) {
            warn(format!("cannot start the thread that watches for causes: {error}"));
        }
    }
}

fn run(tracker: &Weak<Tracker>) {
    let (mut throttling, mut late) = (Throttling::default(), Duration::ZERO);
    let mut next_round = Instant::now() + DESCRIBE_EVERY;
    while let Some(tracker) = tracker.upgrade().filter(|tracker| tracker.is_recording()) {
        let (store, now) = (&tracker.store, tracker.store.clock.now());
        let watching = inside_recorder(|| {
            if late >= FROZEN {
                let during = now.saturating_sub(store.clock.ticks(late.as_nanos() as u64))..now;
                store.tell(EVERY_THREAD, Event::Starved { thread: EVERY_THREAD, during });
            }
            let watching = (tracker.runtimes)
                .look(&store.clock, |stall| store.tell(EVERY_THREAD, Event::Stalled(stall)));
            let began = Instant::now();
            if began >= next_round {
                if let Some(during) = throttling.since_last_look(now) {
                    store.tell(EVERY_THREAD, Event::Throttled(during));
                }
                store.describe_older_calls(&|| tracker.open_calls());
                let pause = (began.elapsed() * DESCRIBE_SHARE).min(4 * DESCRIBE_EVERY);
                next_round = began + DESCRIBE_EVERY.max(pause);
            }
            watching
        });
        drop(tracker);
        let now = Instant::now();
        let due = if watching { now + LOOK_EVERY } else { next_round.max(now) };
        std::thread::park_timeout(due - now);
        late = due.elapsed();
    }
}
