use super::slowest::SlowCall;
use super::tally::Tally;
use super::{Kind, NodeId, Shard, Store};
use crate::hint::rarely;
use crate::histogram::ShortCounts;
use crate::sync::lock;

/// The right to write one node's tally.
#[derive(Clone, Copy)]
pub(crate) struct Pen<'a> {
    pub(super) store: &'a Store,
    pub(super) shard: &'a Shard,
    pub(super) tally: &'a Tally,
}

impl Pen<'_> {
    #[inline(always)]
    pub(crate) fn opened(self) {
        self.tally.opened.add(1);
    }

    /// A call that was opened here will not complete here.
    pub(crate) fn withdrawn(self) {
        self.tally.withdrawn.add(1);
    }

    #[inline(always)]
    pub(crate) fn reentered(self) {
        self.tally.reentries.add(1);
    }

    #[inline(always)]
    pub(crate) fn self_time(self, ticks: u64) {
        self.tally.self_ticks.add(ticks);
    }

    #[inline(always)]
    pub(crate) fn sample(self, kind: Kind, ns: u64) {
        if !self.tally.try_record(self.store.geometry, kind, ns) {
            sample_slowly(self.store, self.shard, self.tally, kind, ns);
        }
    }

    /// A call that ended at the tick `end`.
    #[inline(always)]
    pub(crate) fn completed(self, wall_ns: u64, end: u64, failed: bool) {
        self.tally.remember(end, wall_ns);
        if wall_ns >= self.tally.slow_from_ns.get() {
            offer_as_slow(self.store, self.shard, self.tally, wall_ns, end, failed);
        }
        match failed {
            false => self.sample(Kind::Succeeded, wall_ns),
            true => self.sample(Kind::Failed, wall_ns),
        }
    }

    /// [`Self::sample`] of an entry, with only the code for short ones inlined.
    #[inline(always)]
    pub(crate) fn entry(self, ns: u64) {
        let Some(room) = self.tally.short_room(Kind::Entry, ns) else {
            rarely();
            return any_entry(self.store, self.shard, self.tally, ns);
        };
        room.fill();
    }

    /// The same for [`Self::completed`] of a call that succeeded, and its busy time if it has one.
    #[inline(always)]
    pub(crate) fn succeeded(self, wall_ns: u64, end: u64, busy_ns: Option<u64>) {
        if self.try_short_success(wall_ns, end, busy_ns).is_none() {
            rarely();
            let busy_ns = busy_ns.unwrap_or(NOT_BUSY);
            any_success(self.store, self.shard, self.tally, wall_ns, end, busy_ns);
        }
    }

    #[inline(always)]
    fn try_short_success(self, wall_ns: u64, end: u64, busy_ns: Option<u64>) -> Option<()> {
        // One test for both, which spares each look-up its own.
        ShortCounts::covers(wall_ns | busy_ns.unwrap_or(0)).then_some(())?;
        let wall = self.tally.short_room(Kind::Succeeded, wall_ns)?;
        (wall_ns < self.tally.slow_from_ns.get()).then_some(())?;
        if let Some(busy_ns) = busy_ns {
            self.tally.short_room(Kind::Busy, busy_ns)?.fill();
        }
        self.tally.remember(end, wall_ns);
        wall.fill();
        Some(())
    }

    /// Where the time of a call went, apart from its children's shares.
    #[inline(always)]
    pub(crate) fn breakdown(self, band: u32, own_ns: u64, waiting_ns: u64, folded_ns: u64) {
        self.tally.bands.add(band, [1, own_ns, waiting_ns, folded_ns], &self.store.shared.budget);
    }

    /// Whether this node's path hangs under `parent`.
    #[inline(always)]
    pub(crate) fn is_under(self, parent: NodeId) -> bool {
        self.tally.parent == Some(parent)
    }

    /// This node's share of a call of its parent.
    #[inline(always)]
    pub(crate) fn share(self, band: u32, ns: u64) {
        self.tally.share.add(band, [ns], &self.store.shared.budget);
    }
}

// What is not inlined takes the parts of a pen, since only those are passed in registers.

#[inline(never)]
fn any_entry(store: &Store, shard: &Shard, tally: &Tally, ns: u64) {
    Pen { store, shard, tally }.sample(Kind::Entry, ns);
}

/// Stands for `None`, to save a register.
const NOT_BUSY: u64 = u64::MAX;

#[inline(never)]
fn any_success(store: &Store, shard: &Shard, tally: &Tally, wall_ns: u64, end: u64, busy_ns: u64) {
    let pen = Pen { store, shard, tally };
    if busy_ns != NOT_BUSY {
        pen.sample(Kind::Busy, busy_ns);
    }
    pen.completed(wall_ns, end, false);
}

#[cold]
#[inline(never)]
fn sample_slowly(store: &Store, shard: &Shard, tally: &Tally, kind: Kind, ns: u64) {
    tally.grow(store.geometry, kind, ns, |bytes| store.shared.budget.afford_own(bytes));
    if !tally.try_record(store.geometry, kind, ns)
        && let Some(node) = shard.node(tally.node)
    {
        node.record_after(store, kind, ns, Some(tally));
    }
}

#[cold]
#[inline(never)]
fn offer_as_slow(
    store: &Store,
    shard: &Shard,
    tally: &Tally,
    wall_ns: u64,
    end: u64,
    failed: bool,
) {
    let Some(node) = shard.node(tally.node) else { return };
    let end_unix_us = store.clock.unix_us(end, store.clock.moment());
    let call =
        SlowCall { wall_ns, end_unix_us, thread: shard.thread.clone(), node: node.id, failed };
    let mut slowest = lock(&node.name.slowest);
    // Set under the lock, so that the end of an interval cannot be followed by an older bar.
    tally.slow_from_ns.set(slowest.offer(call));
}
