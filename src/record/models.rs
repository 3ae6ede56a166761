//! loom models of a snapshot that is taken while shards are written.
//!
//! At one digit, 32 and 33 share a bucket, 35 is in their chunk, and 41 is in another. Values
//! below 4 are short, and one sample fills a count.

use std::sync::Arc;

use super::{NameKey, NodeId, Reading, Shard, Store, Under};
use crate::config::Settings;
use crate::histogram::Geometry;
use crate::sync::{explore, spawn};
use crate::{Distribution, ManualClock};

/// A store with one name in it.
#[derive(Clone)]
struct Series(Arc<Store>, NodeId);

impl Series {
    fn new(max_memory: usize) -> Self {
        let (clock, geometry) = (ManualClock::new().into(), Geometry::with_digits(1).unwrap());
        let store = Store::new(&Settings { clock, geometry, max_memory, ..Settings::default() });
        let key = NameKey { target: "", name: "call", site: None, made_at_run_time: false };
        let node = store.file(Under::ROOT, key).node;
        Self(Arc::new(store), node)
    }

    fn open(&self, shard: &mut Shard) {
        shard.write(&self.0, self.1, |pen| pen.opened());
    }

    fn call(&self, shard: &mut Shard, ns: u64) {
        shard.write(&self.0, self.1, |pen| {
            pen.opened();
            pen.completed(ns, 1, false);
        });
    }

    /// The calls that have started, and the wall times of those that have completed.
    fn read(&self) -> (u64, Distribution) {
        let snapshot = self.0.read(Reading::Look, &[], self.0.clock.moment());
        let wall = snapshot.paths[0].cells.first().map(|cell| cell.succeeded.clone());
        (snapshot.names[0].started, wall.unwrap_or_default())
    }

    /// What another thread's snapshot shows while this one runs `write`. loom runs this thread first,
    /// and would miss schedules the other way round: a writer's own load hides the reader's from it.
    fn read_during(&self, write: impl FnOnce(&Self)) -> (u64, Distribution) {
        let series = self.clone();
        let reader = spawn(move || series.read());
        write(self);
        reader.join().unwrap()
    }
}

/// The buckets, the count, the sum and the extremes must all fit one of these sets of samples.
#[track_caller]
fn assert_one_of(seen: &Distribution, sets: &[&[u64]]) {
    let fits = |samples: &&[u64]| {
        let within = |ns| seen.min_ns() <= Some(ns) && Some(ns) <= seen.max_ns();
        seen.count() == samples.len() as u64
            && seen.count() == seen.buckets().map(|bucket| bucket.count).sum::<u64>()
            && seen.sum_ns() == samples.iter().sum::<u64>().into()
            && samples.iter().copied().all(within)
    };
    assert!(sets.iter().any(fits), "{seen:?} is none of {sets:?}");
}

#[test]
fn a_new_chunk_is_seen_whole_or_not_at_all() {
    explore(1, || {
        let (series, mut shard) = (Series::new(usize::MAX), Shard::default());
        series.open(&mut shard);
        let (_, seen) = series.read_during(|series| {
            series.call(&mut shard, 33);
            series.call(&mut shard, 41);
        });
        assert_one_of(&seen, &[&[], &[33], &[41], &[33, 41]]);
        assert_one_of(&series.read().1, &[&[33, 41]]);
    });
}

#[test]
fn a_bucket_that_spills_is_counted_once() {
    explore(2, || {
        let (series, mut shard) = (Series::new(usize::MAX), Shard::default());
        series.call(&mut shard, 33);
        let (_, seen) = series.read_during(|series| {
            series.call(&mut shard, 32);
            series.call(&mut shard, 33);
        });
        assert_one_of(&seen, &[&[33], &[33, 32], &[33, 32, 33]]);
        assert_one_of(&series.read().1, &[&[33, 32, 33]]);
    });
}

#[test]
fn a_short_count_that_spills_is_counted_once_and_leaves_its_neighbour_alone() {
    explore(2, || {
        let (series, mut shard) = (Series::new(usize::MAX), Shard::default());
        series.call(&mut shard, 1);
        shard.write(&series.0, series.1, |pen| pen.entry(1));
        let (_, seen) = series.read_during(|series| {
            series.call(&mut shard, 1);
            series.call(&mut shard, 3);
        });
        assert_one_of(&seen, &[&[1], &[1, 1], &[1, 1, 3]]);
        assert_one_of(&series.read().1, &[&[1, 1, 3]]);
        let snapshot = series.0.read(Reading::Look, &[], series.0.clock.moment());
        assert_one_of(&snapshot.names[0].entry, &[&[1]]);
    });
}

#[test]
fn a_completed_call_is_seen_with_its_extremes_and_every_start_before_it() {
    explore(3, || {
        let (series, mut shard) = (Series::new(usize::MAX), Shard::default());
        series.call(&mut shard, 33);
        let (started, seen) = series.read_during(|series| {
            // A snapshot raises `started` to `completed`. This call keeps that from hiding a miss.
            series.open(&mut shard);
            series.call(&mut shard, 35);
        });
        assert_one_of(&seen, &[&[33], &[33, 35]]);
        assert!(seen.count() == 1 || started == 3, "{started} started");
    });
}

#[test]
fn a_withdrawal_never_leaves_more_completed_than_started() {
    explore(3, || {
        let series = Series::new(usize::MAX);
        let [mut opener, mut renamer] = [Shard::default(), Shard::default()];
        series.call(&mut opener, 33);
        series.call(&mut renamer, 35);
        let (started, seen) = series.read_during(|series| {
            series.open(&mut opener);
            renamer.write(&series.0, series.1, |pen| pen.withdrawn());
        });
        assert!((seen.count()..=3).contains(&started), "{started} started");
    });
}

#[test]
fn threads_that_share_a_tally_lose_nothing() {
    explore(3, || {
        let series = Series::new(0);
        let writers = [33, 41].map(|ns| {
            let series = series.clone();
            spawn(move || {
                let mut shard = Shard::default();
                series.open(&mut shard);
                series.call(&mut shard, ns);
            })
        });
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        let (started, seen) = series.read();
        assert_one_of(&seen, &[&[33, 41]]);
        assert_eq!(started, 4);
    });
}
