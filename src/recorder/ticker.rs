//! Keeps time for a recorder: it cuts the history, reviews the budget and undoes changes.

use std::time::{Duration, Instant};

use super::snapshotter::{Capturing, Snapshotter};
use crate::config::Settings;

const EVERY: Duration = Duration::from_secs(1);
/// With a budget that has just been set or been broken, it looks sooner, so many times.
const SOON: (Duration, u32) = (Duration::from_millis(100), 10);
/// If a tick takes long, as with ten thousand busy series, it gets one part in this many of the time.
const SHARE: u32 = 50;

pub(super) struct Ticker {
    last_tick: Instant,
    /// The least time from one tick to the next.
    pause: Duration,
    /// How many more ticks come sooner, if there is a budget.
    soon: u32,
    thread_times: bool,
}

impl Ticker {
    pub(super) fn new(settings: &Settings) -> Self {
        let ((pause, soon), thread_times) = (SOON, settings.thread_times);
        Self { last_tick: Instant::now(), pause, soon, thread_times }
    }

    /// Ticks if that is due, or `asked` for. Gives when the next tick is due.
    pub(super) fn step(&mut self, snapshotter: &Snapshotter, asked: bool) -> Instant {
        if asked || self.due(snapshotter) <= Instant::now() {
            let changed = self.tick(snapshotter);
            self.soon = if changed || asked { SOON.1 } else { self.soon.saturating_sub(1) };
        }
        self.due(snapshotter)
    }

    fn due(&self, snapshotter: &Snapshotter) -> Instant {
        let is_soon = self.soon > 0 && snapshotter.has_budget();
        let due = self.last_tick + if is_soon { self.pause } else { self.pause.max(EVERY) };
        let warm_up_left = snapshotter.warm_up_left();
        warm_up_left.map_or(due, |left| due.min(Instant::now() + left.min(EVERY)))
    }

    /// Gives whether that changed the rules.
    fn tick(&mut self, snapshotter: &Snapshotter) -> bool {
        // Its own CPU time if it may ask, since in an incident it may have waited long for a CPU.
        let cpu_ns = || self.thread_times.then(crate::kernel::thread_cpu_ns).flatten();
        let (began, cpu_before) = (Instant::now(), cpu_ns());
        let changed = snapshotter.tick();
        if snapshotter.tracker.is_capture_full() {
            snapshotter.end_capture(Capturing::WholeRun);
        }
        let used = cpu_ns().zip(cpu_before).map(|(now, then)| Duration::from_nanos(now - then));
        self.pause = (used.unwrap_or_else(|| began.elapsed()) * SHARE).max(SOON.0);
        self.last_tick = Instant::now();
        changed
    }
}
