//! Who may write to a slot with plain stores.
//!
//! A thread that enters a span that nobody is inside of becomes its *occupant*, for one atomic
//! operation. Until it exits, it alone writes the slot's times, and counts and lists the children
//! that open and close inside, all with plain stores. A thread that enters meanwhile is a *guest*,
//! and adds to a second set of times atomically.
//!
//! Most spans are first entered by the thread that made them. Once a call site has shown that habit,
//! its spans are *reserved* for their makers, which then need no atomic operation at all.
//!
//! A guard keeps its span open, so the occupant has usually left when the span closes. But a guard
//! can be forgotten, or dropped on another thread, and the occupant then goes on as if it were inside
//! until it notices. So the slot of such a call is not used again before its occupant has *deserted* it.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::slot::{Handle, Slot, flag};
use super::table::SlotTable;
use crate::sync::AtomicU8;

const VACANT: u8 = 0;
/// Vacant, but only the thread that made the span may occupy it.
const RESERVED: u8 = 1;
const OCCUPIED: u8 = 2;
/// A thread entered and will never exit, but it writes to the slot no more.
const DESERTED: u8 = 3;
/// The slot would be free, but for its occupant, which must now free it.
const LEFT_TO_OCCUPANT: u8 = 4;

/// A call site's spans are reserved once so many were first entered by their makers, and none by
/// another thread.
const HABIT: u8 = if cfg!(tracing_latency_loom) { 1 } else { 4 };
/// Stands for a call site that has had a span which another thread entered first.
const HANDED_ON: u8 = u8::MAX;

#[derive(Debug, Default)]
pub(super) struct Occupancy(AtomicU8);

/// For each call site, how many of its spans were first entered by their makers, up to `HABIT`.
///
/// It is only a guess about speed, so call sites may share a count, and an update may be lost.
#[derive(Debug)]
pub(super) struct Habits([std::sync::atomic::AtomicU8; 256]);

impl Default for Habits {
    fn default() -> Self {
        Self([const { std::sync::atomic::AtomicU8::new(0) }; 256])
    }
}

impl Habits {
    #[inline(always)]
    fn of(&self, site: u32) -> &std::sync::atomic::AtomicU8 {
        &self.0[usize::from(site as u8)]
    }

    #[inline(always)]
    fn note_first_entry(&self, slot: &Slot, thread: u32) {
        let habit = self.of(slot.site.get());
        match habit.load(Relaxed) {
            HANDED_ON => {}
            _ if slot.thread.get() != thread => habit.store(HANDED_ON, Relaxed),
            HABIT => {}
            count => habit.store(count + 1, Relaxed),
        }
    }
}

/// What a thread is to the call of one of its frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Occupant,
    Guest,
    /// It has not entered the call. The frame only leads new calls to their [carried](crate::carry) parent.
    Carrier,
}

impl Occupancy {
    /// For a span that is being opened.
    #[inline(always)]
    pub(super) fn start(&self, site: u32, habits: &Habits) {
        let is_reserved = habits.of(site).load(Relaxed) == HABIT;
        self.0.store(if is_reserved { RESERVED } else { VACANT }, Relaxed);
    }

    /// For a call that no other thread can enter.
    #[inline(always)]
    pub(super) fn occupy_new(&self) {
        self.0.store(OCCUPIED, Relaxed);
    }

    #[inline(always)]
    pub(super) fn vacate(&self) {
        // Release: pairs with `SlotTable::occupy` and `is_vacant`.
        self.0.store(VACANT, Release);
    }

    #[inline(always)]
    pub(super) fn is_vacant(&self) -> bool {
        // Acquire: pairs with `vacate`.
        self.0.load(Acquire) <= RESERVED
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

    /// Whether a free slot can serve another call. If not, it is now left to its occupant to free.
    pub(super) fn reclaim(&self) -> bool {
        // AcqRel: pairs with `desert`, whichever comes first.
        !self.is_occupied()
            || self.0.compare_exchange(OCCUPIED, LEFT_TO_OCCUPANT, AcqRel, Acquire).is_err()
    }
}

impl SlotTable {
    /// Makes the thread with this number the occupant of a span that has no guests, if it can.
    #[inline(always)]
    pub(super) fn occupy(&self, slot: &Slot, thread: u32) -> bool {
        let state = &slot.occupancy.0;
        // Relaxed: no thread but the maker changes a reserved slot's state. Only a guest, which
        // never comes here again, can have put another number in `thread` so far.
        if state.load(Relaxed) == RESERVED && slot.thread.get() == thread {
            slot.occupancy.occupy_new();
            return true;
        }
        if slot.entries().is_empty() {
            self.habits.note_first_entry(slot, thread);
        }
        // Acquire: pairs with `vacate`, so the last occupant's stores are seen.
        state.compare_exchange(VACANT, OCCUPIED, Acquire, Relaxed).is_ok()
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
        if guests.inside.0.swap(0, Relaxed) != 0 && slot.occupancy.is_vacant() {
            slot.occupancy.0.store(DESERTED, Relaxed);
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
