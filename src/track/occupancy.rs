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

use crate::sync::AtomicU8;

const VACANT: u8 = 0;
/// Vacant, but only the thread that made the span may occupy it.
const RESERVED: u8 = 1;
const OCCUPIED: u8 = 2;
/// A thread entered and will never exit, but it writes to the slot no more.
const DESERTED: u8 = 3;
/// The call has closed, but a stale frame still points here. That thread frees the slot.
const LEFT_TO_OCCUPANT: u8 = 4;

/// A call site's spans are reserved once so many were first entered by their makers, and none by
/// another thread.
const FIRST_ENTRIES_TO_RESERVE: u8 = if cfg!(tracing_latency_loom) { 1 } else { 4 };
/// Stands for a call site that has had a span which another thread entered first.
const NEVER_RESERVE: u8 = u8::MAX;

#[derive(Debug, Default)]
pub(super) struct Occupancy(AtomicU8);

/// For each call site, how many of its spans were first entered by their makers, up to `FIRST_ENTRIES_TO_RESERVE`.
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
    pub(super) fn note_first_entry(&self, site: u32, by_maker: bool) {
        let habit = self.of(site);
        match habit.load(Relaxed) {
            NEVER_RESERVE => {}
            _ if !by_maker => habit.store(NEVER_RESERVE, Relaxed),
            FIRST_ENTRIES_TO_RESERVE => {}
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
        let is_reserved = habits.of(site).load(Relaxed) == FIRST_ENTRIES_TO_RESERVE;
        self.0.store(if is_reserved { RESERVED } else { VACANT }, Relaxed);
    }

    /// For a call that no other thread can enter.
    #[inline(always)]
    pub(super) fn occupy_new(&self) {
        self.0.store(OCCUPIED, Relaxed);
    }

    #[inline(always)]
    pub(super) fn is_reserved(&self) -> bool {
        // Relaxed: no thread but the maker changes a reserved slot's state.
        self.0.load(Relaxed) == RESERVED
    }

    /// False if it is occupied or reserved.
    #[inline(always)]
    pub(super) fn try_occupy(&self) -> bool {
        // Acquire: pairs with `vacate`, so the last occupant's stores are seen.
        self.0.compare_exchange(VACANT, OCCUPIED, Acquire, Relaxed).is_ok()
    }

    /// For a call that is closing with a guest inside, which counts as never having exited.
    pub(super) fn note_guest_inside(&self) {
        if self.is_vacant() {
            self.0.store(DESERTED, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn vacate(&self) {
        // Release: pairs with `try_occupy` and `is_vacant`.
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
