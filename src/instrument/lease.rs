//! How a thread gets the state that it alone writes.
//!
//! The engine owns the leases and a thread borrows one. An ending thread hands its lease back with
//! the counts in it, so memory follows the threads alive at once. No result depends on that.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use tracing_core::Metadata;

use super::Engine;
use super::children::Sharing;
use super::frames::Frames;
use super::routes::{Routes, Texts};
use super::slot::Handle;
use crate::Loss;
use crate::record::{Shard, WorkShard};
use crate::sync::{Mutex, lock, per_thread};

/// What one thread keeps for one engine.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(super) struct Lease {
    /// The id of its engine.
    engine: u64,
    /// Tells it from the engine's other leases.
    pub(super) number: u32,
    pub(super) frames: Frames,
    pub(super) routes: Routes,
    pub(super) shard: Shard,
    pub(super) free: Vec<Handle>,
    pub(super) texts: Texts,
    pub(super) sharing: Sharing,
    pub(super) work: WorkShard,
    /// A copy of the engine's call sites, as far as this thread has needed them.
    pub(super) sites: Vec<&'static Metadata<'static>>,
    home: Weak<Mutex<Pool>>,
}

/// The leases that no thread holds.
#[derive(Debug, Default)]
pub(super) struct Pool {
    #[expect(clippy::vec_box, reason = "a thread swaps leases by pointer")]
    idle: Vec<Box<Lease>>,
    made: u32,
}

struct Holdings {
    /// The lease that was used last.
    current: Option<Box<Lease>>,
    #[expect(clippy::vec_box, reason = "a thread swaps leases by pointer")]
    others: Vec<Box<Lease>>,
    /// Set once the thread's destructors run. It then holds a lease only for one call at a time.
    ending: bool,
    /// By engine, the frames of an ending thread that are still entered.
    late_frames: Vec<(u64, Frames)>,
}

/// Hands the thread's leases back when it is dropped.
pub(super) struct HandBack;

per_thread! {
    /// With no destructor, this costs no check to reach, and outlives every other thread-local.
    static HOLDINGS: ManuallyDrop<RefCell<Holdings>> = const { Holdings::none() };
    static HAND_BACK: HandBack = const { HandBack };
    static UNTIMED: Cell<bool> = const { Cell::new(false) };
}

/// For an exporter's thread, whose network stack makes spans of its own. It never gets a lease.
#[cfg(feature = "otlp")]
pub(crate) fn leave_thread_untimed() {
    UNTIMED.set(true);
}

pub(super) fn is_thread_untimed() -> bool {
    UNTIMED.with(Cell::get)
}

/// How many forks lie between the first process and this one. Relaxed: a child has one thread.
pub(super) static FORKS: AtomicU32 = AtomicU32::new(0);

/// Stops, in a forked child, every engine of the parent, whose locks may be held for ever.
#[cfg(unix)]
pub(crate) fn after_fork() {
    FORKS.fetch_add(1, Relaxed);
    let _ = HOLDINGS.try_with(|holdings| {
        if let Ok(mut holdings) = holdings.try_borrow_mut() {
            std::mem::forget((holdings.current.take(), std::mem::take(&mut holdings.others)));
        }
    });
}

impl Engine {
    /// Runs `work` if this engine's lease is the one that the thread used last.
    #[inline(always)]
    pub(super) fn with_warm_lease<R>(
        &self,
        work: impl FnOnce(&mut Lease) -> Option<R>,
    ) -> Option<R> {
        // The address is taken apart from `work`, whose size would keep `try_with` from inlining.
        let holdings = HOLDINGS.try_with(std::ptr::from_ref).ok()?;
        // SAFETY: a thread-local that could be reached stays valid until this call returns. It goes
        // only when its thread ends, and then not from under code that the thread is running.
        let mut holdings = unsafe { &*holdings }.try_borrow_mut().ok()?;
        work(holdings.current.as_mut().filter(|lease| lease.engine == self.ticket.get())?)
    }

    /// Runs `work` with this thread's lease, unless the engine has stopped.
    #[inline(always)]
    pub(super) fn with_lease<R>(&self, work: impl FnOnce(&mut Lease) -> Option<R>) -> Option<R> {
        let leased = HOLDINGS.try_with(
            #[inline(always)]
            |holdings| {
                // Only an instrumented allocator or a signal handler can get here twice over.
                let Ok(mut holdings) = holdings.try_borrow_mut() else {
                    self.store.lose(Loss::Reentrant);
                    return None;
                };
                match &mut holdings.current {
                    Some(lease) if lease.engine == self.ticket.get() => work(lease),
                    _ => holdings.with_other(self, work),
                }
            },
        );
        leased.ok().flatten()
    }
}

impl Holdings {
    const fn none() -> ManuallyDrop<RefCell<Self>> {
        ManuallyDrop::new(RefCell::new(Self {
            current: None,
            others: Vec::new(),
            ending: false,
            late_frames: Vec::new(),
        }))
    }

    #[cold]
    #[inline(never)]
    fn with_other<R>(
        &mut self,
        engine: &Engine,
        work: impl FnOnce(&mut Lease) -> Option<R>,
    ) -> Option<R> {
        let result = work(self.switch_to(engine)?);
        if self.ending {
            self.hand_back();
        }
        result
    }

    fn switch_to(&mut self, engine: &Engine) -> Option<&mut Lease> {
        if !engine.is_recording() || is_thread_untimed() {
            return None;
        }
        let lease = match self.others.iter().position(|lease| lease.engine == engine.id) {
            Some(at) => self.others.swap_remove(at),
            None => self.borrow_from(engine),
        };
        self.others.extend(self.current.take());
        Some(self.current.insert(lease))
    }

    fn borrow_from(&mut self, engine: &Engine) -> Box<Lease> {
        self.ending |= HAND_BACK.try_with(|_| ()).is_err();
        self.others.retain(|lease| lease.home.strong_count() > 0);

        let mut pool = lock(&engine.pool);
        let mut lease = pool.idle.pop().unwrap_or_else(|| {
            pool.made += 1;
            let home = Arc::downgrade(&engine.pool);
            Box::new(Lease { engine: engine.id, number: pool.made, home, ..Lease::default() })
        });
        drop(pool);
        if let Some(at) = self.late_frames.iter().position(|&(id, _)| id == engine.id) {
            lease.frames = self.late_frames.swap_remove(at).1;
        }
        lease.shard.thread = thread_name();
        lease
    }

    fn hand_back(&mut self) {
        for mut lease in std::mem::take(&mut self.others).into_iter().chain(self.current.take()) {
            let Some(home) = lease.home.upgrade() else { continue };
            if !lease.frames.stack.is_empty() {
                self.late_frames.push((lease.engine, std::mem::take(&mut lease.frames)));
            }
            lock(&home).idle.push(lease);
        }
        // Nothing drops these holdings, so they must end up owning no memory.
        self.late_frames.shrink_to_fit();
    }
}

impl Drop for HandBack {
    fn drop(&mut self) {
        let _ = HOLDINGS.try_with(|holdings| {
            if let Ok(mut holdings) = holdings.try_borrow_mut() {
                holdings.ending = true;
                holdings.hand_back();
            }
        });
    }
}

fn thread_name() -> Arc<str> {
    let thread = std::thread::current();
    thread.name().map_or_else(|| format!("{:?}", thread.id()).into(), Arc::from)
}
