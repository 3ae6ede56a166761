//! Spares a lease the look-up of the slot that it used last, which is nearly always the next one
//! that it needs. The slot's address then no longer waits for the span's id to be loaded.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ptr::NonNull;

use super::Engine;
use super::lease::Lease;
use super::slot::{Handle, Slot};
use crate::hint::rarely;

/// The index and the address of a slot. At first the index is one that no handle has.
#[derive(Debug)]
pub(super) struct Latest(Cell<(u64, NonNull<Slot>)>);

// SAFETY: the address stands for a shared reference, and slots are `Sync`.
unsafe impl Send for Latest {}

impl Default for Latest {
    fn default() -> Self {
        Self(Cell::new((u64::MAX, NonNull::dangling())))
    }
}

impl Engine {
    /// The slot at a handle's index, whoever occupies it.
    #[inline(always)]
    pub(super) fn slot_at(&self, lease: &Lease, handle: Handle) -> Option<&Slot> {
        debug_assert_eq!(lease.engine, self.id);
        let ((latest, address), index) = (lease.latest.0.get(), handle.index() as u64);
        if latest == index {
            // SAFETY: a lease is lent only by its own engine, and reaches only that engine's
            // methods. So the address is from this slab, which neither moves nor frees a page.
            return Some(unsafe { address.as_ref() });
        }
        rarely();
        self.slab.at(handle).inspect(|&slot| lease.latest.0.set((index, slot.into())))
    }

    /// The slot of a span, unless that span has closed.
    #[inline(always)]
    pub(super) fn slot(&self, lease: &Lease, handle: Handle) -> Option<&Slot> {
        self.slot_at(lease, handle).filter(|slot| slot.is_of(handle))
    }
}
