//! How many references there are to a call.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::slot::{Handle, INDEX_BITS};
use crate::sync::AtomicU64;

/// The count is in the low half, and the low bits of the call's serial number are in the high half.
/// So a thread whose handle has gone stale cannot change the count of the slot's next call.
#[derive(Debug, Default)]
pub(super) struct ReferenceCount(AtomicU64);

/// The word for a call with no references.
#[inline(always)]
fn none_to(call: Handle) -> u64 {
    call.bits() >> INDEX_BITS << u32::BITS
}

/// Whether a word is this call's, with a count above zero.
#[inline(always)]
fn has_some(word: u64, call: Handle) -> bool {
    (1..=u32::MAX.into()).contains(&(word ^ none_to(call)))
}

impl ReferenceCount {
    #[inline(always)]
    pub(super) fn set_to_one(&self, call: Handle) {
        // Release: pairs with `remove`, on a thread that has found the call by a search.
        self.0.store(none_to(call) + 1, Release);
    }

    /// False if the last reference has gone.
    #[inline(always)]
    pub(super) fn add(&self, call: Handle) -> bool {
        // Relaxed: as for a clone of an `Arc`, this hands nothing over.
        self.0.fetch_update(Relaxed, Relaxed, |word| has_some(word, call).then(|| word + 1)).is_ok()
    }

    /// True if that was the last reference.
    #[inline(always)]
    pub(super) fn remove(&self, call: Handle) -> bool {
        // AcqRel: as in `Arc`, the last reference to go sees what all the others wrote.
        let fewer = |word| has_some(word, call).then(|| word - 1);
        self.0.fetch_update(AcqRel, Relaxed, fewer) == Ok(none_to(call) + 1)
    }

    #[inline(always)]
    pub(super) fn is_one(&self, call: Handle) -> bool {
        // Acquire: pairs with `remove`.
        self.0.load(Acquire) == none_to(call) + 1
    }
}
