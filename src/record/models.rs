//! loom models of a snapshot that is taken while threads record.
//!
//! A buffer is full after three calls, and a series can become hot at a thread's first drain.

use std::sync::Arc;

use super::{
    Call, Inside, NameKey, OpenCalls, Reader, Sample, SeriesId, Store, ThreadSamples, Threads,
    Under,
};
use crate::config::Settings;
use crate::sync::{explore, spawn};
use crate::{ManualClock, Snapshot};

/// A store with one name in it.
struct Recording {
    store: Store,
    threads: Threads,
    path: SeriesId,
}

impl Recording {
    fn new(max_memory: usize) -> Arc<Self> {
        let clock = ManualClock::new().into();
        let store = Store::new(&Settings { clock, max_memory, ..Settings::default() });
        let key = NameKey { name: "call", ..NameKey::default() };
        let path = store.path(Under::DETACHED, key).series;
        Arc::new(Self { store, threads: Threads::default(), path })
    }

    fn thread(&self) -> Arc<ThreadSamples> {
        self.threads.add("thread".into())
    }

    /// Each call takes a different power of two, so a sum says which of them were counted.
    fn calls(&self, thread: &ThreadSamples, powers: std::ops::Range<u32>) {
        let (path, series, inside) = (self.path, self.path, Inside::SelfNs(0));
        for wall_ns in powers.map(|power| 1 << power) {
            let call = Sample::Call(Call {
                series,
                end: 1,
                wall_ns,
                inside,
                outcome: super::Outcome::Succeeded,
            });
            for sample in [Sample::Started, call] {
                if thread.buffer.push(path, sample) {
                    thread.drain(&self.store);
                }
            }
        }
    }

    fn read(&self, how: fn(&mut Reader, &Store) -> Snapshot) -> Seen {
        let mut reader = Reader::new(self.store.clock.moment());
        reader.gather(&self.store, &self.threads);
        let Some(seen) = how(&mut reader, &self.store).get("call") else { return Seen(0, 0) };
        let sum = seen.wall().sum_ns();
        assert_eq!(seen.completed(), u64::from(sum.count_ones()), "a call was counted twice");
        Seen(seen.started(), sum)
    }

    fn total(&self) -> Seen {
        self.read(|reader, store| reader.total(store, &OpenCalls::new))
    }

    fn interval(&self) -> Seen {
        self.read(|reader, store| reader.end_interval(store, &OpenCalls::new))
    }
}

/// How many calls started, and the sum of those that completed.
#[derive(Debug, PartialEq)]
struct Seen(u64, u128);

/// What another thread reads while this one runs `write`.
fn read_during(
    recording: &Arc<Recording>,
    read: fn(&Recording) -> Seen,
    write: impl FnOnce(),
) -> Seen {
    let theirs = recording.clone();
    let reader = spawn(move || read(&theirs));
    write();
    reader.join().unwrap()
}

#[test]
fn a_snapshot_has_every_earlier_call_and_no_part_of_a_later_one() {
    for max_memory in [usize::MAX / 2, 1 << 13] {
        explore(2, move || {
            let recording = Recording::new(max_memory);
            let thread = recording.thread();
            recording.calls(&thread, 0..4);
            let Seen(started, sum) =
                read_during(&recording, Recording::total, || recording.calls(&thread, 4..7));
            assert!(sum % 16 == 15 && started >= u64::from(sum.count_ones()), "{started}, {sum:b}");
            assert_eq!(recording.total(), Seen(7, 127));
        });
    }
}

#[test]
fn each_call_and_its_start_are_in_exactly_one_interval() {
    explore(2, || {
        let recording = Recording::new(usize::MAX / 2);
        let thread = recording.thread();
        recording.calls(&thread, 0..4);
        let first = read_during(&recording, Recording::interval, || recording.calls(&thread, 4..7));
        let second = recording.interval();
        assert_eq!((first.0 + second.0, first.1 & second.1, first.1 | second.1), (7, 0, 127));
    });
}

#[test]
fn a_thread_that_ends_during_a_snapshot_is_counted_whole() {
    explore(3, || {
        let recording = Recording::new(usize::MAX / 2);
        let (thread, earlier) = (recording.thread(), recording.thread());
        // The earlier one leaves no room for more hot series, so these go to the store.
        recording.calls(&earlier, 7..11);
        recording.threads.remove(&earlier, &recording.store);
        recording.calls(&thread, 0..7);
        let end = || recording.threads.remove(&thread, &recording.store);
        assert_eq!(read_during(&recording, Recording::total, end), Seen(11, 2047));
    });
}

#[test]
fn hot_series_that_pass_to_a_new_thread_during_a_snapshot_are_counted_once() {
    explore(2, || {
        let recording = Recording::new(usize::MAX / 2);
        let thread = recording.thread();
        recording.calls(&thread, 0..7);
        let hand_over = || {
            recording.threads.remove(&thread, &recording.store);
            recording.calls(&recording.thread(), 7..10);
        };
        let Seen(_, during) = read_during(&recording, Recording::total, hand_over);
        assert_eq!((during & 127, recording.total()), (127, Seen(10, 1023)));
    });
}

#[test]
fn a_series_that_another_thread_cools_during_a_snapshot_is_counted_whole() {
    explore(3, || {
        let recording = Recording::new(usize::MAX / 2);
        let thread = recording.thread();
        recording.calls(&thread, 0..7);
        let cool = || _ = recording.threads.cool_one(0, &recording.store);
        assert_eq!(read_during(&recording, Recording::total, cool), Seen(7, 127));
    });
}

#[test]
fn threads_that_share_a_series_lose_nothing() {
    explore(2, || {
        let recording = Recording::new(0);
        let writers = [0..4, 4..8].map(|powers| {
            let recording = recording.clone();
            spawn(move || recording.calls(&recording.thread(), powers))
        });
        writers.into_iter().for_each(|writer| writer.join().unwrap());
        assert_eq!(recording.total(), Seen(8, 255));
    });
}
