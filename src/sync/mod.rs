//! The concurrency primitives that recording is built on, in one place so that loom can swap them.

#[cfg(tracing_latency_loom)]
mod modelled;

use std::sync::atomic::Ordering::Relaxed;
#[cfg(not(tracing_latency_loom))]
pub(crate) use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::sync::{LockResult, PoisonError, TryLockError};
#[cfg(not(tracing_latency_loom))]
pub(crate) use std::sync::{Mutex, MutexGuard};
#[cfg(not(tracing_latency_loom))]
pub(crate) use std::thread_local as per_thread;

#[cfg(tracing_latency_loom)]
pub(crate) use self::modelled::*;

/// Locks a mutex, whatever happened to an earlier holder.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}

/// The same, unless that would mean waiting.
pub(crate) fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// [`lock`], for a mutex that loom does not model.
pub(crate) fn lock_std<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}

/// The guard, even if an earlier holder panicked: we must not spread a panic to other threads.
pub(crate) fn unpoisoned<G>(locked: LockResult<G>) -> G {
    locked.unwrap_or_else(PoisonError::into_inner)
}

macro_rules! relaxed {
    ($(#[$doc:meta])* $name:ident, $atomic:ty, $int:ty) => {
        $(#[$doc])*
        ///
        /// Every access is relaxed: either the value stands alone, or its user orders it through
        /// another atomic or a lock.
        #[derive(Debug, Default)]
        pub(crate) struct $name(pub(crate) $atomic);

        impl $name {
            #[inline(always)]
            pub(crate) fn get(&self) -> $int {
                self.0.load(Relaxed)
            }

            #[inline(always)]
            pub(crate) fn set(&self, value: $int) {
                self.0.store(value, Relaxed);
            }

            /// Adds atomically, wrapping, and gives the value before.
            #[allow(dead_code, reason = "not every width is added to")]
            #[inline(always)]
            pub(crate) fn add(&self, more: $int) -> $int {
                self.0.fetch_add(more, Relaxed)
            }
        }
    };
}

relaxed!(
    /// A `u64` that threads share.
    RelaxedU64, AtomicU64, u64
);
relaxed!(
    /// A `u32` that threads share.
    RelaxedU32, AtomicU32, u32
);

relaxed!(
    /// A `u8` that threads share.
    RelaxedU8, AtomicU8, u8
);

impl RelaxedU32 {
    #[inline(always)]
    pub(crate) fn or(&self, bits: u32) -> u32 {
        self.0.fetch_or(bits, Relaxed)
    }

    pub(crate) fn and(&self, bits: u32) -> u32 {
        self.0.fetch_and(bits, Relaxed)
    }
}
