//! Counts, for each call site, the signs that its spans are used in a way that spoils their times.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use crate::snapshot::Name;

/// A program may do any of this once or twice on purpose.
const TIMES: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct Mistakes {
    /// It was left on another thread, or while a later call from the same site was entered.
    pub(super) held_across_await: Sightings,
    /// It was entered again long after it seemed to have ended, away from where it had run.
    pub(super) entered_later: Sightings,
}

/// Relaxed: it orders nothing, and stops counting at `TIMES`, so that threads stop writing to it.
#[derive(Debug, Default)]
pub(super) struct Sightings(AtomicU32);

impl Sightings {
    pub(super) fn add(&self) {
        if !self.are_enough() {
            self.0.fetch_add(1, Relaxed);
        }
    }

    fn are_enough(&self) -> bool {
        self.0.load(Relaxed) >= TIMES
    }
}

impl Mistakes {
    pub(super) fn are_any(&self) -> bool {
        self.held_across_await.are_enough() || self.entered_later.are_enough()
    }

    pub(super) fn add_to(&self, name: &mut Name) {
        name.held_across_await |= self.held_across_await.are_enough();
        name.entered_later |= self.entered_later.are_enough();
    }
}
