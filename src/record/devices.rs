//! What is known of all devices: whose turn it is to be timed, and what ran there lately.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use super::SeriesId;
use crate::sorting::Sorting;
use crate::sync::lock_std;

/// How many samples are remembered for timelines, and for a trace of every call.
const MAX_RECENT: usize = 4096;
const MAX_CAPTURED: usize = 65_536;
/// How many of a call's ancestors, counted from the root, can show its device time in their timelines.
pub(crate) const OWNERS: usize = 6;

/// Given the first tick of a call, then that of its parent and so on, those of the call and of its
/// outermost ancestors.
pub(crate) fn owners(mut starts: impl Iterator<Item = u64>) -> [u64; OWNERS] {
    let mut owners = [starts.next().unwrap_or(0); OWNERS];
    starts.enumerate().for_each(|(at, start)| owners[1 + at % (OWNERS - 1)] = start);
    owners
}

#[derive(Debug, Default)]
pub(crate) struct Devices {
    /// One root call in so many is timed.
    pub(crate) every: u32,
    /// Each pending sample has a clone.
    pending: Arc<()>,
    problem: OnceLock<String>,
    /// For each root path, how many calls have asked to be timed, and which call of the present round is.
    turns: Mutex<HashMap<SeriesId, (u64, u32)>>,
    /// The latest samples, oldest first, and whether a trace is being taken.
    recent: Mutex<(VecDeque<Arrived>, bool)>,
}

/// A sample: its launch, its device, its ticks on the device, and the tick at which its result came.
type Arrived = (Launch, u32, u64, u64);

/// Who queued some work, and when. Times are in ticks.
#[derive(Debug, Clone)]
pub(crate) struct Launch {
    pub(crate) path: SeriesId,
    pub(crate) during: Range<u64>,
    /// When the call and its outermost ancestors were made, which tells them from others of their paths.
    pub(crate) owners: [u64; OWNERS],
}

/// A sample, at the earliest time at which it can have run.
#[derive(Debug)]
pub(super) struct Placed {
    pub(super) launch: Launch,
    pub(super) device: u32,
    pub(super) during: Range<u64>,
}

impl Devices {
    pub(super) fn new(every: u32) -> Self {
        Self { every, ..Self::default() }
    }

    /// A sample is pending for as long as this is held.
    pub(super) fn count_pending(&self) -> Arc<()> {
        self.pending.clone()
    }

    /// Remembers a sample for timelines. Returns whether a trace lost its oldest sample to make room.
    pub(super) fn remember(&self, arrived: Arrived) -> bool {
        let (all, capturing) = &mut *lock_std(&self.recent);
        let is_full = all.len() >= if *capturing { MAX_CAPTURED } else { MAX_RECENT };
        if is_full {
            all.pop_front();
        }
        all.push_back(arrived);
        is_full && *capturing
    }

    pub(super) fn note_problem(&self, why: &dyn std::fmt::Display) {
        self.problem.get_or_init(|| why.to_string().chars().take(300).collect());
    }

    pub(crate) fn pending(&self) -> u64 {
        Arc::strong_count(&self.pending) as u64 - 1
    }

    /// The first reason why a sample failed.
    pub(crate) fn problem(&self) -> Option<String> {
        self.problem.get().cloned()
    }

    /// Whether the next call of a root is timed. The first is, and then one at random in each round,
    /// so that work with a period is not missed.
    pub(crate) fn take_turn(&self, root: SeriesId) -> bool {
        let turns = &mut *lock_std(&self.turns);
        let (asked, chosen) = turns.entry(root).or_default();
        let place = *asked % u64::from(self.every);
        if place == 0 && *asked > 0 {
            *chosen = fastrand::Rng::with_seed(*asked).u32(..self.every);
        }
        *asked += 1;
        place == u64::from(*chosen)
    }

    /// Whether more than one call of this path has been a root.
    pub(crate) fn recurs(&self, root: SeriesId) -> bool {
        lock_std(&self.turns).get(&root).is_some_and(|&(asked, _)| asked > 1)
    }

    pub(crate) fn set_capturing(&self, on: bool) {
        let (all, capturing) = &mut *lock_std(&self.recent);
        *capturing = on;
        all.drain(..all.len().saturating_sub(MAX_RECENT));
        all.shrink_to(MAX_RECENT);
    }

    /// Work that was queued after this tick may yet arrive.
    pub(super) fn known_until(&self) -> u64 {
        match self.pending() {
            0 => u64::MAX,
            _ => lock_std(&self.recent).0.back().map_or(0, |(launch, ..)| launch.during.end),
        }
    }

    /// Estimates when the samples ran. Each starts when it is queued, or once all that was queued before
    /// it on its device has run.
    pub(super) fn placed(&self, wanted: impl Fn(&Launch) -> bool) -> Vec<Placed> {
        let mut all =
            Vec::from_iter(lock_std(&self.recent).0.iter().filter(|it| wanted(&it.0)).cloned());
        all.order_by_key(|(launch, device, ..)| {
            (*device, launch.during.start, std::cmp::Reverse(launch.during.end))
        });
        // `around` has the launches that enclose the present one: when each ended, and when its work
        // did. `free` has the device, and when that had finished all earlier work.
        let (mut around, mut free, mut placed) = (Vec::<(u64, u64)>::new(), (0, 0), Vec::new());
        for (launch, device, ticks, came) in all {
            if free.0 != device {
                (around, free) = (Vec::new(), (device, 0));
            }
            let earlier = around.extract_if(.., |it| it.0 <= launch.during.start);
            free.1 = earlier.fold(free.1, |free, it| free.max(it.1));
            // It cannot have ended after its result came. That limit matters if queues ran side by side.
            let start = launch.during.start.max(free.1.min(came.saturating_sub(ticks)));
            around.push((launch.during.end, start.saturating_add(ticks)));
            placed.push(Placed { launch, device, during: start..start.saturating_add(ticks) });
        }
        placed
    }
}
