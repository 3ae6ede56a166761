//! Tells from its workers' counters whether a runtime has stalled.

use std::time::Duration;

use super::stalled::{RuntimeId, Stalled};
use crate::clock::TickClock;

const SHORTEST_STALL_NS: u64 = 8_000_000;
/// If two looks are further apart than this, we got no CPU, and the workers may have got none either.
const LATE_NS: u64 = 25_000_000;
/// A runtime is let go after so long without a change: if all its workers sleep, if it has no task
/// and so may have been dropped, and in any case.
const FORGET_AFTER_NS: [u64; 3] = [100_000_000, 1_000_000_000, 60_000_000_000];

/// Both figures change whenever the worker looks at timers and I/O, and not while it runs a task.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Counters {
    /// Odd while it sleeps.
    pub(super) parks_and_unparks: u64,
    pub(super) busy: Duration,
}

#[derive(Debug)]
pub(super) struct Progress {
    runtime: RuntimeId,
    /// With the last tick at which each was seen to be otherwise.
    workers: Vec<(Counters, u64)>,
    last_look: u64,
    unchanged_since: u64,
}

impl Progress {
    pub(super) fn new(runtime: RuntimeId, now: u64) -> Self {
        Self { runtime, workers: Vec::new(), last_look: now, unchanged_since: now }
    }

    pub(super) fn look(
        &mut self,
        workers: impl Iterator<Item = Counters>,
        clock: &TickClock,
    ) -> Option<Stalled> {
        let now = clock.now();
        let before = std::mem::replace(&mut self.last_look, now);
        let mut changed = clock.ns(now.saturating_sub(before)) > LATE_NS;
        for (at, counters) in workers.enumerate() {
            match self.workers.get_mut(at) {
                Some((known, _)) if *known == counters => continue,
                Some(known) => *known = (counters, before),
                None => self.workers.push((counters, before)),
            }
            changed = true;
        }
        if changed {
            self.unchanged_since = now;
        }
        let stalled = Stalled {
            runtime: self.runtime,
            during: self.unchanged_since..now,
            busy_since: self.busy().min()?,
            workers: self.workers.len() as u32,
            held: self.busy().count() as u32,
        };
        (self.unchanged_ns(clock) >= SHORTEST_STALL_NS).then_some(stalled)
    }

    /// A handle keeps some of a dropped runtime's resources, so none is kept for long without need.
    pub(super) fn is_worth_watching(&self, has_tasks: bool, clock: &TickClock) -> bool {
        let state = if self.busy().next().is_none() { 0 } else { 1 + usize::from(has_tasks) };
        self.unchanged_ns(clock) < FORGET_AFTER_NS[state]
    }

    fn busy(&self) -> impl Iterator<Item = u64> {
        let awake = self.workers.iter().filter(|(it, _)| it.parks_and_unparks.is_multiple_of(2));
        awake.map(|&(_, since)| since)
    }

    fn unchanged_ns(&self, clock: &TickClock) -> u64 {
        clock.ns(self.last_look.saturating_sub(self.unchanged_since))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ManualClock;

    /// Each look is so many milliseconds after the last, and sees these counts. Gives the length and
    /// the busy workers of the stall that each finds, and whether the runtime is still watched.
    fn looks(all: &[(u64, [u64; 2])], has_tasks: bool) -> (Vec<Option<(u64, u32)>>, bool) {
        let manual = ManualClock::new();
        let clock = TickClock::start(&manual.clone().into());
        let mut progress = Progress::new(RuntimeId::MIN, clock.now());
        let found = Vec::from_iter(all.iter().map(|&(ms, counts)| {
            manual.advance(Duration::from_millis(ms));
            let worker = |parks_and_unparks| Counters { parks_and_unparks, busy: Duration::ZERO };
            let stall = progress.look(counts.into_iter().map(worker), &clock)?;
            Some(((stall.during.end - stall.during.start) / 1_000_000, stall.held))
        }));
        (found, progress.is_worth_watching(has_tasks, &clock))
    }

    #[test]
    fn a_stall_needs_a_busy_worker_and_no_progress_by_any() {
        let stalls = |counts: [[u64; 2]; 4]| looks(&counts.map(|each| (4, each)), true).0;
        assert_eq!(stalls([[2, 4]; 4]), [None, None, Some((8, 2)), Some((12, 2))]);
        assert_eq!(stalls([[2, 5]; 4]), [None, None, Some((8, 1)), Some((12, 1))]);
        assert_eq!(stalls([[3, 5]; 4]), [None; 4]);
        assert_eq!(stalls([[2, 5], [2, 7], [2, 9], [2, 11]]), [None; 4]);
    }

    #[test]
    fn time_in_which_we_did_not_run_is_no_stall() {
        let all = [4, 300, 4, 4].map(|ms| (ms, [2, 2]));
        assert_eq!(looks(&all, true).0, [None, None, None, Some((8, 2))]);
    }

    #[test]
    fn an_idle_or_dropped_runtime_is_let_go_and_a_stalled_one_is_not() {
        let watched = |count, counts, has_tasks| looks(&vec![(20, counts); count], has_tasks).1;
        assert!(watched(5, [1, 1], true) && !watched(6, [1, 1], true));
        assert!(watched(50, [2, 2], false) && !watched(51, [2, 2], false));
        assert!(watched(2000, [2, 2], true) && !watched(3001, [2, 2], true));
    }
}
