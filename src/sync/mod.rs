//! The concurrency primitives that recording is built on, in one place so that loom can swap them.

#[cfg(tracing_latency_loom)]
mod modelled;

use std::sync::atomic::Ordering::Relaxed;

#[cfg(tracing_latency_loom)]
pub(crate) use self::modelled::*;
#[cfg(not(tracing_latency_loom))]
pub(crate) use self::real::*;

#[cfg(not(tracing_latency_loom))]
mod real {
    pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64};
    pub(crate) use std::sync::{Mutex, MutexGuard, RwLock, RwLockReadGuard};
    pub(crate) use std::thread_local as per_thread;

    pub(crate) use once_cell::race::OnceBox;

    pub(crate) use super::lock_std as lock;
}

/// Locks a mutex that loom does not model, whatever happened to an earlier holder.
pub(crate) fn lock_std<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}

/// The guard, even if an earlier holder panicked: we must not spread a panic to other threads.
pub(crate) fn unpoisoned<G>(locked: std::sync::LockResult<G>) -> G {
    locked.unwrap_or_else(std::sync::PoisonError::into_inner)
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

            /// A load and a store, so right only for the value's one writer.
            #[inline(always)]
            pub(crate) fn add(&self, more: $int) {
                self.set(self.get().wrapping_add(more));
            }
        }
    };
}

relaxed!(
    /// A `u64` that other threads may read.
    Word, AtomicU64, u64
);
relaxed!(
    /// A `u32` that other threads may read.
    HalfWord, AtomicU32, u32
);

/// An array of defaults, built on the heap because the calling thread's stack may be small.
pub(crate) fn boxed<T: Default, const N: usize>() -> Box<[T; N]> {
    let all: Box<[T]> = (0..N).map(|_| T::default()).collect();
    all.try_into().unwrap_or_else(|_| unreachable!("it has N elements"))
}
