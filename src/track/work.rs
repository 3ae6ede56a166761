//! The work that an open call has declared, and its recording at the close.

use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::state::ThreadState;
use super::table::SlotTable;
use super::tracker::Tracker;
use crate::record::{Declared, Outcome, Sample};

impl Tracker {
    /// Adds to the work of a scope.
    pub(crate) fn declare_work(&self, call: Handle, more: Declared) -> Option<()> {
        let _inside = this_thread(self)?;
        let (slot, work) = (self.slots.get(call)?, self.slots.work(call)?);
        match slot.raise(flag::WORK) {
            true => work.start(more),
            false => work.update(more),
        }
        Some(())
    }
}

/// For a call with `WORK` that has ended, and still has its slot.
#[inline(never)]
pub(super) fn record_work(
    tracker: &Tracker,
    thread: &ThreadState,
    (call, slot): (Handle, &Slot),
    parent: u64,
    wall_ns: u64,
) -> Option<()> {
    let (slots, path, stored) = (&tracker.slots, slot.path.get(), tracker.slots.work(call)?);
    let work = Some(stored.get()).filter(|work| work.shape.is_work())?;
    let unfinished = slot.outcome() != Outcome::Succeeded;
    let work = work.with_copies_if(slot.has(flag::COPIES)).failed_if(unfinished);
    if work.shape.is_transfer() {
        mark_copies(slots, Handle::from_bits(parent));
    }
    let pending = || slots.with_extra_if_any(call, |extra| extra?.pending_work.take())?;
    match stored.awaits_device().then(pending).flatten() {
        Some(pending) => pending.closed(&tracker.store, path, work, wall_ns),
        None => thread.record(tracker, path, Sample::Work { wall_ns, work }),
    }
    Some(())
}

/// Tells a call and its ancestors that their time includes a copy to or from a device.
pub(super) fn mark_copies(slots: &SlotTable, innermost: Option<Handle>) {
    let mut next = innermost;
    // The ancestors of a marked call are marked already.
    let mark = |slot: &Slot| slot.raise(flag::COPIES).then(|| slot.parent.get());
    while let Some(parent) = next.and_then(|call| slots.visit(call, mark)?) {
        next = Handle::from_bits(parent);
    }
}
