//! One series of the shared store.

use super::budget::{Budget, Use};
use super::evidence::Evidence;
use super::sampler::Sampler;
use super::stats::SeriesStats;
use super::stretch::Stretch;
use super::{LabelKey, SeriesId};
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::snapshot::Place;
use crate::sync::{Mutex, lock, try_lock};

/// Histograms of up to this size keep their precision, since their series has reserved as much.
const SMALL_BYTES: usize = 1024;

/// A file and a line.
pub(super) type Site = (&'static str, u32);

/// A call path, or one label set of a call path.
#[derive(Debug)]
pub(super) struct StoredSeries {
    pub(super) sampler: Sampler,
    pub(super) key: SeriesKey,
    /// Whether OTLP export holds a copy of its histograms, and another once precision is lowered.
    exported: bool,
    /// Nobody holds this for longer than it takes to merge or to pack a few histograms.
    samples: Mutex<Intervals>,
}

#[derive(Debug, Clone)]
pub(super) struct SeriesKey {
    /// An index into the catalog's names.
    pub(super) name: usize,
    /// The series of its path, which is itself unless it has labels.
    pub(super) path: SeriesId,
    /// `ChildOf` holds the id of a series here.
    pub(super) place: Place,
    /// Each call site has a path of its own, which tells recursion from two functions of one name.
    pub(super) site: Option<Site>,
    /// The first path with the same names. A snapshot shows them as one, and they share label sets.
    pub(super) shown: SeriesId,
    /// How many names its path has.
    pub(super) depth: usize,
    /// `None` for an overflow series.
    pub(super) labels: Option<LabelKey>,
}

#[derive(Debug)]
struct Intervals {
    current: SeriesStats,
    earlier: Option<Box<SeriesStats>>,
    /// Calls that started less calls that completed, from before the current interval.
    unfinished: i64,
    coarsened: bool,
    histogram_bytes: usize,
    detail_bytes: usize,
    evidence_bytes: usize,
}

impl StoredSeries {
    pub(super) fn new(key: SeriesKey, geometry: Geometry, exported: bool) -> Self {
        let current = SeriesStats::new(geometry);
        let (earlier, unfinished, coarsened, histogram_bytes, detail_bytes) = Default::default();
        let samples = Intervals {
            current,
            earlier,
            unfinished,
            coarsened,
            histogram_bytes,
            detail_bytes,
            evidence_bytes: 0,
        };
        Self { sampler: Sampler::new(), key, exported, samples: Mutex::new(samples) }
    }

    /// Adds to the current interval.
    #[inline]
    pub(super) fn update(&self, budget: &Budget, change: impl FnOnce(&mut SeriesStats)) {
        let samples = &mut *lock(&self.samples);
        change(&mut samples.current);
        samples.current.for_each_histogram(|histogram| histogram.tidy(|_| false));
        self.recharge(samples, budget);
    }

    /// Runs `work` on the evidence of the current interval.
    pub(super) fn with_evidence<R>(
        &self,
        budget: &Budget,
        work: impl FnOnce(&mut Evidence) -> R,
    ) -> R {
        let samples = &mut *lock(&self.samples);
        let result = work(samples.current.evidence.get_or_insert_default());
        samples.recharge_evidence(budget);
        result
    }

    /// `work` must leave their sizes as they are.
    pub(super) fn for_each_evidence(&self, work: impl FnMut(&mut Evidence)) {
        let samples = &mut *lock(&self.samples);
        samples.both().filter_map(|stats| stats.evidence.as_deref_mut()).for_each(work);
    }

    /// Its samples, if it has any, and how many more calls have ever started than completed.
    pub(super) fn read(
        &self,
        stretch: Stretch,
        budget: &Budget,
        clock: &TickClock,
    ) -> (Option<SeriesStats>, i64) {
        let mut guard = lock(&self.samples);
        let samples = &mut *guard;
        let unfinished = samples.unfinished + samples.current.unfinished();
        let wants_current = stretch != Stretch::Earlier && samples.current.activity() > 0;
        if stretch == Stretch::Interval {
            let ended = wants_current.then(|| samples.current.take());
            if let Some(ended) = &ended {
                let empty = || Box::new(SeriesStats::new(ended.geometry()));
                samples.earlier.get_or_insert_with(empty).merge(ended, clock);
                samples.unfinished = unfinished;
                samples.recharge_evidence(budget);
                self.recharge(samples, budget);
                self.sampler.restart();
            }
            return (ended, unfinished);
        }
        let current = wants_current.then(|| samples.current.copy());
        let earlier = samples.earlier.as_mut().map(|earlier| earlier.copy());
        self.recharge(samples, budget);
        drop(guard);
        let both = earlier.into_iter().chain(current).reduce(|mut earlier, current| {
            earlier.merge(&current, clock);
            earlier
        });
        (both, unfinished)
    }

    /// Forgets its samples, and goes back to full precision.
    pub(super) fn reset(&self, geometry: Geometry, budget: &Budget) {
        let samples = &mut *lock(&self.samples);
        samples.unfinished += samples.current.unfinished();
        (samples.current, samples.earlier) = (SeriesStats::new(geometry), None);
        samples.coarsened = false;
        samples.recharge_evidence(budget);
        self.recharge(samples, budget);
        self.sampler.restart();
    }

    /// Drops its tail totals, or else its recent calls, if together they take over `fair_bytes`.
    pub(super) fn drop_detail(&self, fair_bytes: usize, budget: &Budget) -> bool {
        self.shrink(budget, |samples| {
            let too_large = samples.detail_bytes > fair_bytes;
            let has_tail = samples.both().any(|stats| !stats.tail.is_empty());
            for stats in samples.both().filter(|_| too_large) {
                stats.tail = Default::default();
                if !has_tail {
                    stats.recent = Default::default();
                }
            }
            too_large
        })
    }

    /// Drops one of its kept calls, if they take over `fair_bytes`.
    pub(super) fn thin_evidence(&self, fair_bytes: usize, budget: &Budget) -> bool {
        self.shrink(budget, |samples| {
            let all = samples.both().filter_map(|stats| stats.evidence.as_deref_mut());
            let thinned = all.max_by_key(|it| it.bytes).is_some_and(|it| it.thin(fair_bytes));
            samples.recharge_evidence(budget);
            thinned
        })
    }

    /// Lowers its precision to `geometry`, unless it is that low or too small to gain by it.
    pub(super) fn coarsen(&self, geometry: Geometry, budget: &Budget) -> bool {
        self.shrink(budget, |samples| {
            let large = samples.both().map(|stats| stats.histogram_bytes()).sum::<usize>();
            let gains = large > SMALL_BYTES && geometry < samples.current.geometry();
            for stats in samples.both().filter(|_| gains) {
                stats.for_each_histogram(|histogram| histogram.coarsen(geometry));
            }
            samples.coarsened |= gains;
            gains
        })
    }

    /// A series that is in use is passed over, since the program's threads do this.
    fn shrink(&self, budget: &Budget, how: impl FnOnce(&mut Intervals) -> bool) -> bool {
        let Some(mut samples) = try_lock(&self.samples) else { return false };
        how(&mut samples).then(|| self.recharge(&mut samples, budget)).is_some()
    }

    #[inline]
    fn recharge(&self, samples: &mut Intervals, budget: &Budget) {
        let bytes = |stats: &SeriesStats| (stats.histogram_bytes(), stats.detail_bytes());
        let (current, earlier) = (bytes(&samples.current), samples.earlier.as_deref().map(bytes));
        let boxed = earlier.map_or(0, |_| size_of::<SeriesStats>());
        let earlier = earlier.unwrap_or_default();
        let copies = if self.exported { 2 + usize::from(samples.coarsened) } else { 1 };
        let histograms = boxed + (current.0 + earlier.0) * copies;
        budget.recharge(Use::Series, &mut samples.histogram_bytes, histograms);
        budget.recharge(Use::Detail, &mut samples.detail_bytes, current.1 + earlier.1);
    }
}

impl Intervals {
    fn recharge_evidence(&mut self, budget: &Budget) {
        let bytes = self.both().map(|stats| stats.evidence_bytes()).sum();
        budget.recharge(Use::Evidence, &mut self.evidence_bytes, bytes);
    }

    fn both(&mut self) -> impl Iterator<Item = &mut SeriesStats> {
        std::iter::once(&mut self.current).chain(self.earlier.as_deref_mut())
    }
}
