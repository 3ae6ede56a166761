//! What each thread shows of where it is, so that another thread can find those that are slow.
//!
//! A thread shows its innermost call at every enter and exit, with one plain store. All else is shown
//! when it takes a reading, which it does at its first span event in each millisecond. So a thread
//! that has not taken one for some time has had no span event since a millisecond after its last.
//!
//! Every ordering here is relaxed. A look that comes at the very moment of a change may take a sample
//! that was not needed, or miss one.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::Thread;

use super::slot::Handle;
use crate::runtimes::{Found, RuntimeId};
use crate::sync::lock_std;

/// A thread is slow if it is in a call, and has had no span event for this long.
pub(crate) const SLOW_NS: u64 = 3_000_000;

/// Aligned, so that it shares no cache line with another thread's.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct Whereabouts {
    /// The bits of the handle of its innermost call, or 0.
    pub(crate) call: AtomicU64,
    /// The tick of its last reading.
    read_at: AtomicU64,
    /// The kernel's number for it, or 0 until its first reading.
    kernel_id: AtomicU32,
    /// The runtime that it is a worker of, or 0, and its index there.
    runtime: AtomicU64,
    worker: AtomicU32,
}

/// Those of all threads of a recorder.
#[derive(Debug, Default)]
pub(crate) struct AllWhereabouts {
    threads: Mutex<Vec<Weak<Whereabouts>>>,
    /// The thread that looks at them, and whether the next reading should unpark it.
    watcher: OnceLock<Thread>,
    is_watcher_dozing: AtomicBool,
    /// The tick at which a thread last came out of a slow stretch, or 0.
    last_slow: AtomicU64,
    /// Whether a thread of the blocking pool has ever ended a long wait.
    pub(super) uses_the_pool: AtomicBool,
}

impl Whereabouts {
    #[inline(always)]
    pub(super) fn show_call(&self, call: Option<Handle>) {
        self.call.store(call.map_or(0, Handle::bits), Relaxed);
    }

    pub(crate) fn read_at(&self) -> u64 {
        self.read_at.load(Relaxed)
    }

    pub(crate) fn kernel_id(&self) -> u32 {
        self.kernel_id.load(Relaxed)
    }

    /// Its runtime and its index, if it is a worker.
    pub(crate) fn as_worker(&self) -> Option<(RuntimeId, u32)> {
        Some((RuntimeId::new(self.runtime.load(Relaxed))?, self.worker.load(Relaxed)))
    }
}

impl AllWhereabouts {
    /// `held_ns` is for how long the thread has just computed or slept inside a call.
    pub(super) fn note_reading(
        &self,
        own: &Arc<Whereabouts>,
        now: u64,
        held_ns: u64,
        runtime: Option<Found>,
    ) {
        if own.kernel_id() == 0 {
            own.kernel_id.store(crate::kernel::thread_id(), Relaxed);
            let threads = &mut *lock_std(&self.threads);
            if threads.len() == threads.capacity() {
                threads.retain(|it| it.strong_count() > 0);
            }
            threads.push(Arc::downgrade(own));
        }
        let worker = runtime.and_then(|it| Some((it.id.get(), it.worker? as u32)));
        let (runtime, worker) = worker.unwrap_or_default();
        own.runtime.store(runtime, Relaxed);
        own.worker.store(worker, Relaxed);
        own.read_at.store(now, Relaxed);
        if held_ns >= SLOW_NS {
            self.last_slow.store(now, Relaxed);
        }
        if self.is_watcher_dozing.load(Relaxed) && self.is_watcher_dozing.swap(false, Relaxed) {
            self.watcher.get().map(Thread::unpark);
        }
    }

    pub(crate) fn last_slow(&self) -> Option<u64> {
        Some(self.last_slow.load(Relaxed)).filter(|&tick| tick != 0)
    }

    /// Fills `all` with those of the threads that have not ended.
    pub(crate) fn list(&self, all: &mut Vec<Arc<Whereabouts>>) {
        all.clear();
        lock_std(&self.threads).retain(|it| it.upgrade().map(|it| all.push(it)).is_some());
    }

    /// Has the next reading of any thread unpark the calling one.
    pub(crate) fn doze(&self) {
        self.watcher.get_or_init(std::thread::current);
        self.is_watcher_dozing.store(true, Relaxed);
    }
}
