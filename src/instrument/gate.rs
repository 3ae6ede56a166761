//! A `RefCell` for a thread's holdings, whose state also says whose lease is in front. One
//! comparison thus shows that they are free, that there is a lease, and that it is the right one.

#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::compiler_fence;

use super::holdings::Holdings;
use super::lease::Lease;

/// States that are no engine's id, nor the ticket of one that has stopped.
const HELD: u64 = u64::MAX;
const NO_LEASE: u64 = u64::MAX - 1;

pub(super) struct Gate {
    /// One of the above, or the engine's id in the current lease.
    state: Cell<u64>,
    holdings: ManuallyDrop<UnsafeCell<Holdings>>,
}

/// The sole access to a thread's holdings.
pub(super) struct Held<'a>(&'a Gate);

/// The sole access to the current lease, which cannot be swapped through this.
pub(super) struct Current<'a> {
    gate: &'a Gate,
    engine: u64,
}

impl Gate {
    pub(super) const fn new() -> Self {
        let holdings = ManuallyDrop::new(UnsafeCell::new(Holdings::none()));
        Self { state: Cell::new(NO_LEASE), holdings }
    }

    /// `None` if they are held already.
    #[inline(always)]
    pub(super) fn hold(&self) -> Option<Held<'_>> {
        (self.state.get() != HELD).then(|| {
            self.shut();
            Held(self)
        })
    }

    /// `None` also unless the current lease is that of the engine with this ticket.
    #[inline(always)]
    pub(super) fn hold_current(&self, ticket: u64) -> Option<Current<'_>> {
        (self.state.get() == ticket).then(|| {
            self.shut();
            Current { gate: self, engine: ticket }
        })
    }

    /// The fences cost no instruction. They keep all use of the holdings between the two stores,
    /// as a signal handler on this thread sees it.
    #[inline(always)]
    fn shut(&self) {
        self.state.set(HELD);
        compiler_fence(Acquire);
    }

    #[inline(always)]
    fn open(&self, state: u64) {
        compiler_fence(Release);
        self.state.set(state);
    }
}

impl Deref for Held<'_> {
    type Target = Holdings;

    #[inline(always)]
    fn deref(&self) -> &Holdings {
        // SAFETY: the state is `HELD` while this lives, so there is no other guard.
        unsafe { &*self.0.holdings.get() }
    }
}

impl DerefMut for Held<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Holdings {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.0.holdings.get() }
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.open(self.current.as_ref().map_or(NO_LEASE, |lease| lease.engine));
    }
}

impl Current<'_> {
    #[inline(always)]
    pub(super) fn lease(&mut self) -> &mut Lease {
        // SAFETY: there is no other guard, as for `Held`. The state was an engine's id, which
        // `Held` leaves only if there is a current lease.
        unsafe { (*self.gate.holdings.get()).current.as_mut().unwrap_unchecked() }
    }
}

impl Drop for Current<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.gate.open(self.engine);
    }
}
