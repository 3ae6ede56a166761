//! How many references there are to a call.
//!
//! The count is in two parts: an atomic word, and a byte that the call's occupant changes with plain
//! stores as children open and close inside it. Whoever brings their sum to zero closes the call.
//!
//! The word has the count in its low half, and the low bits of the call's serial number in its high
//! half. So a thread whose handle has gone stale cannot change the count of the slot's next call.
//!
//! A child that was counted in the byte may close on another thread, which takes it off the word. But
//! nothing that was counted in the word is ever taken off the byte. So a thread that reads the word
//! and then the byte may find too many references, but never too few.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::slot::{Handle, INDEX_BITS, SERIAL_BITS, Slot};

/// What the low half is for a count of zero. It leaves room below for what the occupant has added.
const ZERO: u32 = 1 << u8::BITS;

/// The word for a call with no references.
#[inline(always)]
fn zero(call: Handle) -> u64 {
    call.bits() >> INDEX_BITS << u32::BITS | u64::from(ZERO)
}

#[inline(always)]
fn is_of(word: u64, call: Handle) -> bool {
    (word ^ zero(call)) >> u32::BITS == 0
}

impl Slot {
    #[inline(always)]
    pub(super) fn set_one_reference(&self, call: Handle) {
        self.occupant_references.set(0);
        // Release: pairs with `remove_references`, on a thread that has found the call by a search.
        self.references.0.store(zero(call) + 1, Release);
    }

    /// Whether there are `count` references, if the atomic word is `word`.
    #[inline(always)]
    fn total_is(&self, count: u32, word: u64) -> bool {
        (word as u32).wrapping_add(self.occupant_references.get().into()) == ZERO + count
    }

    /// For a thread that keeps the slot from going to another call.
    #[inline(always)]
    pub(super) fn has_references(&self, count: u32) -> bool {
        // Acquire: pairs with `remove_references`.
        self.total_is(count, self.references.0.load(Acquire))
    }

    /// False if the last reference has gone.
    #[inline]
    pub(super) fn add_reference(&self, call: Handle) -> bool {
        // Relaxed: as for a clone of an `Arc`, this hands nothing over.
        let more = |word| is_of(word, call).then(|| word + 1);
        self.references.0.fetch_update(Relaxed, Relaxed, more).is_ok()
    }

    /// True if that leaves none, which only one caller is ever told.
    #[inline]
    pub(super) fn remove_references(&self, count: u32, call: Handle) -> bool {
        let mut is_last = false;
        let fewer = |word| {
            is_last = self.total_is(count, word);
            is_of(word, call).then(|| if is_last { 0 } else { word - u64::from(count) })
        };
        // AcqRel: as in `Arc`, the last reference to go sees what all the others wrote. That
        // includes the occupant's part of the count, since a guard keeps a reference too.
        self.references.0.fetch_update(AcqRel, Acquire, fewer).is_ok() && is_last
    }

    /// For the occupant. False, with nothing changed, if its byte is full.
    #[inline(always)]
    pub(super) fn add_reference_as_occupant(&self) -> bool {
        let more = self.occupant_references.get().checked_add(1);
        more.inspect(|&count| self.occupant_references.set(count)).is_some()
    }

    /// For the occupant, and a reference that was counted in the byte. False, with nothing changed, if
    /// it is the last one.
    #[inline(always)]
    pub(super) fn remove_reference_as_occupant(&self) -> bool {
        let is_last = self.has_references(1);
        if !is_last {
            self.occupant_references.set(self.occupant_references.get().wrapping_sub(1));
        }
        !is_last
    }
}

/// The reference that a child has to the span that it keeps open, as the child's slot stores it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Hold(pub(super) u64);

impl Hold {
    /// No handle has this bit.
    const BY_OCCUPANT: u64 = 1 << (INDEX_BITS + SERIAL_BITS);

    #[inline(always)]
    pub(super) fn by_occupant(span: Handle) -> Self {
        Self(span.bits() | Self::BY_OCCUPANT)
    }

    #[inline(always)]
    pub(super) fn is_by_occupant(self) -> bool {
        self.0 & Self::BY_OCCUPANT != 0
    }

    #[inline(always)]
    pub(super) fn span(self) -> Option<Handle> {
        Handle::from_bits(self.0 & !Self::BY_OCCUPANT)
    }
}
