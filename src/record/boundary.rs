//! Where a period or a slice of the history starts or ends.

use crate::Losses;
use crate::clock::Moment;

/// A moment, with the running totals that belong to no series. A period's own are the differences
/// between those of its two boundaries.
#[derive(Debug, Clone)]
pub(super) struct Boundary {
    pub(super) moment: Moment,
    pub(super) losses: Losses,
    /// How long timing had been switched off, in all.
    pub(super) off_ns: u64,
}

impl Boundary {
    pub(super) fn ns_since(&self, earlier: &Self) -> u64 {
        self.moment.ns_since(earlier.moment)
    }

    /// The part of that in which timing was on. Rates are taken over this.
    pub(super) fn on_ns_since(&self, earlier: &Self) -> u64 {
        self.ns_since(earlier).saturating_sub(self.off_ns.saturating_sub(earlier.off_ns))
    }
}

/// How long timing has been switched off.
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct TimeOff {
    earlier_ns: u64,
    /// `None` while timing is on.
    since: Option<Moment>,
}

impl TimeOff {
    pub(super) fn switch(&mut self, on: bool, now: Moment) {
        *self = Self { earlier_ns: self.ns_until(now), since: (!on).then_some(now) };
    }

    pub(super) fn ns_until(self, now: Moment) -> u64 {
        self.earlier_ns + self.since.map_or(0, |since| now.ns_since(since))
    }
}
