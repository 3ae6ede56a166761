//! The recent events, arranged so that we can ask what went on during a given call.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::event::{EVERY_THREAD, Follower, HeldThread, LONG_NS};
use super::time_ranges::{TimeRanges, intersection, length};
use super::traffic::{Arrivals, Concurrency, STEP_NS};
use crate::clock::TickClock;
use crate::record::SeriesId;
use crate::record::thread_sample::{ThreadSample, ThreadSampleLog};
use crate::runtimes::{RuntimeId, Stalled};
use crate::snapshot::Split;

/// How many paths, and how many threads, the journal follows. The one with the oldest last event goes first.
const MAX_KEYS: usize = 128;
/// To count the calls that are open at once, so many times `max_len` calls of a name are kept.
const CALLS_PER_RANGE: usize = 8;
const MAX_HOLDERS: usize = 8;
/// By this much a span may seem to have begun before the worker that runs it woke up.
const SLACK_NS: u64 = 5_000_000;

#[derive(Debug)]
pub(in crate::record) struct Journal {
    pub(in crate::record) began: u64,
    /// How many time ranges are kept for each path or thread, and how many stalls.
    max_len: usize,
    /// When each path had a call open (`false`), and when one of its calls held a thread (`true`).
    pub(in crate::record) open: BTreeMap<(SeriesId, bool), TimeRanges>,
    starved: BTreeMap<u32, TimeRanges>,
    pub(in crate::record) throttled: TimeRanges,
    pub(in crate::record) paused: TimeRanges,
    /// The latest is last.
    stalls: VecDeque<KnownStall>,
    pub(in crate::record) followers: VecDeque<Follower>,
    pub(in crate::record) samples: ThreadSampleLog,
    arrivals: BTreeMap<SeriesId, Arrivals>,
    /// By the index of a name.
    concurrency: BTreeMap<usize, Concurrency>,
    scratch: Vec<u64>,
}

#[derive(Debug)]
pub(in crate::record) struct KnownStall {
    pub(in crate::record) stalled: Stalled,
    /// The paths that its workers were in, each with the ticks spent there and what those went into.
    pub(in crate::record) holders: Vec<(SeriesId, u64, Split)>,
}

fn entry<K: Ord + Copy>(all: &mut BTreeMap<K, TimeRanges>, key: K) -> &mut TimeRanges {
    if all.len() >= MAX_KEYS && !all.contains_key(&key) {
        let oldest = all.iter().min_by_key(|(_, it)| it.last_end());
        let (oldest, end) = oldest.map_or((key, 0), |(&key, it)| (key, it.last_end()));
        all.remove(&oldest);
        // The new key may have been dropped in the same way before, so its past is not known.
        all.entry(key).or_default().forgotten_until = end;
    }
    all.entry(key).or_default()
}

impl Journal {
    pub(super) fn new(max_memory: usize, now: u64) -> Self {
        let (open, starved, throttled, paused, stalls) = Default::default();
        let (followers, samples, arrivals, concurrency, scratch) = Default::default();
        let max_len = 1 << (max_memory >> 17).clamp(8, 512).ilog2();
        Self {
            began: now,
            max_len,
            open,
            starved,
            throttled,
            paused,
            stalls,
            followers,
            samples,
            arrivals,
            concurrency,
            scratch,
        }
    }

    pub(in crate::record) fn add_open(
        &mut self,
        key: (SeriesId, bool),
        during: Range<u64>,
        clock: &TickClock,
    ) {
        entry(&mut self.open, key).add(during, clock.ticks(LONG_NS / 2), self.max_len);
    }

    pub(super) fn add_follower(&mut self, follower: Follower) {
        self.followers.push_back(follower);
        if self.followers.len() >= self.max_len {
            self.followers.pop_front();
        }
    }

    pub(super) fn add_sample(&mut self, sample: ThreadSample) {
        self.samples.add(sample, 2 * self.max_len);
    }

    pub(super) fn add_arrivals(
        &mut self,
        path: SeriesId,
        tick: u64,
        calls: u32,
        clock: &TickClock,
    ) {
        if self.arrivals.len() >= MAX_KEYS && !self.arrivals.contains_key(&path) {
            let idlest = self.arrivals.iter().min_by_key(|(_, it)| it.last_step());
            idlest.map(|(&path, _)| path).and_then(|path| self.arrivals.remove(&path));
        }
        let step = clock.ns(tick.saturating_sub(self.began)) / STEP_NS;
        self.arrivals.entry(path).or_default().add(step, calls, self.max_len);
    }

    /// See [`Example::arrivals`](crate::snapshot::Example::arrivals).
    pub(in crate::record) fn arrivals(&self, path: SeriesId, tick: u64, clock: &TickClock) -> u32 {
        let step = clock.ns(tick.saturating_sub(self.began)) / STEP_NS;
        self.arrivals.get(&path).map_or(0, |it| it.up_to(step))
    }

    pub(super) fn add_to_concurrency(&mut self, (name, path): (usize, SeriesId), call: Range<u64>) {
        if self.concurrency.len() < MAX_KEYS || self.concurrency.contains_key(&name) {
            self.concurrency.entry(name).or_insert_with(|| Concurrency::new(path)).add(call);
        }
    }

    /// For when every inbox has been filed. A call that came after its time was counted would be missed.
    pub(super) fn count_long_lists(&mut self) {
        let max_len = CALLS_PER_RANGE * self.max_len;
        for of_name in self.concurrency.values_mut().filter(|it| it.is_due(max_len)) {
            of_name.count(max_len, &mut self.scratch);
        }
    }

    /// Gives each name that has new calls, with those counted. If there is no room for more names,
    /// the one that has been idle longest is forgotten first.
    pub(in crate::record) fn count_open_calls(&mut self) -> impl Iterator<Item = &mut Concurrency> {
        let Self { concurrency, scratch, max_len, .. } = self;
        let idlest = concurrency.iter().min_by_key(|(_, it)| it.last_end()).map(|(&name, _)| name);
        idlest.filter(|_| concurrency.len() >= MAX_KEYS).map(|name| concurrency.remove(&name));
        for of_name in concurrency.values_mut().filter(|it| it.has_news()) {
            of_name.count(CALLS_PER_RANGE * *max_len, scratch);
        }
        concurrency.values_mut().filter(|it| !it.time_by_open.is_empty())
    }

    pub(super) fn add_starved(&mut self, thread: u32, during: Range<u64>) {
        entry(&mut self.starved, thread).add(during, 0, self.max_len);
    }

    pub(super) fn add_throttled(&mut self, during: Range<u64>) {
        self.throttled.add(during, 0, self.max_len);
    }

    pub(super) fn add_paused(&mut self, during: Range<u64>) {
        self.paused.add(during, 0, self.max_len);
    }

    pub(super) fn add_stall(&mut self, stalled: Stalled) {
        let last = self.stalls.iter_mut().rfind(|it| it.stalled.runtime == stalled.runtime);
        match last.filter(|last| last.stalled.during.start == stalled.during.start) {
            Some(same) => same.stalled = stalled,
            None => self.stalls.push_back(KnownStall { stalled, holders: Vec::new() }),
        }
        if self.stalls.len() >= self.max_len {
            self.stalls.pop_front();
        }
    }

    pub(super) fn add_held(&mut self, held: HeldThread, clock: &TickClock) {
        let Some(runtime) = held.runtime else {
            return self.add_open((held.path, true), held.during, clock);
        };
        let stalls = self.stalls.iter_mut().rev().filter(|it| it.stalled.runtime == runtime);
        for stall in stalls.take_while(|it| it.stalled.during.end > held.during.start) {
            let ticks = length(&intersection(&stall.stalled.during, &held.during));
            // A thread in `block_in_place` still passes for a worker, but it has been busy for longer
            // than any real one.
            if ticks == 0 || held.busy_since + clock.ticks(SLACK_NS) < stall.stalled.busy_since {
                continue;
            }
            let part = ticks as f64 / length(&held.during) as f64;
            let split = held.split.map(|ns| (ns as f64 * part) as u64);
            let holders = &mut stall.holders;
            match holders.iter_mut().find(|(path, ..)| *path == held.path) {
                Some((_, all_ticks, all)) => {
                    *all_ticks += ticks;
                    all.merge(split);
                }
                None => holders.push((held.path, ticks, split)),
            }
            holders.sort_by_key(|&(_, ticks, _)| std::cmp::Reverse(ticks));
            holders.truncate(MAX_HOLDERS);
        }
    }

    /// When any of these threads was starved, in and around `window`.
    pub(in crate::record) fn starved(&self, threads: &[u32], window: &Range<u64>) -> TimeRanges {
        let mut union = TimeRanges::default();
        let each = threads.iter().chain(&[EVERY_THREAD]).filter_map(|it| self.starved.get(it));
        for range in each.flat_map(|ranges| ranges.touching(window)) {
            union.add(range.clone(), 0, usize::MAX);
        }
        union
    }

    /// The stalls in `window`, but for those in which the workers were ready and got no CPU.
    pub(in crate::record) fn stalls(
        &self,
        runtime: Option<RuntimeId>,
        threads: &[u32],
        window: &Range<u64>,
    ) -> impl Iterator<Item = &KnownStall> {
        self.stalls.iter().filter(move |KnownStall { stalled, holders }| {
            let during = &stalled.during;
            // A wait for a CPU outside any span is known only by its length, and is put just before
            // the thread's next step. That may be a little after the stall.
            let around = during.start..during.end + length(during) / 2;
            let starved = || 2 * self.starved(threads, &around).cover(&around) >= length(during);
            let slept = holders.iter().any(|(.., split)| split.blocked_ns > split.starved_ns);
            Some(stalled.runtime) == runtime
                && !intersection(during, window).is_empty()
                && (slept || !starved())
        })
    }

    pub(in crate::record) fn bytes(&self) -> usize {
        let ranges =
            self.open.values().chain(self.starved.values()).chain([&self.throttled, &self.paused]);
        let stalls = self.stalls.capacity() * 2 * size_of::<KnownStall>();
        let traffic = self.arrivals.values().map(Arrivals::bytes);
        let traffic: usize = traffic.chain(self.concurrency.values().map(Concurrency::bytes)).sum();
        let followers = self.followers.capacity() * size_of::<Follower>();
        stalls
            + traffic
            + followers
            + self.samples.bytes()
            + 8 * self.scratch.capacity()
            + ranges.map(TimeRanges::bytes).sum::<usize>()
    }
}
