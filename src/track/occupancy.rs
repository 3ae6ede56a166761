//! Who may write to a slot with plain stores.
//!
//! A thread that enters a span that nobody is inside of becomes its *occupant*, for one atomic
//! operation. Until it exits, it alone writes the slot's times, and counts and lists the children
//! that open and close inside, all with plain stores. A thread that enters meanwhile is a *guest*,
//! and adds to a second set of times atomically.
//!
//! A guard keeps its span open, so the occupant has usually left when the span closes. But a guard
//! can be forgotten, or dropped on another thread, and the occupant then goes on as if it were inside
//! until it notices. So the slot of such a call is not used again before its occupant has *deserted* it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::slot::{Handle, Slot, flag};
use super::table::SlotTable;
use crate::sync::AtomicU8;

const VACANT: u8 = 0;
const OCCUPIED: u8 = 1;
/// A thread entered and will never exit, but it writes to the slot no more.
const DESERTED: u8 = 2;
/// The slot would be free, but for its occupant, which must now free it.
const LEFT_TO_OCCUPANT: u8 = 3;

#[derive(Debug, Default)]
pub(super) struct Occupancy(AtomicU8);

/// What a thread is to the call of one of its frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Occupant,
    Guest,
    /// It has not entered the call. The frame only leads new calls to their [carried](crate::carry) parent.
    Carrier,
}

impl Occupancy {
    /// False if it is not vacant.
    #[inline(always)]
    pub(super) fn occupy(&self) -> bool {
        // Acquire: pairs with `vacate`, so the last occupant's stores are seen.
        self.0.compare_exchange(VACANT, OCCUPIED, Acquire, Relaxed).is_ok()
    }

    /// For a call that no other thread can enter.
    #[inline(always)]
    pub(super) fn occupy_new(&self) {
        self.0.store(OCCUPIED, Relaxed);
    }

    #[inline(always)]
    pub(super) fn vacate(&self) {
        // Release: pairs with `occupy` and `is_vacant`.
        self.0.store(VACANT, Release);
    }

    #[inline(always)]
    pub(super) fn is_vacant(&self) -> bool {
        // Acquire: pairs with `vacate`.
        self.0.load(Acquire) == VACANT
    }

    pub(super) fn is_occupied(&self) -> bool {
        // Acquire: pairs with `desert`.
        self.0.load(Acquire) == OCCUPIED
    }

    /// For an occupant that will never exit. True if it must free the slot.
    pub(super) fn desert(&self) -> bool {
        // AcqRel: pairs with `reclaim`, whichever comes first.
        self.0.swap(DESERTED, AcqRel) == LEFT_TO_OCCUPANT
    }

    /// Makes a free slot ready for another call. False if it is left to its occupant instead.
    pub(super) fn reclaim(&self) -> bool {
        let next = |now| Some(if now == OCCUPIED { LEFT_TO_OCCUPANT } else { VACANT });
        // AcqRel: pairs with `desert`, whichever comes first.
        self.is_vacant() || self.0.fetch_update(AcqRel, Acquire, next) != Ok(OCCUPIED)
    }
}

impl SlotTable {
    /// Counts a thread as inside a span.
    pub(super) fn arrive(&self, call: Handle, slot: &Slot) -> Role {
        if !slot.has(flag::GUESTS) && slot.occupancy.occupy() {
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
        if slot.occupancy.is_occupied() {
            slot.raise(flag::GUESTS);
            self.guests(call).map(|guests| guests.last_exit.0.fetch_max(now, Relaxed));
        }
        slot.note_exit(now)
    }

    /// Moves the guests' times into the slot of a call that is closing. False if its busy time
    /// does not fit.
    pub(super) fn absorb_guests(&self, call: Handle, slot: &Slot) -> bool {
        let Some(guests) = self.guests(call).filter(|_| slot.has(flag::GUESTS)) else {
            return true;
        };
        if guests.inside.0.swap(0, Relaxed) != 0 {
            _ = slot.occupancy.0.compare_exchange(VACANT, DESERTED, Relaxed, Relaxed);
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
