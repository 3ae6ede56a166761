//! One series of the shared store.

use super::budget::{Budget, Use};
use super::calls::Recent;
use super::moved::Moved;
use super::reservoir::{Reservoir, Room};
use super::sampler::Sampler;
use super::stats::SeriesStats;
use super::stretch::Stretch;
use super::{LabelKey, SeriesId};
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::snapshot::{Cell, Place};
use crate::sync::{Mutex, lock, try_lock};

/// Histograms of up to this size keep their precision, since their series has reserved as much.
const SMALL_BYTES: usize = 1024;

/// A file and a line.
pub(crate) type Site = (&'static str, u32);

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
    /// Whether it was made for a span that only a temporary filter took, or below one.
    pub(super) is_temporary: bool,
}

#[derive(Debug)]
struct Intervals {
    /// Since the last cut.
    current: SeriesStats,
    /// The current interval up to that cut.
    interval: Option<Box<SeriesStats>>,
    earlier: Option<Box<SeriesStats>>,
    /// Calls that started less calls that completed, from before the last cut.
    unfinished: i64,
    coarsened: bool,
    /// Whether a snapshot of the totals has had any of its samples, so that metrics may have too.
    was_shown: bool,
    moved: Option<Box<Moved>>,
    histogram_bytes: usize,
    detail_bytes: usize,
    evidence_bytes: usize,
}

/// All that a retired label set had.
#[derive(Debug)]
pub(super) struct Samples {
    /// Oldest first, as in [`Intervals::all`].
    stats: [Option<SeriesStats>; 3],
    unfinished: i64,
    /// `None` unless metrics may have shown any of them.
    pub(super) shown: Option<Moved>,
}

impl Samples {
    pub(super) fn cell(&mut self) -> Cell {
        let cells = Vec::from_iter(self.stats.iter_mut().flatten().map(SeriesStats::cell));
        Cell::merged(&Vec::from_iter(&cells))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.stats.iter().all(Option::is_none)
    }
}

impl StoredSeries {
    pub(super) fn new(key: SeriesKey, geometry: Geometry, exported: bool) -> Self {
        let current = SeriesStats::new(geometry);
        let (earlier, unfinished, coarsened, histogram_bytes, detail_bytes) = Default::default();
        let samples = Intervals {
            current,
            interval: None,
            earlier,
            unfinished,
            coarsened,
            was_shown: false,
            moved: None,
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

    /// Runs `work` on the evidence since the last cut. With no room a call can only take another's
    /// place, so that is then all of the current interval's, and the history goes without.
    pub(super) fn with_evidence<R>(
        &self,
        budget: &Budget,
        room: Room,
        work: impl FnOnce(&mut Reservoir) -> R,
    ) -> R {
        let samples = &mut *lock(&self.samples);
        let interval = samples.interval.as_deref_mut().filter(|_| room == Room::None);
        let result = work(&mut interval.unwrap_or(&mut samples.current).exemplars);
        samples.recharge_evidence(budget);
        result
    }

    /// `work` must leave their sizes as they are.
    pub(super) fn for_each_evidence(&self, work: impl FnMut(&mut Reservoir)) {
        let samples = &mut *lock(&self.samples);
        samples.all().map(|stats| &mut stats.exemplars).for_each(work);
    }

    /// Gives the samples since the last cut, if there are any. They stay in the interval.
    pub(super) fn cut(&self, budget: &Budget, clock: &TickClock) -> Option<SeriesStats> {
        let samples = &mut *lock(&self.samples);
        let mut new = (samples.current.activity() > 0).then(|| samples.current.take())?;
        samples.current.exemplars = new.exemplars.take_undescribed();
        samples.unfinished += new.unfinished();
        let empty = || Box::new(SeriesStats::new(new.geometry()));
        // With no room, what has been kept is charged already and only moves.
        let has_plenty = budget.room_for_evidence() == Room::Plenty;
        let room = if has_plenty { Room::Plenty } else { Room::Little };
        samples.interval.get_or_insert_with(empty).merge_within(room, &new, clock);
        samples.recharge_evidence(budget);
        self.recharge(samples, budget);
        Some(new)
    }

    /// How many more calls have ever started than completed.
    pub(super) fn unfinished(&self) -> i64 {
        let samples = lock(&self.samples);
        samples.unfinished + samples.current.unfinished()
    }

    /// Its samples, if it has any, and [`Self::unfinished`]. An interval ends at the last cut.
    pub(super) fn read(
        &self,
        stretch: Stretch,
        budget: &Budget,
        clock: &TickClock,
    ) -> (Option<SeriesStats>, i64) {
        let mut guard = lock(&self.samples);
        let samples = &mut *guard;
        let unfinished = samples.unfinished + samples.current.unfinished();
        if stretch == Stretch::Interval {
            let ended = samples.interval.take().map(|mut ended| ended.copy());
            if let Some(ended) = &ended {
                let empty = || Box::new(SeriesStats::new(ended.geometry()));
                samples.earlier.get_or_insert_with(empty).merge(ended, clock);
                samples.recharge_evidence(budget);
                self.recharge(samples, budget);
                self.sampler.restart();
            }
            return (ended, unfinished);
        }
        let copies: Vec<_> = match stretch {
            Stretch::Earlier => samples.earlier.iter_mut().map(|it| it.copy()).collect(),
            _ => samples.all().filter(|it| it.activity() > 0).map(SeriesStats::copy).collect(),
        };
        self.recharge(samples, budget);
        drop(guard);
        let all = copies.into_iter().reduce(|mut earlier, later| {
            earlier.merge(&later, clock);
            earlier
        });
        (all, unfinished)
    }

    /// Notes that it is in a snapshot of the totals, and gives what metrics must allow for.
    pub(super) fn show(&self) -> Option<Moved> {
        let samples = &mut *lock(&self.samples);
        samples.was_shown = true;
        samples.moved.as_deref().cloned()
    }

    pub(super) fn add_moved(&self, more: &Moved, budget: &Budget) {
        let samples = &mut *lock(&self.samples);
        samples.was_shown = true;
        samples.moved.get_or_insert_default().merge(more);
        self.recharge(samples, budget);
    }

    /// Its latest calls that ended after this tick.
    pub(super) fn recent_since(&self, tick: u64, clock: &TickClock) -> Recent {
        let (samples, mut recent) = (&mut *lock(&self.samples), Recent::default());
        let calls = samples.all().flat_map(|stats| stats.recent.iter());
        calls.filter(|&(end, _)| end > tick).for_each(|(end, ns)| recent.add(end, ns, clock));
        recent
    }

    /// Forgets its samples, and goes back to full precision.
    pub(super) fn reset(&self, geometry: Geometry, budget: &Budget) {
        let samples = &mut *lock(&self.samples);
        samples.unfinished += samples.current.unfinished();
        samples.current = SeriesStats::new(geometry);
        (samples.interval, samples.earlier) = (None, None);
        (samples.coarsened, samples.was_shown, samples.moved) = (false, false, None);
        samples.recharge_evidence(budget);
        self.recharge(samples, budget);
        self.sampler.restart();
    }

    pub(super) fn take_all(&self, budget: &Budget) -> Samples {
        let samples = &mut *lock(&self.samples);
        let empty = SeriesStats::new(samples.current.geometry());
        let current = Box::new(std::mem::replace(&mut samples.current, empty));
        let stats = [samples.earlier.take(), samples.interval.take(), Some(current)];
        let stats = stats.map(|it| it.filter(|it| it.activity() > 0).map(|mut it| it.copy()));
        let moved = samples.moved.take().map_or_else(Moved::default, |it| *it);
        let shown = std::mem::take(&mut samples.was_shown).then_some(moved);
        self.recharge(samples, budget);
        Samples { stats, unfinished: std::mem::take(&mut samples.unfinished), shown }
    }

    /// Adds each of another series' samples to the same stretch of time here.
    pub(super) fn absorb(&self, other: Samples, budget: &Budget, clock: &TickClock) {
        let (samples, [earlier, interval, current]) = (&mut *lock(&self.samples), other.stats);
        samples.unfinished += other.unfinished;
        let geometry = samples.current.geometry();
        for (own, more) in [(&mut samples.earlier, earlier), (&mut samples.interval, interval)] {
            let empty = || Box::new(SeriesStats::new(geometry));
            more.inspect(|more| own.get_or_insert_with(empty).merge(more, clock));
        }
        current.inspect(|more| samples.current.merge(more, clock));
        self.recharge(samples, budget);
    }

    pub(super) fn relabel_slowest(&self, heir: impl Fn(SeriesId) -> Option<SeriesId>) {
        lock(&self.samples).all().for_each(|stats| stats.exemplars.relabel(&heir));
    }

    pub(super) fn keep_only_values(&self, fields: &[String], budget: &Budget) {
        let samples = &mut *lock(&self.samples);
        let all = samples.all().map(|stats| &mut stats.exemplars);
        all.for_each(|evidence| evidence.keep_only_values(fields));
        samples.recharge_evidence(budget);
    }

    /// Drops its tail totals, or else its recent calls, if together they take over `fair_bytes`.
    pub(super) fn drop_detail(&self, fair_bytes: usize, budget: &Budget) -> bool {
        self.shrink(budget, |samples| {
            let too_large = samples.detail_bytes > fair_bytes;
            let has_tail = samples.all().any(|stats| !stats.tail.is_empty());
            for stats in samples.all().filter(|_| too_large) {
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
            let all = samples.all().map(|stats| &mut stats.exemplars);
            let thinned =
                all.max_by_key(|it| it.evidence_bytes()).is_some_and(|it| it.thin(fair_bytes));
            samples.recharge_evidence(budget);
            thinned
        })
    }

    /// Lowers its precision to `geometry`, unless it is that low or too small to gain by it.
    pub(super) fn coarsen(&self, geometry: Geometry, budget: &Budget) -> bool {
        self.shrink(budget, |samples| {
            let large = samples.all().map(|stats| stats.histogram_bytes()).sum::<usize>();
            let gains = large > SMALL_BYTES && geometry < samples.current.geometry();
            for stats in samples.all().filter(|_| gains) {
                stats.for_each_histogram(|histogram| histogram.coarsen(geometry));
            }
            samples.moved.iter_mut().filter(|_| gains).for_each(|it| it.coarsen(geometry));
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
        let (mut histograms, mut detail, mut boxed) = (0, 0, 0);
        for stats in samples.all() {
            (histograms, detail) =
                (histograms + stats.histogram_bytes(), detail + stats.detail_bytes());
            boxed += size_of::<SeriesStats>();
        }
        histograms += samples.moved.as_deref().map_or(0, Moved::bytes);
        let copies = if self.exported { 2 + usize::from(samples.coarsened) } else { 1 };
        let histograms = boxed - size_of::<SeriesStats>() + histograms * copies;
        budget.recharge(Use::Series, &mut samples.histogram_bytes, histograms);
        budget.recharge(Use::Detail, &mut samples.detail_bytes, detail);
    }
}

impl Intervals {
    fn recharge_evidence(&mut self, budget: &Budget) {
        let bytes = self.all().map(|stats| stats.exemplars.evidence_bytes()).sum();
        budget.recharge(Use::Evidence, &mut self.evidence_bytes, bytes);
    }

    /// Oldest first.
    #[inline]
    fn all(&mut self) -> impl Iterator<Item = &mut SeriesStats> {
        [self.earlier.as_deref_mut(), self.interval.as_deref_mut(), Some(&mut self.current)]
            .into_iter()
            .flatten()
    }
}
