//! Writes to the slot of a call that the thread does not keep open.
//!
//! A frame on a stack does not keep its call open, since the guard may have moved to another thread.
//! Neither does the handle of a parent, which may be a scope. Such a call can close at any moment,
//! and its slot then serves the next one.
//!
//! So a visitor takes a lock, and marks the call's list of children, which succeeds only while that
//! call is open. A close that finds the mark waits for the lock. It does not look if the call has had
//! no child and no thread is inside, since only a handle that keeps it open can then lead there.

use super::children::ChildList;
use super::slot::{Handle, Slot, flag};
use super::table::SlotTable;
use crate::record::Mark;

impl SlotTable {
    /// Runs `work` unless the call has closed, and holds off its close meanwhile. `work` must take
    /// no lock.
    #[inline(never)]
    pub(super) fn visit<R>(&self, call: Handle, work: impl FnOnce(&Slot) -> R) -> Option<R> {
        let slot = self.get(call)?;
        let _lock = self.lock_for_visit(call)?;
        // The list has only a part of the call's serial number.
        (ChildList::mark_visited(call, slot) && slot.is_of(call)).then(|| work(slot))
    }

    /// Notes something on a call, unless that has closed.
    pub(super) fn add_mark(&self, call: Handle, mark: Mark) -> Option<()> {
        self.with_notes(call.index(), |notes| {
            if self.raise(call, flag::NOTES)? {
                notes.values.clear();
                notes.marks.clear();
            }
            mark.add_to(&mut notes.marks);
            Some(())
        })?
    }

    /// [`Slot::raise`], unless the call has closed.
    pub(super) fn raise(&self, call: Handle, flag: u32) -> Option<bool> {
        self.visit(call, |slot| slot.raise(flag))
    }
}
