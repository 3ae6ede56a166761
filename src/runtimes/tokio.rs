//! Watches tokio's runtimes through their stable metrics. It spawns nothing on them and sets no
//! timer, so their tasks, their paused time and their shutdown go as they would without us.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, OnceLock};
use std::thread::Thread;

use tokio::runtime::Handle;

use super::progress::{Counters, Progress};
use super::stalled::{RuntimeId, Stalled};
use crate::clock::TickClock;
use crate::sync::lock_std;

const MOST_RUNTIMES: usize = 256;

#[derive(Debug, Default)]
pub(crate) struct Runtimes {
    watched: Mutex<Vec<(RuntimeId, Handle, Progress)>>,
    watcher: OnceLock<Thread>,
}

impl Runtimes {
    /// The runtime that this thread belongs to, which is then watched while it is busy.
    pub(crate) fn find_current(&self, now: u64) -> Option<RuntimeId> {
        let handle = Handle::try_current().ok()?;
        let id = RuntimeId::new(BuildHasherDefault::<DefaultHasher>::new().hash_one(handle.id()))?;
        if let Some(watcher) = self.watcher.get()
            && let Ok(mut watched) = self.watched.try_lock()
            && watched.len() < MOST_RUNTIMES
            && watched.iter().all(|(known, ..)| *known != id)
        {
            watched.push((id, handle, Progress::new(id, now)));
            drop(watched);
            watcher.unpark();
        }
        Some(id)
    }

    /// The threads of `spawn_blocking` belong to a runtime too, but cannot stall it.
    pub(crate) fn is_worker(&self) -> bool {
        tokio::runtime::worker_index().is_some()
    }

    /// Tells of each stall that is going on. Gives whether any runtime is still watched. If none is,
    /// the calling thread is unparked when one is found.
    pub(crate) fn look(&self, clock: &TickClock, mut found: impl FnMut(Stalled)) -> bool {
        self.watcher.get_or_init(std::thread::current);
        let mut watched = lock_std(&self.watched);
        let let_go = Vec::from_iter(watched.extract_if(.., |(_, handle, progress)| {
            let metrics = handle.metrics();
            let workers = (0..metrics.num_workers()).map(|worker| Counters {
                parks_and_unparks: metrics.worker_park_unpark_count(worker),
                busy: metrics.worker_total_busy_duration(worker),
            });
            progress.look(workers, clock).map(&mut found);
            !progress.is_worth_watching(metrics.num_alive_tasks() > 0, clock)
        }));
        let any_left = !watched.is_empty();
        // The last handle drops the program's callbacks, so the lock goes first.
        drop((watched, let_go));
        any_left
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
            runtimes.find_current(clock.now());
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
}
