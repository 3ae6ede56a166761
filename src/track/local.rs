//! How a thread reaches its state for a tracker.

#![allow(unsafe_code)]

use std::cell::{Cell, RefCell, RefMut};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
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
    let _held = states();
    work()
}

/// Stops, in a forked child, every tracker of the parent, whose locks may be held for ever.
#[cfg(unix)]
pub(crate) fn after_fork() {
    super::tracker::FORKS.fetch_add(1, Relaxed);
    if let Some(mut states) = states() {
        std::mem::forget((states.current.take(), std::mem::take(&mut states.others)));
    }
}

/// `None` if they are in use. Only an instrumented allocator or a signal handler can find them so.
#[inline(always)]
fn states() -> Option<RefMut<'static, States>> {
    let states = STATES.try_with(std::ptr::from_ref).ok()?;
    // SAFETY: this thread-local has no destructor, so it is valid for as long as its thread runs
    // any code, and a `RefMut` cannot leave that thread.
    let states = unsafe { &*states }.try_borrow_mut().ok()?;
    // SeqCst, at no instruction: a signal handler on this thread may swap the current state, so
    // the compiler must move no use of it out of the borrow.
    compiler_fence(SeqCst);
    Some(states)
}

/// This thread's state, for one step.
pub(super) struct ThisThread {
    state: RefMut<'static, ThreadState>,
    /// On a thread that is ending, this retires the state once `state` has let go of it.
    _then: Option<AtThreadEnd>,
}

/// `None` if the tracker has stopped, or the thread is inside of it already.
#[inline(always)]
pub(super) fn this_thread(tracker: &Tracker) -> Option<ThisThread> {
    let Some(mut states) = states() else {
        tracker.store.lose(Loss::Reentrant);
        return None;
    };
    let mut then = None;
    if states.current.as_ref().is_none_or(|state| state.epoch != tracker.epoch.get()) {
        states.switch_to(tracker)?;
        then = states.ending.map(|_| AtThreadEnd);
    }
    let state = RefMut::filter_map(states, |states| states.current.as_deref_mut()).ok()?;
    Some(ThisThread { state, _then: then })
}

impl Deref for ThisThread {
    type Target = ThreadState;

    #[inline(always)]
    fn deref(&self) -> &ThreadState {
        &self.state
    }
}

impl DerefMut for ThisThread {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ThreadState {
        &mut self.state
    }
}

impl Drop for ThisThread {
    #[inline(always)]
    fn drop(&mut self) {
        // The other end of the fence in `states`.
        compiler_fence(SeqCst);
    }
}

impl States {
    const fn none() -> ManuallyDrop<RefCell<Self>> {
        ManuallyDrop::new(RefCell::new(Self { current: None, others: Vec::new(), ending: None }))
    }

    #[cold]
    #[inline(never)]
    fn switch_to(&mut self, tracker: &Tracker) -> Option<()> {
        if !tracker.is_recording() || is_thread_untimed() {
            return None;
        }
        let state = match self.others.iter().position(|state| state.epoch == tracker.id) {
            Some(at) => self.others.swap_remove(at),
            None => self.start(tracker),
        };
        self.others.extend(self.current.replace(state));
        Some(())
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
}

impl Drop for AtThreadEnd {
    /// Nothing drops the thread-local, so this leaves it owning no memory.
    #[cold]
    fn drop(&mut self) {
        let Some(mut states) = states() else { return };
        let thread = states.end();
        for state in std::mem::take(&mut states.others).into_iter().chain(states.current.take()) {
            if let Some(tracker) = state.tracker.upgrade() {
                state.retire(&tracker, thread);
            }
        }
    }
}

/// `None` once std has dropped the thread's handle, which it does before some destructors of C's
/// thread keys run. If a thread first times something there, std's panic is the only sign of that.
fn thread_name() -> Option<Arc<str>> {
    let thread = std::panic::catch_unwind(std::thread::current).ok()?;
    Some(thread.name().map_or_else(|| format!("{:?}", thread.id()).into(), Arc::from))
}
