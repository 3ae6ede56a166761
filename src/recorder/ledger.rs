use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard};

use super::threshold::Thresholds;
use crate::Snapshot;
use crate::clock::Moment;
use crate::export::Reports;
use crate::instrument::Engine;
use crate::record::Reading;
use crate::snapshot::{Process, SLOWEST_CALLS};
use crate::sync::lock_std;

/// Turns counts that only ever grow into totals and intervals, by subtracting baselines.
#[derive(Debug)]
pub(super) struct Ledger {
    pub(super) engine: Arc<Engine>,
    pub(super) thresholds: Thresholds,
    pub(super) process: Process,
    start: Moment,
    span_cost_ns: Option<u64>,
    /// Held while reading, so that baselines move in the order of their readings.
    baselines: Mutex<Baselines>,
}

#[derive(Debug, Default)]
struct Baselines {
    reset: Arc<Snapshot>,
    interval: Arc<Snapshot>,
}

impl Ledger {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        let start = engine.store.clock.moment();
        let program = std::env::current_exe().unwrap_or_default();
        let process = Process {
            id: random_uuid(),
            program: program.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            host: gethostname::gethostname().to_string_lossy().into_owned(),
            pid: std::process::id(),
            start_unix_us: start.unix_us,
        };
        Self {
            span_cost_ns: engine.store.clock.span_cost_ns(),
            engine,
            thresholds: Thresholds::default(),
            process,
            start,
            baselines: Mutex::default(),
        }
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let baselines = self.baselines();
        since(self.read(Reading::Look), &baselines.reset)
    }

    pub(super) fn reset(&self) {
        let mut baselines = self.baselines();
        let now = Arc::new(self.read(Reading::Reset));
        *baselines = Baselines { reset: now.clone(), interval: now };
    }

    pub(super) fn end_interval(&self, sums_up: bool) -> Reports {
        let mut baselines = self.baselines();
        let now = self.read(Reading::EndOfInterval);
        let total = since(now.clone(), &baselines.reset);
        let interval = since(now.clone(), &baselines.interval);
        baselines.interval = Arc::new(now);
        Reports { total, interval, sums_up }
    }

    pub(super) fn refresh_thresholds(&self) {
        drop(self.baselines());
    }

    /// Every reading starts here, so thresholds have learned all they can before a reset.
    fn baselines(&self) -> MutexGuard<'_, Baselines> {
        let baselines = lock_std(&self.baselines);
        self.thresholds.refresh(&self.engine.store, &baselines.reset);
        baselines
    }

    fn read(&self, why: Reading) -> Snapshot {
        let clock = &self.engine.store.clock;
        let now = clock.moment();
        let read = self.engine.read(why, now);
        let is_unseen =
            |field: &&String| !read.cells().any(|cell| cell.labels.contains_key(*field));
        Snapshot {
            unseen_labels: self.engine.store.group_by.iter().filter(is_unseen).cloned().collect(),
            processes: vec![self.process.clone()],
            start_unix_us: self.start.unix_us,
            end_unix_us: now.unix_us.max(self.start.unix_us),
            elapsed_ns: clock.ns(now.ticks.saturating_sub(self.start.ticks)).into(),
            span_cost_ns: self.span_cost_ns,
            ..read
        }
    }
}

fn since(now: Snapshot, baseline: &Snapshot) -> Snapshot {
    let added = now.since(baseline);
    debug_assert!(added.is_some(), "counts only grow");
    let mut added = added.unwrap_or_default();
    added.names.iter_mut().for_each(|name| name.slowest.truncate(SLOWEST_CALLS));
    added
}

/// A version 4 UUID, from the random keys that std draws for hash maps.
fn random_uuid() -> String {
    let keys = RandomState::new();
    let [a, b] = [0, 1].map(|half| keys.hash_one((half, std::process::id())));
    let (time, variant) = (a & 0xfff | 0x4000, (b >> 48) & 0x3fff | 0x8000);
    format!(
        "{:08x}-{:04x}-{time:04x}-{variant:04x}-{:012x}",
        a >> 32,
        (a >> 16) & 0xffff,
        b << 16 >> 16
    )
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::{ManualClock, Recorder};

    #[test]
    fn an_interval_has_its_own_slowest_and_recent_calls() {
        let clock = ManualClock::new();
        let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
        let interval_of = |calls: std::ops::Range<u64>| {
            for duration in calls.map(Duration::from_millis) {
                clock.advance(duration);
                recorder.record("call", duration);
            }
            recorder.worker().unwrap().ledger().end_interval(false).interval.get("call").unwrap()
        };
        interval_of(100..110);
        let later = interval_of(1..8);
        let slowest = later.slowest().iter().map(|call| call.wall().as_millis());
        assert_eq!(Vec::from_iter(slowest), [7, 6, 5, 4, 3]);
        assert!(later.recent().eq((1..8).map(Duration::from_millis)));
    }
}
