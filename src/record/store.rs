//! What all the threads of a recorder share.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::Metadata;

use super::boundary::{Boundary, TimeOff};
use super::budget::Budget;
use super::catalog::Catalog;
use super::devices::Devices;
use super::labels::LabelNames;
use super::losses::LossCounts;
use super::periods::Periods;
use super::series::Site;
use super::slow_log::SlowLog;
use super::stats::SeriesStats;
use super::surroundings::{Event, Surroundings};
use super::tallies::Tally;
use super::thread_names::ThreadNames;
use super::work::{BackendId, Backends, StoredWork, WorkCaps, WorkClass, WorkTotals};
use super::{LONG_NS, LabelKey, NameKey, Placement, RawTimeline, SeriesId, TimelineCall, Under};
use crate::Loss;
use crate::clock::TickClock;
use crate::config::Settings;
use crate::histogram::Geometry;
use crate::snapshot::{BRIEF_NS, LONG_LIVED_NS, Labels, MANY_CHILDREN, Part, SpanName, Totals};
use crate::sync::lock_std;

/// The time of a call that is nested deeper than this is split only among its own children. Such
/// a call's tail is seldom shown, and the totals would grow with the square of the depth.
const DEEPEST_FULL_TAIL: usize = 4;

/// All that a recorder has measured, apart from what its threads still hold.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) clock: TickClock,
    pub(crate) label_names: Box<LabelNames>,
    pub(super) catalog: Catalog,
    pub(super) backends: Backends,
    /// These are written while threads record, so they are kept off the cache lines above.
    pub(crate) budget: Box<Budget>,
    pub(super) losses: Box<LossCounts>,
    work_caps: WorkCaps,
    pub(super) surroundings: Box<Surroundings>,
    pub(crate) thread_names: Box<ThreadNames>,
    /// Whether `FIELDS` is set. Relaxed: it orders nothing else.
    keeps_values: AtomicBool,
    /// The fields whose values kept calls may show: those of `FIELDS` now, or once a change is undone.
    pub(super) fields: Box<Mutex<Vec<String>>>,
    time_off: Box<Mutex<TimeOff>>,
    pub(crate) devices: Box<Devices>,
    pub(crate) slow_log: Box<SlowLog>,
    /// The call sites of the events that are counted, by their numbers.
    pub(crate) event_sites: Box<boxcar::Vec<&'static Metadata<'static>>>,
}

impl Store {
    pub(crate) fn new(settings: &Settings) -> Self {
        let clock = TickClock::start(&settings.clock);
        Self {
            surroundings: Box::new(Surroundings::new(settings.max_memory, clock.now())),
            thread_names: Box::default(),
            keeps_values: AtomicBool::default(),
            fields: Box::new(settings.fields.clone().into()),
            time_off: Box::default(),
            event_sites: Box::default(),
            devices: Box::new(Devices::new(settings.gpu_every)),
            slow_log: Box::new(SlowLog::new(settings)),
            clock,
            label_names: Box::default(),
            catalog: Catalog::new(settings),
            backends: Backends::default(),
            budget: Box::new(Budget::new(settings.max_memory)),
            losses: Box::default(),
            work_caps: WorkCaps::new(settings.max_series),
        }
    }

    /// Takes note of the settings that can change.
    pub(crate) fn follow(&self, settings: &Settings, has_temporary_filter: bool) {
        self.catalog.has_temporary_filter.store(has_temporary_filter, Relaxed);
        self.keeps_values.store(!settings.fields.is_empty(), Relaxed);
        lock_std(&self.time_off).switch(!settings.standby, self.clock.moment());
    }

    pub(super) fn boundary_now(&self) -> Boundary {
        let moment = self.clock.moment();
        let off_ns = lock_std(&self.time_off).ns_until(moment);
        Boundary { moment, losses: self.losses.read(), off_ns }
    }

    pub(super) fn keeps_values(&self) -> bool {
        self.keeps_values.load(Relaxed)
    }

    #[cold]
    pub(crate) fn lose(&self, loss: Loss) {
        self.lose_many(loss, 1);
    }

    pub(crate) fn lose_many(&self, loss: Loss, count: u64) {
        self.losses.add(loss, count);
    }

    /// `from` is the number of the calling thread.
    pub(crate) fn tell(&self, from: u32, event: Event) {
        self.lose_many(
            Loss::DetailDropped,
            (!self.surroundings.tell(from, event, &self.clock)).into(),
        );
    }

    /// Tells the journal of a call that has closed. A short one stands for `weight` calls.
    pub(crate) fn tell_closed(&self, from: u32, call: &TimelineCall, weight: u64) -> Option<()> {
        /// Shorter ones are too many to remember for long.
        const LONG_HANDLER_NS: u64 = 50_000_000;
        let (path, during) = (call.path, call.start..call.end);
        let event = match self.clock.ns(call.wall) >= LONG_NS {
            true => {
                let name = self.catalog.get(path)?.key.name;
                let is_long_handler = self.clock.ns(call.wall) >= LONG_HANDLER_NS
                    && self.catalog.ancestry(path).nth(1).is_some_and(|it| self.is_top(it.path));
                Event::Closed { path, name, during, is_top: self.is_top(path), is_long_handler }
            }
            false if weight > 0 && self.is_top(path) => {
                Event::Arrived { path, tick: call.start, calls: weight as u32 }
            }
            false => return None,
        };
        self.tell(from, event);
        Some(())
    }

    pub(crate) fn note_follower(&self, path: SeriesId) {
        self.catalog.get(path).inspect(|series| series.sampler.follows.store(true, Relaxed));
    }

    pub(crate) fn is_follower(&self, path: SeriesId) -> bool {
        self.catalog.get(path).is_some_and(|series| series.sampler.follows.load(Relaxed))
    }

    /// Whether a path is `above`, or lies below that.
    pub(crate) fn is_within(&self, path: SeriesId, above: SeriesId) -> bool {
        self.catalog.is_within(path, above, usize::MAX)
    }

    pub(crate) fn path(&self, under: Under, key: NameKey<'_>) -> Placement {
        self.catalog.path(under, key, &self.budget)
    }

    pub(crate) fn label_set(&self, path: SeriesId, labels: &LabelKey) -> Placement {
        self.catalog.label_set(path, (labels, &self.label_names), &self.budget)
    }

    /// The series that a sample goes to: its own, unless that label set has been retired since.
    #[inline]
    pub(super) fn series_in_use(&self, path: SeriesId, series: SeriesId) -> SeriesId {
        if self.catalog.is_stale(path, series) { self.successor_of(path, series) } else { series }
    }

    #[cold]
    fn successor_of(&self, path: SeriesId, retired: SeriesId) -> SeriesId {
        let shown = self.catalog.get(path).map(|it| it.key.shown);
        let labels = self
            .catalog
            .with(retired, |it| it.key.labels.clone().filter(|_| Some(it.key.shown) == shown));
        labels.flatten().map_or(path, |labels| self.admit(self.label_set(path, &labels)))
    }

    pub(crate) fn name_of(&self, series: SeriesId) -> Option<&str> {
        Some(&self.catalog.name_of(series)?.name)
    }

    pub(crate) fn span_name(&self, series: SeriesId) -> SpanName {
        let name = self.catalog.name_of(series);
        name.map(|name| (name.target.clone(), name.name.clone())).unwrap_or_default()
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn is_overflow(&self, series: SeriesId) -> bool {
        self.with_labels(series, |_| ()).is_none()
    }

    pub(crate) fn site_of(&self, series: SeriesId) -> Option<Site> {
        self.catalog.get(series)?.key.site
    }

    /// Lends the labels of a series. `None` for an overflow series.
    pub(crate) fn with_labels<R>(
        &self,
        series: SeriesId,
        read: impl FnOnce(&LabelKey) -> R,
    ) -> Option<R> {
        self.catalog.with(series, |it| it.key.labels.as_ref().map(read))?
    }

    /// The labels of a series as a snapshot has them.
    pub(crate) fn named_labels(&self, series: SeriesId) -> Labels {
        self.with_labels(series, |key| key.labels(&self.label_names))
            .unwrap_or_else(Labels::overflow)
    }

    /// Gives the series of one call, and counts that call if a cap sent it to an overflow series.
    #[inline(always)]
    pub(crate) fn admit(&self, placement: Placement) -> SeriesId {
        if let Some(loss) = placement.overflow {
            self.lose(loss);
            if placement.for_lack_of_memory {
                self.lose(Loss::MemoryLimit);
            }
        }
        placement.series
    }

    #[inline]
    pub(super) fn change(&self, series: SeriesId, change: impl FnOnce(&mut Periods)) {
        self.catalog.with(series, |series| series.change(&self.budget, change));
    }

    /// Adds new samples to a series.
    #[inline]
    pub(super) fn update(&self, series: SeriesId, add: impl FnOnce(&mut SeriesStats)) {
        self.change(series, |Periods { current, .. }| {
            add(current);
            current.for_each_histogram(|histogram| histogram.tidy(|_| false));
        });
    }

    /// Adds where the time of a call went to its path's totals, `weight` times over.
    pub(crate) fn add_timeline(&self, timeline: &mut RawTimeline, weight: u64, saturated: bool) {
        let Some(&call) = timeline.calls.first() else { return };
        let Some(series) = self.catalog.get(call.path) else { return };
        let (wall_ns, depth) = (self.clock.ns(call.wall), series.key.depth);
        // A root's timelines matter most, and those of a call with no children say least.
        let wanted = match (timeline.calls.len(), depth) {
            (1, _) if wall_ns < BRIEF_NS => 1,
            (1, _) => 8,
            (_, 1) => 128,
            _ => 32,
        };
        series.sampler.note(wall_ns, wanted, self.clock.ns(call.end));
        let has_many_children = timeline.calls.len() as u64 > MANY_CHILDREN;
        series.sampler.count(weight, wall_ns >= LONG_LIVED_NS && has_many_children);

        let levels = if depth <= DEEPEST_FULL_TAIL { usize::MAX } else { 1 };
        let is_below = |path| self.catalog.is_within(path, call.path, levels);
        let (parts, band) = (timeline.split_time(is_below), Geometry::BANDS.index(wall_ns));
        let ns = |ticks| u128::from(self.clock.ns(ticks)) * u128::from(weight);
        self.update(call.path, |stats| {
            if saturated {
                stats.tallies.add(Tally::SaturatedCalls, weight, 0);
            }
            for run in parts.chunk_by(|a, b| a.path == b.path) {
                let total = stats.tail.entry((band, run[0].path)).or_default();
                run.iter().for_each(|part| {
                    total.merge(&Part {
                        calls: part.calls * weight,
                        own_ns: ns(part.own),
                        waiting_ns: ns(part.waiting),
                        untracked_ns: ns(part.untracked),
                        split: part.split.map(|ns| ns.saturating_mul(weight)),
                    })
                });
            }
        });
    }

    /// The number of a backend, whatever its letter case. `None` for a blank name.
    #[inline]
    pub(crate) fn backend(&self, name: &str) -> Option<BackendId> {
        self.backends.id(name, &self.losses)
    }

    /// Adds the work of some calls to that of their name. See [`StoredWork::add`].
    pub(super) fn add_work(&self, path: SeriesId, class: WorkClass, by_pace: &[(u16, Totals)]) {
        self.update_work(path, |name, totals| {
            name.add(totals, (class, by_pace), &self.work_caps, &self.budget, &self.losses);
        });
    }

    /// Counts a value of a work field that cannot be used, and keeps the first for the report.
    #[cold]
    pub(crate) fn refuse_work(&self, path: SeriesId, field: &'static str, problem: &str) {
        self.lose(Loss::BadWork);
        self.update_work(path, |name, totals| name.refuse(totals, field, problem));
    }

    fn update_work(&self, path: SeriesId, add: impl FnOnce(&mut StoredWork, &mut WorkTotals)) {
        let Some(name) = self.catalog.name_of(path) else { return };
        self.change(*name.work_path.get_or_init(|| path), |samples| {
            add(&mut lock_std(&name.work), &mut samples.current.work);
        });
    }
}
