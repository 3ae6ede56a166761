//! Watches tokio's runtimes through their stable metrics. It spawns nothing on them and sets no
//! timer, so their tasks, their paused time and their shutdown go as they would without us.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, OnceLock};
use std::thread::Thread;

use tokio::runtime::Handle;

use super::progress::{Counters, Progress};
use super::{RuntimeId, Stalled};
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
