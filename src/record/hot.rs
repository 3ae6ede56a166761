//! The series that one thread adds up by itself, because it has samples for them all the time.

use std::sync::Arc;

use hashbrown::HashMap;

use super::budget::Use;
use super::sample::Words;
use super::stats::{Drain, SeriesStats};
use super::tallies::Tally;
use super::work::WorkClass;
use super::{Call, Declared, Sample, SeriesId, Store};
use crate::histogram::Histogram;
use crate::snapshot::Totals;

/// No series becomes hot in the first so many drains.
const FIRST_DRAINS: u64 = if cfg!(tracing_latency_loom) { 0 } else { 4 };
/// When memory is short, a series stays hot only with this many samples since its last turn. A
/// series with an even share of its thread's samples has about eight times as many.
const MIN_ACTIVITY: u64 = 32;
/// The history takes samples every second, and a series must not cool off in every pause of a program.
const MAX_IDLE_TAKES: u8 = 10;
/// About what a hot series takes before it has counters.
const NEW_BYTES: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct HotSeries {
    by_id: Vec<Option<Box<Hot>>>,
    /// The series in `by_id`. They take turns to be judged.
    ids: Vec<SeriesId>,
    drains: u64,
    /// The series of some sample that went to the store in this drain.
    candidate: Option<SeriesId>,
    cold_samples: u64,
    charged: usize,
}

#[derive(Debug)]
struct Hot {
    stats: SeriesStats,
    /// Durations that belong in both `stats.busy` and `stats.entry`, and get there when it is taken.
    entered_once: Histogram,
    work: HashMap<(WorkClass, u16), Totals>,
    activity_at_last_turn: u64,
    idle_takes: u8,
    charged: usize,
}

impl HotSeries {
    /// Adds up samples of the thread with this name.
    #[inline(never)]
    pub(super) fn add(&mut self, mut words: Words<'_>, thread: &Arc<str>, store: &Store) {
        let drain = &Drain { thread, moment: Default::default() };
        while let Some(path) = words.next_path() {
            let left = words.0.len();
            self.add_usual(path, &mut words, drain, store);
            if words.0.len() == left {
                words = self.add_any(words, drain, store);
            }
        }
    }

    /// If a path is hot, takes the next samples while they are the usual ones of one of its calls, in
    /// their usual order.
    #[inline(always)]
    fn add_usual(
        &mut self,
        path: SeriesId,
        words: &mut Words<'_>,
        drain: &Drain<'_>,
        store: &Store,
    ) {
        let Some(Some(hot)) = self.by_id.get_mut(path as usize) else { return };
        let hot = &mut **hot;
        if words.started(path) {
            hot.stats.started += 1;
        }
        if let Some(entry) = words.entry(path) {
            if let Some(call) = (!entry.again).then(|| words.plain_span(path, entry.ns)).flatten() {
                hot.stats.self_ns += u128::from(entry.self_ns);
                hot.stats.add_to_path(call, drain, &store.clock);
                let untidy = hot.stats.succeeded.add(call.wall_ns) | hot.entered_once.add(entry.ns);
                return hot.tidy_if(untidy, store);
            }
            let untidy = hot.stats.add_entry(entry);
            hot.tidy_if(untidy, store);
        }
        if let Some((call, busy_ns)) = words.succeeded_span(path) {
            let series = store.series_in_use(path, call.series);
            hot.stats.add_to_path(Call { series, ..call }, drain, &store.clock);
            self.update(
                series,
                store,
                #[inline(always)]
                move |stats| stats.succeeded.add(call.wall_ns) | stats.busy.add(busy_ns),
            );
        } else if let Some(call) = words.plain_scope(path) {
            hot.stats.add_to_path(call, drain, &store.clock);
            let untidy = hot.stats.succeeded.add(call.wall_ns);
            hot.tidy_if(untidy, store);
        }
    }

    /// Adds up one sample, and gives those after it.
    #[inline(never)]
    fn add_any<'a>(&mut self, mut words: Words<'a>, drain: &Drain<'_>, store: &Store) -> Words<'a> {
        let Some((path, sample)) = words.any() else { return Words(&[]) };
        match sample {
            Sample::Started | Sample::Withdrawn => self.update(path, store, |stats| {
                stats.started += if sample == Sample::Started { 1 } else { -1 };
                false
            }),
            Sample::Entry(entry) => self.update(path, store, |stats| stats.add_entry(entry)),
            Sample::Call(mut call) => {
                call.series = store.series_in_use(path, call.series);
                self.update(call.series, store, |stats| stats.add_times(call));
                self.update(path, store, |stats| {
                    stats.add_to_path(call, drain, &store.clock);
                    false
                });
            }
            Sample::Work { wall_ns, work } => self.add_work(path, wall_ns, work, store),
            Sample::Measured { measure, series, ns } => {
                self.update(store.series_in_use(path, series), store, |stats| {
                    stats.histogram((measure, 0)).add(ns)
                });
            }
            Sample::Logged { site, tick } => self.update(path, store, |stats| {
                stats.tallies.add(Tally::Event(site), 1, tick);
                false
            }),
            Sample::Reused => self.update(path, store, |stats| {
                stats.reuses += 1;
                false
            }),
        }
        words
    }

    /// `change` returns whether a histogram needs tidying.
    #[inline(always)]
    fn update(
        &mut self,
        id: SeriesId,
        store: &Store,
        change: impl FnOnce(&mut SeriesStats) -> bool,
    ) {
        let Some(Some(hot)) = self.by_id.get_mut(id as usize) else {
            return self.update_in_store(id, store, change);
        };
        let untidy = change(&mut hot.stats);
        hot.tidy_if(untidy, store);
    }

    #[inline(never)]
    fn update_in_store(
        &mut self,
        id: SeriesId,
        store: &Store,
        change: impl FnOnce(&mut SeriesStats) -> bool,
    ) {
        self.nominate(id);
        store.update(id, |stats| _ = change(stats));
    }

    /// Picks a different one of the drain's first samples each time, so that the chance of a series
    /// to become hot follows how common it is. The period is a prime, to keep out of step with loops.
    fn nominate(&mut self, id: SeriesId) {
        if self.cold_samples <= self.drains % 61 {
            self.candidate = Some(id);
        }
        self.cold_samples += 1;
    }

    fn add_work(&mut self, path: SeriesId, wall_ns: u64, work: Declared, store: &Store) {
        let (class, (pace, call)) = (WorkClass::of(&work), work.over(wall_ns));
        let Some(Some(hot)) = self.by_id.get_mut(path as usize) else {
            return store.add_work(path, class, &[(pace, call)]);
        };
        let totals = hot.work.entry((class, pace)).or_default();
        totals.merge(&call);
        if totals.calls == 1 {
            hot.tidy(store);
        }
    }

    /// Ends a drain: one more series becomes hot, or if memory is short, an idle one cools off.
    pub(super) fn review(&mut self, store: &Store) {
        (self.drains, self.cold_samples) = (self.drains + 1, 0);
        let Some(id) = self.candidate.take().filter(|_| self.drains > FIRST_DRAINS) else { return };
        let places = (id as usize + 1).saturating_sub(self.by_id.len());
        if store.budget.allows(Use::HotSeries, NEW_BYTES + places * size_of::<usize>()) {
            let stats = SeriesStats::new(store.catalog.geometry);
            let entered_once = Histogram::new(stats.geometry());
            let (work, activity_at_last_turn, idle_takes, charged) = Default::default();
            let mut hot = Box::new(Hot {
                stats,
                entered_once,
                work,
                activity_at_last_turn,
                idle_takes,
                charged,
            });
            hot.tidy(store);
            self.by_id.resize_with(self.by_id.len() + places, || None);
            self.by_id[id as usize] = Some(hot);
            self.ids.push(id);
            self.recharge(store);
        } else if let Some(turn) = (self.drains as usize).checked_rem(self.ids.len())
            && let Some(hot) = &mut self.by_id[self.ids[turn] as usize]
        {
            let before = std::mem::replace(&mut hot.activity_at_last_turn, hot.stats.activity());
            if hot.activity_at_last_turn.abs_diff(before) < MIN_ACTIVITY {
                self.cool(turn, store);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    /// Gives one series back to the store. False if there is none.
    pub(super) fn cool_one(&mut self, store: &Store) -> bool {
        self.ids.len().checked_sub(1).map(|last| self.cool(last, store)).is_some()
    }

    fn cool(&mut self, at: usize, store: &Store) {
        let id = self.ids.swap_remove(at);
        if let Some(mut hot) = self.by_id[id as usize].take() {
            let stats = hot.take(id, store);
            store.update(id, |shared| shared.merge(&stats, &store.clock));
            store.budget.recharge(Use::HotSeries, &mut hot.charged, 0);
        }
        if self.ids.is_empty() {
            (self.by_id, self.ids) = Default::default();
            self.recharge(store);
        }
    }

    /// Hands over the samples of every series. Those that have long had none cool off.
    pub(super) fn take(&mut self, store: &Store, mut give: impl FnMut(SeriesId, SeriesStats)) {
        for at in (0..self.ids.len()).rev() {
            let id = self.ids[at];
            let Some(hot) = &mut self.by_id[id as usize] else { continue };
            let has_samples = hot.stats.activity() > 0 || !hot.work.is_empty();
            hot.idle_takes = if has_samples { 0 } else { hot.idle_takes + 1 };
            match hot.idle_takes {
                0 => give(id, hot.take(id, store)),
                MAX_IDLE_TAKES.. => self.cool(at, store),
                _ => {}
            }
        }
    }

    fn recharge(&mut self, store: &Store) {
        let bytes = self.by_id.capacity() * size_of::<usize>();
        store.budget.recharge(Use::HotSeries, &mut self.charged, bytes);
    }
}

impl Hot {
    #[inline(always)]
    fn tidy_if(&mut self, untidy: bool, store: &Store) {
        if untidy {
            self.tidy(store);
        }
    }

    #[cold]
    #[inline(never)]
    fn tidy(&mut self, store: &Store) {
        let afford = |bytes| store.budget.allows(Use::HotSeries, bytes);
        self.stats.for_each_histogram(|histogram| histogram.tidy(afford));
        self.entered_once.tidy(afford);
        let histograms = self.stats.histogram_bytes() + self.entered_once.heap_bytes();
        let bytes = NEW_BYTES + histograms + self.work.allocation_size();
        store.budget.recharge(Use::HotSeries, &mut self.charged, bytes);
    }

    /// Gives its statistics, and moves its work to the store.
    fn take(&mut self, path: SeriesId, store: &Store) -> SeriesStats {
        // In order, so that which size classes come too late for a cap does not depend on a hash.
        let mut work: Vec<_> = self.work.drain().collect();
        work.sort_unstable_by_key(|&(key, _)| key);
        for ((class, pace), totals) in work {
            store.add_work(path, class, &[(pace, totals)]);
        }
        let (mut stats, once) = (self.stats.take(), self.entered_once.copy());
        self.entered_once.clear();
        (self.stats.recent, self.stats.exemplars) =
            (stats.recent.emptied(), stats.exemplars.emptied());
        stats.busy.merge(&once);
        stats.entry.merge(&once);
        let stats = stats.copy();
        self.tidy(store);
        stats
    }
}
