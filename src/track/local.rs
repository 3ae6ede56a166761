//! How a thread reaches its state for a tracker.

#![allow(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, compiler_fence};

use super::state::ThreadState;
use super::tracker::Tracker;
use crate::Loss;
use crate::sync::per_thread;

struct Local {
    in_use: Cell<bool>,
    states: UnsafeCell<States>,
}

/// A thread has a state for each tracker that it has used.
struct States {
    /// The one that it used last.
    current: Option<Box<ThreadState>>,
    #[expect(clippy::vec_box, reason = "a thread swaps states by pointer")]
    others: Vec<Box<ThreadState>>,
    /// A number for the thread, once its destructors run. A state then lasts for one step.
    ending: Option<u64>,
    /// Whether the thread is dropping a wrapped future that had not finished.
    cancelling: bool,
}

/// Retires the thread's states when it is dropped.
pub(super) struct AtThreadEnd;

per_thread! {
    /// With no destructor, this costs no check to reach, and outlives every other thread-local.
    static LOCAL: ManuallyDrop<Local> = const {
        let states = States { current: None, others: Vec::new(), ending: None, cancelling: false };
        ManuallyDrop::new(Local { in_use: Cell::new(false), states: UnsafeCell::new(states) })
    };
    static AT_THREAD_END: AtThreadEnd = const { AtThreadEnd };
    static UNTIMED: Cell<bool> = const { Cell::new(false) };
}

/// For a thread of ours whose network stack may make spans of its own.
pub(crate) fn leave_thread_untimed() {
    UNTIMED.with(|untimed| untimed.set(true));
}

/// Lets such a thread record other threads' calls for a while.
pub(super) fn as_a_timed_thread(work: impl FnOnce()) {
    let was_untimed = UNTIMED.with(|untimed| untimed.replace(false));
    work();
    if was_untimed && let Some(mut held) = Held::take() {
        // With a state, it would go on to time its own spans.
        held.states().retire();
        held.states().ending = None;
    }
    UNTIMED.with(|untimed| untimed.set(was_untimed));
}

pub(crate) fn is_thread_untimed() -> bool {
    UNTIMED.with(Cell::get)
}

/// Runs code that allocates while it holds the store's locks. Whatever an allocator times meanwhile
/// is counted as a loss, instead of waiting for those locks.
pub(crate) fn inside_recorder<R>(work: impl FnOnce() -> R) -> R {
    let _held = Held::take();
    work()
}

/// The same, but `None` if the thread is inside already, and so may hold the lock that `work` takes.
pub(crate) fn unless_inside_recorder<R>(work: impl FnOnce() -> Option<R>) -> Option<R> {
    let _held = Held::take()?;
    work()
}

/// Visits this thread's state for each tracker that it has used and that still records.
pub(super) fn for_each_state(visit: impl FnMut(&mut ThreadState, &Arc<Tracker>)) {
    if let Some(mut held) = Held::take() {
        held.states().for_each(visit);
    }
}

/// Runs `drop`, which drops a future that has not finished. What goes down with that is cancelled.
pub(crate) fn while_cancelling(drop: impl FnOnce()) {
    struct Outermost;
    impl Drop for Outermost {
        fn drop(&mut self) {
            Held::take().map(|mut held| held.states().set_cancelling(false));
        }
    }
    let held = if crate::COMPILED_OUT { None } else { Held::take() };
    let began = held.is_some_and(|mut held| held.states().set_cancelling(true));
    let _outermost = began.then(|| Outermost);
    drop();
}

/// Stops, in a forked child, every tracker of the parent, whose locks may be held for ever.
#[cfg(unix)]
pub(crate) fn after_fork() {
    super::tracker::FORKS.fetch_add(1, Relaxed);
    if let Some(mut held) = Held::take() {
        let states = held.states();
        std::mem::forget((states.current.take(), std::mem::take(&mut states.others)));
    }
}

/// Keeps all else from using this thread's states.
struct InUse(NonNull<Local>);

impl InUse {
    /// `None` if they are in use. Only an instrumented allocator or a signal handler finds them so.
    #[inline(always)]
    fn take() -> Option<Self> {
        let local =
            LOCAL.try_with(|local| (!local.in_use.replace(true)).then(|| (&**local).into()));
        // SeqCst, at no instruction: a signal handler on this thread may swap the current state, so
        // the compiler must move no use of it out of the time that it is held.
        compiler_fence(SeqCst);
        local.ok()?.map(Self)
    }

    #[inline(always)]
    fn local(&self) -> &Local {
        // SAFETY: the thread-local has no destructor, so it is valid for as long as its thread runs
        // any code, and a `NonNull` cannot leave that thread.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn states(&mut self) -> &mut States {
        // SAFETY: `in_use` lets there be only one `InUse` on a thread.
        unsafe { &mut *self.local().states.get() }
    }
}

impl Drop for InUse {
    #[inline(always)]
    fn drop(&mut self) {
        // The other end of the fence in `take`.
        compiler_fence(SeqCst);
        self.local().in_use.set(false);
    }
}

/// The same, for a step that may make a state. If the thread is ending, that is retired afterwards.
pub(super) struct Held(InUse);

impl Held {
    #[inline(always)]
    fn take() -> Option<Self> {
        InUse::take().map(Self)
    }

    #[inline(always)]
    fn states(&mut self) -> &mut States {
        self.0.states()
    }
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        if self.states().ending.is_some() {
            self.states().retire();
        }
    }
}

/// This thread's state, for one step.
pub(super) struct ThisThread<Guard>(NonNull<ThreadState>, Guard);

/// `None` if the tracker has stopped, or the thread is inside of it already.
#[inline(always)]
pub(super) fn this_thread(tracker: &Tracker) -> Option<ThisThread<Held>> {
    let Some(mut held) = Held::take() else {
        tracker.store.lose(Loss::Reentrant);
        return None;
    };
    let state = match held.states().up_to_date(tracker) {
        Some(state) => state,
        None => held.states().switch_to(tracker)?.into(),
    };
    Some(ThisThread(state, held))
}

/// The same if it takes no work at all, as at nearly every step. An ending thread has no state
/// between its steps, so it always gets `None`.
#[inline(always)]
pub(super) fn this_thread_if_ready(
    tracker: &Tracker,
) -> Option<impl DerefMut<Target = ThreadState>> {
    let mut in_use = InUse::take()?;
    Some(ThisThread(in_use.states().up_to_date(tracker)?, in_use))
}

impl<Guard> Deref for ThisThread<Guard> {
    type Target = ThreadState;

    #[inline(always)]
    fn deref(&self) -> &ThreadState {
        // SAFETY: it is the current state, which nothing else can reach or drop while it is held.
        unsafe { self.0.as_ref() }
    }
}

impl<Guard> DerefMut for ThisThread<Guard> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut ThreadState {
        // SAFETY: as above.
        unsafe { self.0.as_mut() }
    }
}

impl States {
    #[inline(always)]
    fn up_to_date(&mut self, tracker: &Tracker) -> Option<NonNull<ThreadState>> {
        let state = self.current.as_deref_mut()?;
        (state.epoch == tracker.epoch.get()).then(|| state.into())
    }

    #[cold]
    #[inline(never)]
    fn switch_to(&mut self, tracker: &Tracker) -> Option<&mut ThreadState> {
        if !tracker.is_recording() || is_thread_untimed() {
            return None;
        }
        if self.current.as_ref().is_none_or(|state| state.tracker_id != tracker.id) {
            let state = match self.others.iter().position(|state| state.tracker_id == tracker.id) {
                Some(at) => self.others.swap_remove(at),
                None => self.start(tracker),
            };
            self.others.extend(self.current.replace(state));
        }
        let state = self.current.as_deref_mut()?;
        state.catch_up(tracker);
        Some(state)
    }

    fn start(&mut self, tracker: &Tracker) -> Box<ThreadState> {
        self.others.retain(|state| state.tracker.strong_count() > 0);
        let running = self.ending.is_none() && AT_THREAD_END.try_with(|_| ()).is_ok();
        let (name, stack) = match running {
            true => (thread_name(), None),
            false => ("(ending)".into(), tracker.late_stacks.take(self.end())),
        };
        #[cfg(all(target_os = "linux", not(tracing_latency_loom)))]
        running.then(end_with_thread_keys);
        let mut state = Box::new(ThreadState::new(tracker, name, stack.unwrap_or_default()));
        state.drops.cancelling_since = if self.cancelling { tracker.store.clock.now() } else { 0 };
        state
    }

    fn for_each(&mut self, mut visit: impl FnMut(&mut ThreadState, &Arc<Tracker>)) {
        for state in self.current.iter_mut().chain(&mut self.others) {
            if let Some(tracker) = state.tracker.upgrade().filter(|it| it.is_recording()) {
                visit(state, &tracker);
            }
        }
    }

    /// False if it was so already.
    fn set_cancelling(&mut self, on: bool) -> bool {
        let changed = std::mem::replace(&mut self.cancelling, on) != on;
        if changed {
            self.for_each(|state, tracker| {
                state.drops.cancelling_since = if on { tracker.store.clock.now() } else { 0 };
            });
        }
        changed
    }

    fn end(&mut self) -> u64 {
        static ENDED: AtomicU64 = AtomicU64::new(0);
        // Relaxed: only uniqueness matters.
        *self.ending.get_or_insert_with(|| ENDED.fetch_add(1, Relaxed))
    }

    /// Nothing drops the thread-local, so this leaves it owning no memory.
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
        Held::take().map(|mut held| held.states().end());
    }
}

/// A thread may first time something in the destructor of a C thread key. By then glibc has run
/// those of thread-locals, and would never drop `AT_THREAD_END`. But it does come back for a key.
#[cfg(all(target_os = "linux", not(tracing_latency_loom)))]
fn end_with_thread_keys() {
    extern "C" fn end(_: *mut libc::c_void) {
        drop(AtThreadEnd);
    }
    static KEY: std::sync::LazyLock<Option<libc::pthread_key_t>> = std::sync::LazyLock::new(|| {
        let mut key = 0;
        // SAFETY: `key` is a place to write to, and the destructor does not use its argument.
        (unsafe { libc::pthread_key_create(&mut key, Some(end)) } == 0).then_some(key)
    });
    // SAFETY: the key is never deleted, and its value only has to be other than null.
    KEY.map(|key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) });
}

/// The thread's name, or else its id.
///
/// `thread::current` panics once std has dropped the thread's handle, which it does before some
/// destructors of C's thread keys run. `thread::scope` makes do with a handle that has no name then,
/// and shows it in its `Debug` text. Only the main thread's name does not come from its handle.
fn thread_name() -> Arc<str> {
    let text = std::thread::scope(|scope| format!("{scope:?}"));
    if text.contains(r#"name: Some("main")"#) {
        return "main".into();
    }
    if text.contains("name: Some(") {
        return std::thread::current().name().unwrap_or_default().into();
    }
    let id = text.find("ThreadId(").and_then(|at| text[at..].split_inclusive(')').next());
    id.unwrap_or("(unnamed)").into()
}
