//! How a thread gets its lease of an engine, and hands it back.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, compiler_fence};

use super::Engine;
use super::lease::Lease;
use crate::Loss;
use crate::sync::{lock, per_thread};

struct Holdings {
    /// The lease that was used last.
    current: Option<Box<Lease>>,
    #[expect(clippy::vec_box, reason = "a thread swaps leases by pointer")]
    others: Vec<Box<Lease>>,
    /// A number for the thread, once its destructors run. It then holds a lease only for one call
    /// at a time.
    ending: Option<u64>,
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

/// Runs code that allocates while it holds the store's locks. Whatever an allocator times meanwhile
/// is re-entrant, and so is counted as a loss instead of waiting for those locks.
pub(crate) fn inside_recorder<R>(work: impl FnOnce() -> R) -> R {
    HOLDINGS.with(|holdings| {
        let _held = holdings.try_borrow_mut();
        work()
    })
}

/// How many forks lie between the first process and this one. Relaxed: a child has one thread.
pub(super) static FORKS: AtomicU32 = AtomicU32::new(0);

/// Stops, in a forked child, every engine of the parent, whose locks may be held for ever.
#[cfg(unix)]
pub(crate) fn after_fork() {
    FORKS.fetch_add(1, Relaxed);
    with_holdings(|holdings| {
        std::mem::forget((holdings.current.take(), std::mem::take(&mut holdings.others)));
    });
}

/// `None` if they are in use. Only an instrumented allocator or a signal handler can find them so.
#[inline(always)]
fn with_holdings<R>(work: impl FnOnce(&mut Holdings) -> R) -> Option<R> {
    // The address is taken apart from `work`, whose size would keep `try_with` from inlining.
    let holdings = HOLDINGS.try_with(std::ptr::from_ref).ok()?;
    // SAFETY: a thread-local that could be reached stays valid until this call returns. It goes
    // only when its thread ends, and then not from under code that the thread is running.
    let mut holdings = unsafe { &*holdings }.try_borrow_mut().ok()?;
    // SeqCst, twice, at no instruction: a signal handler on this thread may swap the current lease,
    // so the compiler must move no use of it out of the borrow.
    compiler_fence(SeqCst);
    let result = work(&mut holdings);
    compiler_fence(SeqCst);
    Some(result)
}

impl Engine {
    /// Runs `work` if this engine's lease is the one that the thread used last.
    #[inline(always)]
    pub(super) fn with_warm_lease<R>(
        &self,
        work: impl FnOnce(&mut Lease) -> Option<R>,
    ) -> Option<R> {
        with_holdings(
            #[inline(always)]
            |holdings| {
                work(holdings.current.as_mut().filter(|lease| lease.engine == self.ticket.get())?)
            },
        )?
    }

    /// Runs `work` with this thread's lease, unless the engine has stopped.
    #[inline(always)]
    pub(super) fn with_lease<R>(&self, work: impl FnOnce(&mut Lease) -> Option<R>) -> Option<R> {
        let leased = with_holdings(
            #[inline(always)]
            |holdings| match &mut holdings.current {
                Some(lease) if lease.engine == self.ticket.get() => work(lease),
                _ => holdings.with_other(self, work),
            },
        );
        leased.unwrap_or_else(|| {
            self.store.lose(Loss::Reentrant);
            None
        })
    }
}

impl Holdings {
    const fn none() -> ManuallyDrop<RefCell<Self>> {
        ManuallyDrop::new(RefCell::new(Self { current: None, others: Vec::new(), ending: None }))
    }

    #[cold]
    #[inline(never)]
    fn with_other<R>(
        &mut self,
        engine: &Engine,
        work: impl FnOnce(&mut Lease) -> Option<R>,
    ) -> Option<R> {
        let result = work(self.switch_to(engine)?);
        if self.ending.is_some() {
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
        let running = self.ending.is_none() && HAND_BACK.try_with(|_| ()).is_ok();
        let name = running.then(thread_name).flatten();
        if name.is_none() {
            self.end();
        }
        self.others.retain(|lease| lease.home.strong_count() > 0);

        let mut lease = lock(&engine.pool).lend(engine, self.ending);
        lease.shard.thread = name.unwrap_or_else(|| "(ending)".into());
        lease
    }

    fn end(&mut self) -> u64 {
        static ENDED: AtomicU64 = AtomicU64::new(0);
        // Relaxed: only uniqueness matters.
        *self.ending.get_or_insert_with(|| ENDED.fetch_add(1, Relaxed))
    }

    /// Nothing drops these holdings, so this leaves them owning no memory.
    fn hand_back(&mut self) {
        let thread = self.end();
        for lease in std::mem::take(&mut self.others).into_iter().chain(self.current.take()) {
            if let Some(home) = lease.home.upgrade() {
                lock(&home).take_back(lease, thread);
            }
        }
    }
}

impl Drop for HandBack {
    fn drop(&mut self) {
        with_holdings(Holdings::hand_back);
    }
}

/// `None` once std has dropped the thread's handle, which it does before some destructors of C's
/// thread keys run. If a thread first times something there, std's panic is the only sign of that.
fn thread_name() -> Option<Arc<str>> {
    let thread = std::panic::catch_unwind(std::thread::current).ok()?;
    Some(thread.name().map_or_else(|| format!("{:?}", thread.id()).into(), Arc::from))
}
