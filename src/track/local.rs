//! How a thread reaches its state for a tracker.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use super::state::ThreadState;
use super::tracker::Tracker;
use crate::Loss;
use crate::sync::per_thread;

/// A thread has a state for each tracker that it has used.
struct States {
    /// The one that it used last.
    current: Option<Box<ThreadState>>,
    #[expect(clippy::vec_box, reason = "a thread swaps states by pointer")]
    others: Vec<Box<ThreadState>>,
    /// A number for the thread, once its destructors run. A state then lasts for one step.
    ending: Option<u64>,
}

/// Retires the thread's states when it is dropped.
pub(super) struct AtThreadEnd;

per_thread! {
    /// With no destructor, this costs no check to reach, and outlives every other thread-local.
    static STATES: ManuallyDrop<RefCell<States>> = const { States::none() };
    static AT_THREAD_END: AtThreadEnd = const { AtThreadEnd };
    static UNTIMED: Cell<bool> = const { Cell::new(false) };
}

/// For an exporter's thread, whose network stack makes spans of its own.
#[cfg(feature = "otlp")]
pub(crate) fn leave_thread_untimed() {
    UNTIMED.set(true);
}

pub(crate) fn is_thread_untimed() -> bool {
    UNTIMED.with(Cell::get)
}

/// Runs code that allocates while it holds the store's locks. Whatever an allocator times meanwhile
/// is counted as a loss, instead of waiting for those locks.
pub(crate) fn inside_recorder<R>(work: impl FnOnce() -> R) -> R {
    STATES.with(|states| {
        let _held = states.try_borrow_mut();
        work()
    })
}

/// Stops, in a forked child, every tracker of the parent, whose locks may be held for ever.
#[cfg(unix)]
pub(crate) fn after_fork() {
    super::tracker::FORKS.fetch_add(1, Relaxed);
    with_states(|states| {
        std::mem::forget((states.current.take(), std::mem::take(&mut states.others)))
    });
}

/// `None` if they are in use. Only an instrumented allocator or a signal handler can find them so.
#[inline(always)]
fn with_states<R>(work: impl FnOnce(&mut States) -> R) -> Option<R> {
    // The address is taken apart from `work`, whose size would keep `try_with` from inlining.
    let states = STATES.try_with(std::ptr::from_ref).ok()?;
    // SAFETY: a thread-local that could be reached stays valid until this call returns. It goes
    // only when its thread ends, and then not from under code that the thread is running.
    let mut states = unsafe { &*states }.try_borrow_mut().ok()?;
    // SeqCst, twice, at no instruction: a signal handler on this thread may swap the current state,
    // so the compiler must move no use of it out of the borrow.
    compiler_fence(SeqCst);
    let result = work(&mut states);
    compiler_fence(SeqCst);
    Some(result)
}

/// Runs `work` with this thread's state, unless the tracker has stopped.
#[inline(always)]
pub(super) fn with_thread<R>(
    tracker: &Tracker,
    work: impl FnOnce(&mut ThreadState) -> Option<R>,
) -> Option<R> {
    let result = with_states(
        #[inline(always)]
        |states| {
            let state = match &mut states.current {
                Some(state) if state.epoch == tracker.epoch.get() => state,
                _ => states.switch_to(tracker)?,
            };
            let result = work(state);
            if states.ending.is_some() {
                states.retire();
            }
            result
        },
    );
    result.unwrap_or_else(|| {
        tracker.store.lose(Loss::Reentrant);
        None
    })
}

impl States {
    const fn none() -> ManuallyDrop<RefCell<Self>> {
        ManuallyDrop::new(RefCell::new(Self { current: None, others: Vec::new(), ending: None }))
    }

    #[cold]
    #[inline(never)]
    fn switch_to(&mut self, tracker: &Tracker) -> Option<&mut Box<ThreadState>> {
        if !tracker.is_recording() || is_thread_untimed() {
            return None;
        }
        let state = match self.others.iter().position(|state| state.epoch == tracker.id) {
            Some(at) => self.others.swap_remove(at),
            None => self.start(tracker),
        };
        self.others.extend(self.current.take());
        Some(self.current.insert(state))
    }

    fn start(&mut self, tracker: &Tracker) -> Box<ThreadState> {
        self.others.retain(|state| state.tracker.strong_count() > 0);
        let running = self.ending.is_none() && AT_THREAD_END.try_with(|_| ()).is_ok();
        let (name, stack) = match running.then(thread_name).flatten() {
            Some(name) => (name, None),
            None => ("(ending)".into(), tracker.take_late_stack(self.end())),
        };
        Box::new(ThreadState::new(tracker, name, stack.unwrap_or_default()))
    }

    fn end(&mut self) -> u64 {
        static ENDED: AtomicU64 = AtomicU64::new(0);
        // Relaxed: only uniqueness matters.
        *self.ending.get_or_insert_with(|| ENDED.fetch_add(1, Relaxed))
    }

    /// Nothing drops these states, so this leaves them owning no memory.
    #[cold]
    #[inline(never)]
    fn retire(&mut self) {
        let thread = self.end();
        for state in std::mem::take(&mut self.others).into_iter().chain(self.current.take()) {
            if let Some(tracker) = state.tracker.upgrade() {
                state.retire(&tracker, thread);
            }
        }
    }
}

impl Drop for AtThreadEnd {
    fn drop(&mut self) {
        with_states(States::retire);
    }
}

/// `None` once std has dropped the thread's handle, which it does before some destructors of C's
/// thread keys run. If a thread first times something there, std's panic is the only sign of that.
fn thread_name() -> Option<Arc<str>> {
    let thread = std::panic::catch_unwind(std::thread::current).ok()?;
    Some(thread.name().map_or_else(|| format!("{:?}", thread.id()).into(), Arc::from))
}
