//! Watches tokio's runtimes through their stable metrics. It spawns nothing on them and sets no
//! timer, so their tasks, their paused time and their shutdown go as they would without us.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Mutex;
use std::thread::Thread;

use tokio::runtime::Handle;

use super::progress::{Counters, Progress};
use super::stalled::{Found, RuntimeId, Stalled};
use crate::clock::TickClock;
use crate::sync::lock_std;

const MOST_RUNTIMES: usize = 256;
/// A handle keeps a dropped runtime's descriptors open, and nothing tells a dropped runtime from a live
/// one that has no task. So of those with no task that have been in use for under a second, only so
/// many are held. The older ones cannot pile up: each is let go within a second of its end.
const MOST_NEW_WITHOUT_TASKS: usize = 2;
const NEW_NS: u64 = 1_000_000_000;

#[derive(Debug, Default)]
pub(crate) struct Runtimes(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    /// In the order in which they were last found.
    watched: Vec<Watched>,
    /// `None` unless some thread comes to look at them, and so to let them go.
    watcher: Option<Thread>,
    /// Whether a runtime was turned away, so that the next look should let one go.
    needs_room: bool,
}

#[derive(Debug)]
struct Watched {
    id: RuntimeId,
    handle: Handle,
    progress: Progress,
    is_new: bool,
}

impl Runtimes {
    /// The runtime that this thread belongs to, which is then watched while it is busy. `before` is what
    /// this gave the thread the last time.
    pub(crate) fn find_current(
        &self,
        before: Option<Found>,
        now: u64,
        clock: &TickClock,
    ) -> Option<Found> {
        let handle = Handle::try_current().ok()?;
        let id = RuntimeId::new(BuildHasherDefault::<DefaultHasher>::new().hash_one(handle.id()))?;
        let found = before.filter(|it| it.id == id).unwrap_or(Found { id, since: now });
        let is_new = clock.ns(now.saturating_sub(found.since)) < NEW_NS;
        if let Ok(mut state) = self.0.try_lock() {
            state.watch(Watched { id, handle, progress: Progress::new(id, now), is_new });
        }
        Some(found)
    }

    /// The threads of `spawn_blocking` belong to a runtime too, but cannot stall it.
    pub(crate) fn is_worker(&self) -> bool {
        tokio::runtime::worker_index().is_some()
    }

    /// Tells of each stall that is going on. Gives whether any runtime is still watched. If none is,
    /// the calling thread is unparked when one is found.
    pub(crate) fn look(&self, clock: &TickClock, mut found: impl FnMut(Stalled)) -> bool {
        let mut state = lock_std(&self.0);
        state.watcher.get_or_insert_with(std::thread::current);
        let mut needs_room = std::mem::take(&mut state.needs_room);
        let let_go = Vec::from_iter(state.watched.extract_if(.., |it| {
            if it.may_be_dropped() && std::mem::take(&mut needs_room) {
                return true;
            }
            let metrics = it.handle.metrics();
            let workers = (0..metrics.num_workers()).map(|worker| Counters {
                parks_and_unparks: metrics.worker_park_unpark_count(worker),
                busy: metrics.worker_total_busy_duration(worker),
            });
            it.progress.look(workers, clock).map(&mut found);
            !it.progress.is_worth_watching(metrics.num_alive_tasks() > 0, clock)
        }));
        let any_left = !state.watched.is_empty();
        // The last handle drops the program's callbacks, so the lock goes first.
        drop((state, let_go));
        any_left
    }

    /// Holds no runtime from now until the next look.
    pub(crate) fn let_go(&self) {
        let _let_go = std::mem::take(&mut *lock_std(&self.0));
    }
}

impl State {
    /// This lets none go, since that may run the program's destructors, and its thread may hold any lock.
    /// A runtime that finds no room is offered again at the thread's next reading.
    fn watch(&mut self, runtime: Watched) {
        let Self { watched, watcher: Some(watcher), needs_room } = self else { return };
        if let Some(at) = watched.iter().position(|known| known.id == runtime.id) {
            watched[at].is_new &= runtime.is_new;
            return watched[at..].rotate_left(1);
        }
        let doubtful = watched.iter().filter(|it| it.may_be_dropped()).count();
        *needs_room |= doubtful >= MOST_NEW_WITHOUT_TASKS;
        if *needs_room || watched.is_empty() {
            watcher.unpark();
        }
        if !*needs_room && watched.len() < MOST_RUNTIMES {
            watched.push(runtime);
        }
    }
}

impl Watched {
    fn may_be_dropped(&self) -> bool {
        self.is_new && self.handle.metrics().num_alive_tasks() == 0
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Barrier};
    use std::time::Duration;

    use super::*;
    use crate::ManualClock;

    #[test]
    fn blocked_workers_are_a_stall_and_a_blocked_thread_of_spawn_blocking_is_none() {
        let manual = ManualClock::new();
        let (clock, runtimes) = (TickClock::start(&manual.clone().into()), Runtimes::default());
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let _context = runtime.enter();
        let busy_workers = || {
            let mut held = None;
            runtimes.look(&clock, |_| ());
            runtimes.find_current(None, clock.now(), &clock);
            for _ in 0..4 {
                manual.advance(Duration::from_millis(4));
                runtimes.look(&clock, |stall| held = Some(stall.held));
            }
            held
        };
        let hold = |threads: usize, spawn: fn(Box<dyn FnOnce() + Send>)| {
            let barrier = Arc::new(Barrier::new(threads + 1));
            for barrier in std::iter::repeat_n(barrier.clone(), threads) {
                spawn(Box::new(move || _ = (barrier.wait(), barrier.wait())));
            }
            barrier.wait();
            barrier
        };

        let barrier = hold(2, |block| _ = tokio::spawn(async { block() }));
        assert_eq!(busy_workers(), Some(2));
        barrier.wait();

        let barrier = hold(2, |block| _ = tokio::task::spawn_blocking(block));
        while (0..2)
            .any(|worker| runtime.metrics().worker_park_unpark_count(worker).is_multiple_of(2))
        {
            std::thread::yield_now();
        }
        assert_eq!(busy_workers(), None);
        barrier.wait();
    }

    #[test]
    fn runtimes_that_come_and_go_make_room_for_each_other_and_not_for_one_that_lasts() {
        let manual = ManualClock::new();
        let (clock, runtimes) = (TickClock::start(&manual.clone().into()), Runtimes::default());
        runtimes.look(&clock, |_| ());
        let new = || tokio::runtime::Builder::new_current_thread().build().unwrap();
        let find = |runtime: &tokio::runtime::Runtime, before| {
            let _context = runtime.enter();
            runtimes.find_current(before, clock.now(), &clock);
            runtimes.look(&clock, |_| ());
            runtimes.find_current(before, clock.now(), &clock)
        };
        let (lasting, with_a_task) = (new(), new());
        with_a_task.spawn(std::future::pending::<()>());
        let first = find(&lasting, None);
        for _ in 0..2 {
            manual.advance(Duration::from_millis(500));
            find(&lasting, first);
        }
        let mut kept = vec![find(&lasting, first), find(&with_a_task, None)];
        kept.extend(Vec::from_iter((0..50).map(|_| find(&new(), None))).drain(48..));

        let held = || Vec::from_iter(lock_std(&runtimes.0).watched.iter().map(|it| it.id));
        assert_eq!(held(), Vec::from_iter(kept.iter().map(|it| it.unwrap().id)));
        runtimes.let_go();
        lasting.block_on(async { runtimes.find_current(first, clock.now(), &clock) });
        assert_eq!(held(), []);
    }
}
