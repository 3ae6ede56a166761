//! The samples that threads hold, and how they reach the store.

use std::sync::Arc;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::buffer::Buffer;
use super::hot::HotSeries;
use super::sample::Words;
use super::stats::SeriesStats;
use super::{SeriesId, Store};
use crate::sync::{Mutex, lock, try_lock};

/// The samples of one thread. Aligned, so that it shares no cache line with another's.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct ThreadSamples {
    pub(crate) buffer: Buffer,
    /// Its thread never waits for this. While a snapshot has it, samples go to the store.
    hot: Mutex<HotSeries>,
    pub(crate) name: Arc<str>,
}

impl ThreadSamples {
    /// Adds up the buffer. For its own thread only.
    pub(crate) fn drain(&self, store: &Store) {
        self.drain_unless(false, store);
    }

    /// The same, but the samples since the buffer's mark wait if they are `in_doubt`.
    #[inline(never)]
    pub(crate) fn drain_unless(&self, in_doubt: bool, store: &Store) {
        self.buffer.drain(in_doubt, |samples| {
            let (mut own, mut none) = (try_lock(&self.hot), HotSeries::default());
            own.as_deref_mut().unwrap_or(&mut none).add(samples, &self.name, store);
            own.iter_mut().for_each(|hot| hot.review(store));
        });
    }
}

/// The threads that have samples of a recorder.
#[derive(Debug, Default)]
pub(crate) struct Threads {
    all: Mutex<Vec<Arc<ThreadSamples>>>,
}

impl Threads {
    pub(crate) fn add(&self, name: Arc<str>) -> Arc<ThreadSamples> {
        let thread = Arc::new(ThreadSamples { buffer: Buffer::new(), hot: Mutex::default(), name });
        lock(&self.all).push(thread.clone());
        thread
    }

    /// Moves the samples of a thread that is ending to the store, and only then forgets the thread.
    pub(crate) fn remove(&self, thread: &Arc<ThreadSamples>, store: &Store) {
        thread.drain(store);
        let mut hot = lock(&thread.hot);
        while hot.cool_one(store) {}
        drop(hot);
        let mut all = lock(&self.all);
        if let Some(at) = all.iter().rposition(|other| Arc::ptr_eq(other, thread)) {
            all.swap_remove(at);
        }
    }

    /// Has one of the threads give a hot series back to the store. False if it cannot at once.
    pub(super) fn cool_one(&self, turn: usize, store: &Store) -> bool {
        let pick = |all: &[Arc<_>]| all.get(turn % all.len().max(1)).cloned();
        let thread: Option<Arc<ThreadSamples>> = pick(&lock(&self.all));
        thread
            .is_some_and(|thread| try_lock(&thread.hot).is_some_and(|mut hot| hot.cool_one(store)))
    }

    /// Moves every sample so far to the store. Only one thread at a time may do this and read.
    pub(super) fn gather(&self, store: &Store) {
        self.gather_settled(u64::MAX, store);
    }

    /// The same, but it leaves the calls that, at the tick `now`, may be about to be cancelled.
    pub(super) fn gather_settled(&self, now: u64, store: &Store) {
        let threads = lock(&self.all).clone();
        // Added up here first, so that a series is locked once and not once for each thread.
        let mut gathered = HashMap::<SeriesId, SeriesStats>::new();
        for thread in threads {
            HotSeries::default().add(Words(&thread.buffer.take(now)), &thread.name, store);
            lock(&thread.hot).take(store, |id, stats| match gathered.entry(id) {
                Entry::Occupied(mut so_far) => so_far.get_mut().merge(&stats, &store.clock),
                Entry::Vacant(place) => _ = place.insert(stats),
            });
        }
        for (id, mut stats) in gathered {
            let stats = stats.copy();
            store.update(id, |shared| shared.merge(&stats, &store.clock));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Settings;
    use crate::record::{NameKey, OpenCalls, Reader, Sample, Under};

    #[test]
    fn a_thread_does_not_wait_for_a_snapshot_that_has_its_hot_series() {
        let (store, threads) = (Store::new(&Settings::default()), Threads::default());
        let key = NameKey { name: "call", ..NameKey::default() };
        let (path, thread) = (store.path(Under::ROOT, key).series, threads.add("".into()));
        let record = || {
            let full = (0..50_000).filter(|_| thread.buffer.push(path, Sample::Started));
            full.for_each(|_| thread.drain(&store));
        };
        record();
        let held = lock(&thread.hot);
        record();
        drop(held);
        let mut reader = Reader::new(store.clock.moment());
        reader.gather(&store, &threads);
        assert_eq!(reader.total(&store, &OpenCalls::new).names[0].started, 100_000);
    }
}
