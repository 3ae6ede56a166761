//! One series of the shared store.

use super::budget::{Budget, Use};
use super::moved::Moved;
use super::periods::{Period, Periods};
use super::recent::Recent;
use super::reservoir::{Reservoir, Room};
use super::sampler::Sampler;
use super::stats::SeriesStats;
use super::{LabelKey, SeriesId};
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::snapshot::Place;
use crate::sync::{Mutex, lock, try_lock};

/// A file and a line.
pub(crate) type Site = (&'static str, u32);

/// A call path, or one label set of a call path.
#[derive(Debug)]
pub(super) struct StoredSeries {
    pub(super) sampler: Sampler,
    pub(super) key: SeriesKey,
    /// Whether OTLP export holds a copy of its histograms, which the budget must count. Once precision
    /// is lowered, export holds two.
    exported: bool,
    /// Nobody holds this for longer than it takes to merge or to pack a few histograms.
    samples: Mutex<(Periods, Charged)>,
}

#[derive(Debug, Clone)]
pub(super) struct SeriesKey {
    /// An index into the catalog's names.
    pub(super) name: usize,
    /// The series of its path. For a series with no labels, that is its own number.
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
    /// Whether it was made for a span that only a temporary filter took, or below one.
    pub(super) is_temporary: bool,
}

/// The bytes that the budget has been told of.
#[derive(Debug, Default)]
struct Charged {
    histograms: usize,
    detail: usize,
    evidence: usize,
}

impl StoredSeries {
    pub(super) fn new(key: SeriesKey, geometry: Geometry, exported: bool) -> Self {
        let samples = Mutex::new((Periods::new(geometry, 0), Charged::default()));
        Self { sampler: Sampler::new(), key, exported, samples }
    }

    /// Changes its samples, and tells the budget what they take then.
    #[inline]
    pub(super) fn change<R>(&self, budget: &Budget, change: impl FnOnce(&mut Periods) -> R) -> R {
        let (samples, charged) = &mut *lock(&self.samples);
        let result = change(samples);
        self.recharge(samples, charged, budget);
        result
    }

    /// The same, but a series that is in use is passed over, since the program's threads do this.
    /// `shrink` gives whether it changed anything.
    pub(super) fn try_shrink(
        &self,
        budget: &Budget,
        shrink: impl FnOnce(&mut Periods) -> bool,
    ) -> bool {
        let Some(mut guard) = try_lock(&self.samples) else { return false };
        let (samples, charged) = &mut *guard;
        shrink(samples).then(|| self.recharge(samples, charged, budget)).is_some()
    }

    #[inline]
    fn recharge(&self, samples: &mut Periods, charged: &mut Charged, budget: &Budget) {
        let mut histograms = samples.moved.as_deref().map_or(0, Moved::bytes);
        let (mut detail, mut evidence, mut parts) = (0, 0, 0);
        for stats in samples.parts() {
            histograms += stats.histogram_bytes();
            detail += stats.detail_bytes();
            evidence += stats.exemplars.evidence_bytes();
            parts += 1;
        }
        let copies = if self.exported { 2 + usize::from(samples.is_coarsened) } else { 1 };
        let boxes = (parts - 1) * size_of::<SeriesStats>();
        budget.recharge(Use::Series, &mut charged.histograms, boxes + histograms * copies);
        budget.recharge(Use::Detail, &mut charged.detail, detail);
        budget.recharge(Use::Evidence, &mut charged.evidence, evidence);
    }

    /// Runs `work` on the calls that were kept since the last cut. With no room, a new call can only
    /// replace another, so it gets those of the whole interval, and the history does not see the call.
    pub(super) fn with_evidence<R>(
        &self,
        budget: &Budget,
        room: Room,
        work: impl FnOnce(&mut Reservoir) -> R,
    ) -> R {
        self.change(budget, |periods| {
            let interval = periods.interval.as_deref_mut().filter(|_| room == Room::None);
            work(&mut interval.unwrap_or(&mut periods.current).exemplars)
        })
    }

    /// Runs `work` on the kept calls of each period.
    pub(super) fn for_each_evidence(&self, budget: &Budget, work: impl FnMut(&mut Reservoir)) {
        self.change(budget, |samples| samples.reservoirs().for_each(work));
    }

    /// See [`Periods::cut`].
    pub(super) fn cut(&self, budget: &Budget, clock: &TickClock) -> Option<SeriesStats> {
        // Even with no room the calls are kept, since they are charged already and only move.
        let has_plenty = budget.room_for_evidence() == Room::Plenty;
        let room = if has_plenty { Room::Plenty } else { Room::Little };
        self.change(budget, |samples| samples.cut(room, clock))
    }

    /// How many more calls have ever started than completed.
    pub(super) fn unfinished(&self) -> i64 {
        lock(&self.samples).0.unfinished()
    }

    /// Its samples of a period, if it has any, and [`Self::unfinished`] at the same moment.
    pub(super) fn read(
        &self,
        period: Period,
        budget: &Budget,
        clock: &TickClock,
    ) -> (Option<SeriesStats>, i64) {
        let (parts, unfinished) =
            self.change(budget, |samples| (samples.read(period, clock), samples.unfinished()));
        if period == Period::Interval && !parts.is_empty() {
            self.sampler.restart();
        }
        (SeriesStats::sum(parts, clock), unfinished)
    }

    /// Notes that it is in a snapshot of the totals. Gives the samples that have moved to or from it.
    pub(super) fn show(&self) -> Option<Moved> {
        let (samples, _) = &mut *lock(&self.samples);
        samples.was_shown = true;
        samples.moved.as_deref().cloned()
    }

    /// Its latest calls that ended after this tick.
    pub(super) fn recent_since(&self, tick: u64, clock: &TickClock) -> Recent {
        let ((samples, _), mut recent) = (&mut *lock(&self.samples), Recent::default());
        let calls = samples.parts().flat_map(|stats| stats.recent.iter());
        calls.filter(|&(end, _)| end > tick).for_each(|(end, ns)| recent.add(end, ns, clock));
        recent
    }

    /// Forgets its samples, and goes back to full precision.
    pub(super) fn reset(&self, geometry: Geometry, budget: &Budget) {
        self.change(budget, |samples| *samples = Periods::new(geometry, samples.unfinished()));
        self.sampler.restart();
    }
}
