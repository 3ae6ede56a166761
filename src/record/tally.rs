use std::sync::atomic::Ordering::Acquire;

use super::Kind;
use super::bands::{Bands, Totals};
use crate::histogram::{Geometry, LiveHistogram};
use crate::snapshot::RECENT_CALLS;
use crate::sync::{OnceBox, Word};

/// What one thread has recorded for one node. That thread is its only writer.
///
/// Aligned, so that no two threads' tallies share a cache line.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Tally {
    pub(super) opened: Word,
    pub(super) self_ticks: Word,
    /// A call must take at least this long to be among its name's slowest. The reader zeroes it
    /// when an interval ends: the one write that it makes.
    pub(super) slow_from_ns: Word,
    /// Calls that completed here. It also gives the next place in `recent`.
    pub(super) ended: Word,
    pub(super) succeeded: LiveHistogram,
    pub(super) busy: LiveHistogram,
    pub(super) entry: LiveHistogram,
    pub(super) failed: OnceBox<LiveHistogram>,
    /// Calls that were opened here and will not complete here: renamed or abandoned.
    pub(super) withdrawn: Word,
    pub(super) reentries: Word,
    /// Calls, own time, waiting and folded children, by the band of the call.
    pub(super) bands: Bands<4>,
    /// This node's part of its parent's time, by the band of the parent's call.
    pub(super) share: Bands<1>,
    pub(super) recent: Recent,
}

/// A power of two, so that finding the next place takes no division.
const RING: usize = if cfg!(tracing_latency_loom) { 2 } else { RECENT_CALLS.next_power_of_two() };

/// A ring of `(end in ticks, wall in nanoseconds)`. An end of 0 marks an unused place.
#[derive(Debug)]
pub(super) struct Recent(pub(super) [(Word, Word); RING]);

impl Default for Recent {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Default::default()))
    }
}

impl Tally {
    #[inline(always)]
    pub(super) fn histogram(&self, kind: Kind) -> Option<&LiveHistogram> {
        match kind {
            Kind::Succeeded => Some(&self.succeeded),
            Kind::Failed => self.failed.get(),
            Kind::Busy => Some(&self.busy),
            Kind::Entry => Some(&self.entry),
            Kind::Gpu(_) => None,
        }
    }

    #[inline(always)]
    pub(super) fn remember(&self, end: u64, wall_ns: u64) {
        let ended = self.ended.get();
        let place = &self.recent.0[ended as usize % RING];
        place.1.set(wall_ns);
        place.0.set(end);
        self.ended.set(ended.wrapping_add(1));
    }

    /// Calls opened here less calls completed here, at one instant unless the writer never rests.
    pub(super) fn balance(&self) -> i64 {
        let mut balance = 0;
        for _ in 0..100 {
            // Acquire: keeps the three loads in this order.
            let [before, opened, after] =
                [&self.ended, &self.opened, &self.ended].map(|count| count.0.load(Acquire));
            balance = opened.wrapping_sub(after) as i64;
            if before == after {
                break;
            }
        }
        balance
    }

    /// The ring, oldest first.
    pub(super) fn recent(&self) -> impl Iterator<Item = (u64, u64)> {
        let (newer, older) = self.recent.0.split_at(self.ended.get() as usize % RING);
        let calls = older.iter().chain(newer).map(|(end, wall)| (end.get(), wall.get()));
        calls.filter(|&(end, _)| end != 0)
    }
}

/// Writes a thread's own tally where that takes no allocation and no lock. What gives `None` has
/// recorded nothing, and is left to a [`Pen`](super::shard::Pen).
#[derive(Clone, Copy)]
pub(crate) struct WarmPen<'a>(pub(super) &'a Tally);

impl<'a> WarmPen<'a> {
    #[inline(always)]
    pub(crate) fn opened(self) {
        self.0.opened.add(1);
    }

    #[inline(always)]
    pub(crate) fn reentered(self) {
        self.0.reentries.add(1);
    }

    #[inline(always)]
    pub(crate) fn self_time(self, ticks: u64) {
        self.0.self_ticks.add(ticks);
    }

    #[inline(always)]
    pub(crate) fn entry(self, geometry: Geometry, ns: u64) -> Option<()> {
        self.0.entry.try_record(geometry, ns).then_some(())
    }

    /// A call that ended at the tick `end` and is not among the slowest.
    #[inline(always)]
    pub(crate) fn succeeded(
        self,
        geometry: Geometry,
        wall_ns: u64,
        end: u64,
        busy_ns: Option<u64>,
    ) -> Option<()> {
        (wall_ns < self.0.slow_from_ns.get()).then_some(())?;
        let wall = self.0.succeeded.prepare(geometry, wall_ns)?;
        if let Some(busy_ns) = busy_ns {
            self.0.busy.prepare(geometry, busy_ns)?.commit();
        }
        self.0.remember(end, wall_ns);
        wall.commit();
        Some(())
    }

    /// The calls, own time, waiting and folded children of a band.
    #[inline(always)]
    pub(crate) fn breakdown(self, band: u32) -> Option<&'a Totals<4>> {
        self.0.bands.get(band)
    }

    /// This node's share of its parent's calls in a band.
    #[inline(always)]
    pub(crate) fn share(self, band: u32) -> Option<&'a Totals<1>> {
        self.0.share.get(band)
    }
}
