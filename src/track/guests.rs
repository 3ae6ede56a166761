//! Makes a thread the [occupant](super::occupancy) of a span or its guest, and adds up what both have done.

use std::sync::atomic::Ordering::Relaxed;

use super::occupancy::Role;
use super::slot::{Handle, Slot, flag};
use super::table::SlotTable;

impl SlotTable {
    /// Makes the thread with this number the occupant of a span that has no guests, if it can.
    #[inline(always)]
    pub(super) fn occupy(&self, slot: &Slot, thread: u32) -> bool {
        // Until the first exit only a guest changes `thread`, and `GUESTS` keeps it from coming here again.
        if slot.occupancy.is_reserved() && slot.thread.get() == thread {
            slot.occupancy.occupy_new();
            return true;
        }
        if slot.entries().is_empty() {
            self.habits.note_first_entry(slot.site.get(), slot.thread.get() == thread);
        }
        slot.occupancy.try_occupy()
    }

    /// Counts a thread as inside a span.
    pub(super) fn arrive(&self, call: Handle, slot: &Slot, thread: u32) -> Role {
        if !slot.has(flag::GUESTS) && self.occupy(slot, thread) {
            return Role::Occupant;
        }
        slot.raise(flag::GUESTS);
        self.guests(call).map(|guests| guests.inside.add(1));
        Role::Guest
    }

    /// Whether some thread has entered a span and not exited it.
    #[inline]
    pub(super) fn is_entered(&self, call: Handle, slot: &Slot) -> bool {
        !slot.occupancy.is_vacant()
            || slot.has(flag::GUESTS) && self.guests(call).is_some_and(|it| it.inside.get() != 0)
    }

    /// The busy time of an open call so far.
    pub(super) fn busy(&self, call: Handle, slot: &Slot) -> u64 {
        let guests = self.guests(call).filter(|_| slot.has(flag::GUESTS));
        slot.busy.get().saturating_add(guests.map_or(0, |guests| guests.busy.get()))
    }

    /// [`Slot::note_exit`], for a thread that is not the occupant.
    pub(super) fn note_exit(&self, call: Handle, slot: &Slot, now: u64) -> bool {
        slot.raise(flag::GUESTS);
        self.guests(call).map(|guests| guests.last_exit.0.fetch_max(now, Relaxed));
        slot.note_exit(now)
    }

    /// Moves the guests' times into the slot of a call that is closing. False if its busy time
    /// does not fit.
    pub(super) fn absorb_guests(&self, call: Handle, slot: &Slot) -> bool {
        let Some(guests) = self.guests(call) else { return true };
        if guests.inside.0.swap(0, Relaxed) != 0 {
            slot.occupancy.note_guest_inside();
        }
        let [last_exit, busy, own] =
            [&guests.last_exit, &guests.busy, &guests.own].map(|time| time.0.swap(0, Relaxed));
        let busy = slot.busy.get().checked_add(busy);
        let (last_exit, own) =
            (slot.last_exit.get().max(last_exit), slot.own.get().wrapping_add(own));
        slot.set_times(last_exit, busy.unwrap_or(u64::MAX), own);
        busy.is_some()
    }
}
