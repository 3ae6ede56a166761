use std::sync::atomic::Ordering::Acquire;

use super::bands::Bands;
use super::{Kind, NodeId};
use crate::Distribution;
use crate::histogram::{Geometry, Lane, LiveHistogram, Room, SharedHistogram, ShortCounts};
use crate::snapshot::RECENT_CALLS;
use crate::sync::{OnceBox, Word};

/// What one thread has recorded for one node. That thread is its only writer.
///
/// Aligned, so that no two threads' tallies share a cache line. The counters come first, on one.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Tally {
    pub(super) opened: Word,
    pub(super) self_ticks: Word,
    /// A call must take at least this long to be among its name's slowest. The reader zeroes it
    /// when an interval ends: the one write that it makes.
    pub(super) slow_from_ns: Word,
    /// Calls that completed here. It also gives the next place in `recent`.
    ended: Word,
    /// The short samples of the next three.
    short: ShortCounts,
    succeeded: LiveHistogram,
    busy: LiveHistogram,
    entry: LiveHistogram,
    failed: OnceBox<LiveHistogram>,
    /// Calls that were opened here and will not complete here: renamed or abandoned.
    pub(super) withdrawn: Word,
    pub(super) reentries: Word,
    pub(super) node: NodeId,
    /// The node that its path hangs under.
    pub(super) parent: Option<NodeId>,
    /// Calls, own time, waiting and folded children, by the band of the call.
    pub(super) bands: Bands<4>,
    /// This node's part of its parent's time, by the band of the parent's call.
    pub(super) share: Bands<1>,
    recent: Recent,
}

/// A power of two, so that finding the next place takes no division.
const RING: usize = if cfg!(tracing_latency_loom) { 2 } else { RECENT_CALLS.next_power_of_two() };

/// A ring of `(end in ticks, wall in nanoseconds)`. An end of 0 marks an unused place.
#[derive(Debug)]
struct Recent([(Word, Word); RING]);

impl Default for Recent {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Default::default()))
    }
}

#[inline(always)]
fn lane(kind: Kind) -> Option<Lane> {
    match kind {
        Kind::Succeeded => Some(Lane::Low),
        Kind::Busy => Some(Lane::Middle),
        Kind::Entry => Some(Lane::High),
        Kind::Failed | Kind::Gpu(_) => None,
    }
}

/// The lane of a sample that belongs in the short counts.
#[inline(always)]
fn short_lane(kind: Kind, ns: u64) -> Option<Lane> {
    lane(kind).filter(|_| ShortCounts::covers(ns))
}

impl Tally {
    pub(super) fn new(node: NodeId, parent: Option<NodeId>) -> Self {
        Self { node, parent, ..Self::default() }
    }

    #[inline(always)]
    fn long(&self, kind: Kind) -> Option<&LiveHistogram> {
        match kind {
            Kind::Succeeded => Some(&self.succeeded),
            Kind::Failed => self.failed.get(),
            Kind::Busy => Some(&self.busy),
            Kind::Entry => Some(&self.entry),
            Kind::Gpu(_) => None,
        }
    }

    /// Where a short sample would go, if that is ready for it.
    #[inline(always)]
    pub(super) fn short_room(&self, kind: Kind, ns: u64) -> Option<Room<'_>> {
        self.short.room(lane(kind)?, ns)
    }

    /// Records a sample, unless its bucket is missing or full.
    #[inline(always)]
    pub(super) fn try_record(&self, geometry: Geometry, kind: Kind, ns: u64) -> bool {
        match short_lane(kind, ns) {
            Some(lane) => self.short.room(lane, ns).map(Room::fill).is_some(),
            None => self.long(kind).is_some_and(|long| long.try_record(geometry, ns)),
        }
    }

    /// Allocates the bucket of a sample, if it is missing and `afford` grants the bytes.
    pub(super) fn grow(
        &self,
        geometry: Geometry,
        kind: Kind,
        ns: u64,
        afford: impl Fn(usize) -> bool,
    ) {
        if kind == Kind::Failed && self.failed.get().is_none() && afford(size_of_val(&self.busy)) {
            self.failed.get_or_init(Box::default);
        }
        match (short_lane(kind, ns), self.long(kind)) {
            (Some(_), _) => self.short.grow(ns, afford),
            (None, Some(long)) => long.grow(geometry, ns, afford),
            (None, None) => {}
        }
    }

    /// Empties the bucket of a sample into `shared`.
    pub(super) fn spill(
        &self,
        geometry: Geometry,
        kind: Kind,
        ns: u64,
        shared: &mut SharedHistogram,
    ) {
        match (short_lane(kind, ns), self.long(kind)) {
            (Some(lane), _) => self.short.spill(geometry, lane, ns, shared),
            (None, Some(long)) => long.spill(geometry, ns, shared),
            (None, None) => {}
        }
    }

    /// The parts that its samples of one kind are in.
    pub(super) fn read(
        &self,
        geometry: Geometry,
        kind: Kind,
    ) -> impl Iterator<Item = Distribution> {
        let short = lane(kind).map(|lane| self.short.read(geometry, lane));
        short.into_iter().chain(self.long(kind).map(|long| long.read(geometry)))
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
