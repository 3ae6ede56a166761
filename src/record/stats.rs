//! What the samples of one series add up to. A thread's hot series and the store use the same type.

use std::cell::OnceCell;
use std::sync::Arc;

use hashbrown::HashMap;

use super::exemplar::{Completion, ExemplarKey};
use super::recent::Recent;
use super::reservoir::{Reservoir, Room};
use super::tallies::Tallies;
use super::work::{WorkTotals, add_work};
use super::{Call, Entry, Inside, Outcome, SeriesId};
use crate::Distribution;
use crate::clock::{Moment, TickClock};
use crate::histogram::{Geometry, Histogram};
use crate::snapshot::{Cell, Measure, Part};

/// Names a histogram of a series: its measure, and the device, which is 0 for a time on the host.
pub(super) type HistogramKey = (Measure, u32);

/// The measures that nearly every call has. Each has a field of its own, so adding to it is quick.
const COMMON: [HistogramKey; 3] =
    [(Measure::Succeeded, 0), (Measure::Busy, 0), (Measure::Entry, 0)];

/// What the samples of one drain have in common.
pub(super) struct Drain<'a> {
    pub(super) thread: &'a Arc<str>,
    /// The time of the drain. It is read only when a slow call needs its time of day.
    pub(super) moment: OnceCell<Moment>,
}

/// The series of a label set has only histograms. All else is kept in the series of its path.
#[derive(Debug, Clone)]
pub(super) struct SeriesStats {
    pub(super) succeeded: Histogram,
    pub(super) busy: Histogram,
    pub(super) entry: Histogram,
    /// The histograms of all other measures, which most series do not have.
    rare: Vec<(HistogramKey, Histogram)>,
    /// Calls that started, less those that were withdrawn. It can be negative, since a call that is
    /// withdrawn now may have started in an earlier interval.
    pub(super) started: i64,
    pub(super) self_ns: u128,
    pub(super) reentries: u64,
    pub(super) reuses: u64,
    pub(super) tallies: Tallies,
    pub(super) recent: Recent,
    pub(super) exemplars: Reservoir,
    /// Where the time of this path's calls went: by the band of the call, and by the path of the
    /// call or the descendant that had it.
    pub(super) tail: HashMap<(u32, SeriesId), Part>,
    /// See [`StoredName::work_path`](super::catalog::StoredName::work_path).
    pub(super) work: WorkTotals,
}

impl SeriesStats {
    pub(super) fn new(geometry: Geometry) -> Self {
        let [succeeded, busy, entry] = [(); 3].map(|()| Histogram::new(geometry));
        let (rare, started, self_ns, reentries, reuses, recent, exemplars, tail) =
            Default::default();
        Self {
            succeeded,
            busy,
            entry,
            rare,
            started,
            self_ns,
            reentries,
            reuses,
            recent,
            exemplars,
            tail,
            tallies: Tallies::default(),
            work: WorkTotals::new(),
        }
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.succeeded.geometry()
    }

    /// Gives whether a histogram needs tidying.
    #[inline(always)]
    pub(super) fn add_entry(&mut self, entry: Entry) -> bool {
        self.self_ns += u128::from(entry.self_ns);
        self.reentries += u64::from(entry.again);
        self.entry.add(entry.ns)
    }

    /// The part of a call that is kept by label set. Gives whether a histogram needs tidying.
    #[inline(always)]
    pub(super) fn add_times(&mut self, call: Call) -> bool {
        let wall = match call.outcome {
            Outcome::Succeeded => &mut self.succeeded,
            Outcome::Failed => self.histogram((Measure::Failed, 0)),
            Outcome::Cancelled => self.histogram((Measure::Cancelled, 0)),
        };
        wall.add(call.wall_ns) | matches!(call.inside, Inside::BusyNs(ns) if self.busy.add(ns))
    }

    /// The part of a call that is kept by path, whatever its labels.
    #[inline(always)]
    pub(super) fn add_to_path(&mut self, call: Call, drain: &Drain<'_>, clock: &TickClock) {
        let Call { series, end, wall_ns, inside, outcome } = call;
        if let Inside::SelfNs(ns) = inside {
            self.self_ns += u128::from(ns);
        }
        self.recent.add(end, wall_ns, clock);
        if self.exemplars.wants(wall_ns) {
            self.add_slow_call((series, end, wall_ns, outcome), drain, clock);
        }
    }

    #[cold]
    #[inline(never)]
    fn add_slow_call(
        &mut self,
        (series, end, wall_ns, outcome): (SeriesId, u64, u64, Outcome),
        drain: &Drain<'_>,
        clock: &TickClock,
    ) {
        let end_unix_us = clock.unix_us(end, *drain.moment.get_or_init(|| clock.moment()));
        let completion = Completion { end_unix_us, thread: drain.thread.clone(), series, outcome };
        self.exemplars.add_completion(
            ExemplarKey::slowest(wall_ns, end),
            &completion,
            Room::Plenty,
        );
    }

    /// Makes the histogram if the series does not have it yet.
    #[cold]
    #[inline(never)]
    pub(super) fn histogram(&mut self, key: HistogramKey) -> &mut Histogram {
        debug_assert_ne!(key.0, Measure::Wall, "wall time is recorded by outcome");
        match key.0 {
            Measure::Succeeded => &mut self.succeeded,
            Measure::Busy => &mut self.busy,
            Measure::Entry => &mut self.entry,
            _ => {
                let at =
                    self.rare.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
                        self.rare.reserve_exact(1);
                        self.rare.push((key, Histogram::new(self.geometry())));
                        self.rare.len() - 1
                    });
                &mut self.rare[at].1
            }
        }
    }

    fn histograms(&self) -> impl Iterator<Item = (HistogramKey, &Histogram)> {
        let common = COMMON.into_iter().zip([&self.succeeded, &self.busy, &self.entry]);
        common.chain(self.rare.iter().map(|(key, histogram)| (*key, histogram)))
    }

    /// The histograms that have samples.
    pub(super) fn measured(&mut self) -> impl Iterator<Item = (HistogramKey, &mut Histogram)> {
        let common = COMMON.into_iter().zip([&mut self.succeeded, &mut self.busy, &mut self.entry]);
        let rare = self.rare.iter_mut().map(|(key, histogram)| (*key, histogram));
        common.chain(rare).filter(|(_, histogram)| histogram.count() > 0)
    }

    #[inline]
    pub(super) fn for_each_histogram(&mut self, mut visit: impl FnMut(&mut Histogram)) {
        visit(&mut self.succeeded);
        visit(&mut self.busy);
        visit(&mut self.entry);
        self.rare.iter_mut().for_each(|(_, histogram)| visit(histogram));
    }

    /// Calls that started here, less calls that completed here.
    pub(super) fn unfinished(&self) -> i64 {
        let outcomes = self.histograms().filter(|(key, _)| Measure::OUTCOMES.contains(&key.0));
        self.started - outcomes.map(|(_, calls)| calls.count()).sum::<u64>() as i64
    }

    /// The wall time of its calls, however they ended.
    pub(super) fn wall(&mut self) -> Distribution {
        let outcomes = self.measured().filter(|(key, _)| Measure::OUTCOMES.contains(&key.0));
        Distribution::merged(&Vec::from_iter(outcomes.map(|(_, calls)| calls.read())))
    }

    /// What a snapshot keeps by label set, without the labels.
    pub(super) fn cell(&mut self) -> Cell {
        let mut cell = Cell::default();
        for ((measure, device), histogram) in self.measured() {
            if let Some(place) = cell.place_of(measure, device) {
                *place = histogram.read();
            }
        }
        cell
    }

    /// About how many samples it has had. 0 only if it is empty.
    pub(super) fn activity(&self) -> u64 {
        // A span's busy time comes in the same sample as its wall time.
        let samples = self.histograms().filter(|(key, _)| key.0 != Measure::Busy);
        let samples: u64 = samples.map(|(_, histogram)| histogram.count()).sum();
        let others =
            self.exemplars.iter().len() + self.tail.len() + self.work.len() + self.tallies.len();
        samples + self.started.unsigned_abs() + self.reuses + others as u64
    }

    /// A copy to read or to merge, which shares the memory of its histograms with this one.
    pub(super) fn copy(&mut self) -> Self {
        Self {
            succeeded: self.succeeded.copy(),
            busy: self.busy.copy(),
            entry: self.entry.copy(),
            rare: self.rare.iter_mut().map(|(key, each)| (*key, each.copy())).collect(),
            recent: self.recent.clone(),
            exemplars: self.exemplars.clone(),
            tail: self.tail.clone(),
            tallies: self.tallies.clone(),
            work: self.work.clone(),
            ..*self
        }
    }

    /// Gives a copy and empties this. The histograms keep their counters, for the samples to come.
    pub(super) fn take(&mut self) -> Self {
        let copy = self.copy();
        self.for_each_histogram(Histogram::clear);
        (self.started, self.self_ns, self.reentries, self.reuses) = Default::default();
        (self.recent, self.exemplars, self.tail, self.work, self.tallies) = Default::default();
        copy
    }

    pub(super) fn merge(&mut self, copy: &Self, clock: &TickClock) {
        self.merge_within(Room::Plenty, copy, clock);
    }

    pub(super) fn merge_within(&mut self, room: Room, copy: &Self, clock: &TickClock) {
        copy.histograms().for_each(|(key, histogram)| self.histogram(key).merge(histogram));
        self.started += copy.started;
        self.self_ns += copy.self_ns;
        self.reentries += copy.reentries;
        self.reuses += copy.reuses;
        self.tallies.merge(&copy.tallies);
        self.recent.merge(&copy.recent, clock);
        self.exemplars.merge(&copy.exemplars, room);
        copy.tail.iter().for_each(|(key, part)| self.tail.entry(*key).or_default().merge(part));
        add_work(&mut self.work, &copy.work);
    }

    /// What some [copies](Self::copy) add up to. `None` if there are none.
    pub(super) fn sum(copies: impl IntoIterator<Item = Self>, clock: &TickClock) -> Option<Self> {
        copies.into_iter().reduce(|mut sum, more| {
            sum.merge(&more, clock);
            sum
        })
    }

    #[inline]
    pub(super) fn histogram_bytes(&self) -> usize {
        let rare = self.rare.iter().map(|each| size_of_val(each) + each.1.heap_bytes());
        let usual = self.succeeded.heap_bytes() + self.busy.heap_bytes() + self.entry.heap_bytes();
        usual + rare.sum::<usize>() + self.exemplars.completion_bytes()
    }

    /// The bytes of what can be dropped when memory is short.
    #[inline]
    pub(super) fn detail_bytes(&self) -> usize {
        self.recent.heap_bytes() + self.tail.allocation_size() + self.tallies.heap_bytes()
    }
}
