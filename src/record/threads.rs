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

/// The hot series of so many threads that have ended wait for new threads.
const MAX_LEFT_BEHIND: usize = if cfg!(tracing_latency_loom) { 1 } else { 4 };

type SharedHotSeries = Arc<Mutex<HotSeries>>;

/// The samples of one thread. Aligned, so that its buffer shares no cache line with another's.
#[derive(Debug)]
#[repr(align(128))]
pub(crate) struct ThreadSamples {
    pub(crate) buffer: Buffer,
    /// Its thread never waits for this. While a snapshot has it, samples go to the store.
    hot: SharedHotSeries,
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
pub(crate) struct Threads(Mutex<Lists>);

#[derive(Debug, Clone, Default)]
struct Lists {
    running: Vec<Arc<ThreadSamples>>,
    /// A new thread goes on with one of these. Where threads come and go, that saves each from
    /// building its own and merging them into the store.
    left_behind: Vec<SharedHotSeries>,
}

impl Lists {
    fn forget(&mut self, thread: &Arc<ThreadSamples>) {
        if let Some(at) = self.running.iter().rposition(|other| Arc::ptr_eq(other, thread)) {
            self.running.swap_remove(at);
        }
    }
}

impl Threads {
    pub(crate) fn add(&self, name: Arc<str>) -> Arc<ThreadSamples> {
        let buffer = Buffer::new();
        let lists = &mut *lock(&self.0);
        let hot = lists.left_behind.pop().unwrap_or_default();
        let thread = Arc::new(ThreadSamples { buffer, hot, name });
        lists.running.push(thread.clone());
        thread
    }

    /// Forgets a thread that is ending, once its samples are where a snapshot finds them without it.
    pub(crate) fn remove(&self, thread: &Arc<ThreadSamples>, store: &Store) {
        thread.drain(store);
        if !lock(&thread.hot).is_empty()
            && let lists = &mut *lock(&self.0)
            && lists.left_behind.len() < MAX_LEFT_BEHIND
        {
            lists.left_behind.push(thread.hot.clone());
            return lists.forget(thread);
        }
        let mut hot = lock(&thread.hot);
        while hot.cool_one(store) {}
        drop(hot);
        lock(&self.0).forget(thread);
    }

    /// Has one of the threads give a hot series back to the store. False if it cannot at once.
    pub(super) fn cool_one(&self, turn: usize, store: &Store) -> bool {
        let pick = |Lists { running, left_behind }: &Lists| {
            let at = turn.checked_rem(running.len() + left_behind.len())?;
            let of_running = running.get(at).map(|thread| &thread.hot);
            of_running.or_else(|| left_behind.get(at - running.len())).cloned()
        };
        let hot = pick(&lock(&self.0));
        hot.is_some_and(|hot| try_lock(&hot).is_some_and(|mut hot| hot.cool_one(store)))
    }

    /// Moves every sample so far to the store. Only one thread at a time may do this and read.
    pub(super) fn gather(&self, store: &Store) {
        self.gather_settled(u64::MAX, store);
    }

    /// The same, but it leaves the calls that, at the tick `now`, may be about to be cancelled.
    pub(super) fn gather_settled(&self, now: u64, store: &Store) {
        let Lists { running, left_behind } = lock(&self.0).clone();
        // Added up here first, so that a series is locked once and not once for each thread.
        let mut gathered = HashMap::<SeriesId, SeriesStats>::new();
        let mut take = |hot: &SharedHotSeries| {
            lock(hot).take(store, |id, stats| match gathered.entry(id) {
                Entry::Occupied(mut so_far) => so_far.get_mut().merge(&stats, &store.clock),
                Entry::Vacant(place) => _ = place.insert(stats),
            });
        };
        for thread in running {
            HotSeries::default().add(Words(&thread.buffer.take(now)), &thread.name, store);
            take(&thread.hot);
        }
        left_behind.iter().for_each(take);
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
    use crate::record::{Declared, NameKey, OpenCalls, Reader, Sample, Shape, Under};

    fn with_one_path() -> (Store, Threads, SeriesId) {
        let store = Store::new(&Settings::default());
        let path = store.path(Under::ROOT, NameKey { name: "call", ..NameKey::default() }).series;
        (store, Threads::default(), path)
    }

    fn start_calls(count: usize, path: SeriesId, thread: &ThreadSamples, store: &Store) {
        let full = (0..count).filter(|_| thread.buffer.push(path, Sample::Started));
        full.for_each(|_| thread.drain(store));
    }

    #[test]
    fn threads_that_end_leave_a_few_hot_series_to_new_ones_and_lose_no_sample() {
        let (store, threads, path) = with_one_path();
        for round in 0..2 {
            let all = [(); 10].map(|()| threads.add("".into()));
            let heirs = all.iter().filter(|thread| !lock(&thread.hot).is_empty());
            assert_eq!(heirs.count(), round * MAX_LEFT_BEHIND);
            for thread in all {
                start_calls(10_000, path, &thread, &store);
                threads.remove(&thread, &store);
            }
        }
        assert!(threads.cool_one(0, &store));
        let mut reader = Reader::new(store.clock.moment());
        reader.gather(&store, &threads);
        assert_eq!(reader.total(&store, &OpenCalls::new).names[0].started, 200_000);
    }

    #[test]
    fn work_that_comes_alone_after_a_snapshot_is_in_the_next() {
        let (store, threads, path) = with_one_path();
        let thread = threads.add("".into());
        start_calls(10_000, path, &thread, &store);
        let mut reader = Reader::new(store.clock.moment());
        reader.gather(&store, &threads);

        let work = Declared { amounts: [7, 0, 0], shape: Shape(1) };
        assert!(!thread.buffer.push(path, Sample::Work { wall_ns: 100, work }));
        threads.remove(&thread, &store);
        reader.gather(&store, &threads);
        assert_eq!(reader.total(&store, &OpenCalls::new).names[0].work.cells.len(), 1);
    }

    #[test]
    fn a_thread_does_not_wait_for_a_snapshot_that_has_its_hot_series() {
        let (store, threads, path) = with_one_path();
        let thread = threads.add("".into());
        let record = || start_calls(50_000, path, &thread, &store);
        record();
        let held = lock(&thread.hot);
        record();
        drop(held);
        let mut reader = Reader::new(store.clock.moment());
        reader.gather(&store, &threads);
        assert_eq!(reader.total(&store, &OpenCalls::new).names[0].started, 100_000);
    }
}
