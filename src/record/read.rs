//! Reads the store into snapshots, while threads go on recording.

use super::boundary::Boundary;
use super::draft::{self, Covered, FindOpen};
use super::history::{History, Slice};
use super::periods::Period;
use super::reservoir::Room;
use super::retired::Retired;
use super::series::{SeriesKey, StoredSeries};
use super::work::{WorkTotals, add_work};
use super::{LabelMask, Load, OpenCalls, Site, Store, Threads, make_room};
use crate::clock::Moment;
use crate::snapshot::{NameWork, Past};
use crate::sync::lock_std;
use crate::{Loss, Losses, Snapshot};

/// A path forgets how slow its slowest calls were at a cut, so that each part of the history gets
/// timelines of its own. Timelines cost time, so a nested path does that only at one cut in so many.
const FRESH_LOOK_EVERY: usize = 10;

/// Knows when the totals and the interval began, and has the history. A store has one, which is
/// used under a lock.
#[derive(Debug)]
pub(crate) struct Reader {
    reset: Boundary,
    interval: Boundary,
    cut: Boundary,
    /// The latest [`Self::gather`], which snapshots are as of.
    now: Boundary,
    history: History,
    cuts: usize,
    pub(crate) retired: Retired,
    /// What each call site has cost since this was last taken. `None` unless `BUDGET` is set.
    pub(crate) load: Option<Load>,
}

impl Reader {
    pub(crate) fn new(start: Moment) -> Self {
        let now = Boundary { moment: start, losses: Losses::default(), off_ns: 0 };
        let [reset, interval, cut] = [(); 3].map(|()| now.clone());
        let (history, retired) = (History::new(), Retired::default());
        Self { reset, interval, cut, now, history, cuts: 0, retired, load: None }
    }

    /// Brings the store up to date.
    pub(crate) fn gather(&mut self, store: &Store, threads: &Threads) {
        threads.gather(store);
        self.note_gathered(store, threads);
    }

    /// The same, but a call that may yet turn out to be cancelled is left for the next time.
    pub(crate) fn gather_settled(&mut self, store: &Store, threads: &Threads) {
        threads.gather_settled(store.clock.now(), store);
        self.note_gathered(store, threads);
    }

    fn note_gathered(&mut self, store: &Store, threads: &Threads) {
        while make_room(store, threads) {}
        let faults = |losses: &Losses| losses.get(Loss::ClockFault);
        let none_counted = faults(&store.losses.read()) == faults(&self.now.losses);
        if none_counted && store.clock.fell_behind(self.now.moment) {
            store.lose(Loss::ClockFault);
        }
        self.now = store.boundary_now();
    }

    /// Adds what is new in the store to the history.
    pub(crate) fn cut(&mut self, store: &Store) {
        let start = std::mem::replace(&mut self.cut, self.now.clone());
        self.load.iter_mut().for_each(|load| load.elapsed_ns += self.now.ns_since(&start));
        let mut slice = Slice::new(start, self.now.clone());
        self.cuts += 1;
        store.catalog.for_each(|id, series| {
            let Some(mut stats) = series.cut(&store.budget, &store.clock) else { return };
            if store.budget.room_for_evidence() == Room::Plenty
                && ((self.cuts + id as usize).is_multiple_of(FRESH_LOOK_EVERY) || store.is_top(id))
            {
                series.sampler.forget_slowest();
            }
            self.load.iter_mut().for_each(|load| load.add(series.key.path, &mut stats, store));
            slice.add(id, &mut stats);
        });
        self.history.add(slice, store);
    }

    pub(crate) fn total(&self, store: &Store, open: FindOpen<'_>) -> Snapshot {
        self.read(store, Period::Total, open)
    }

    pub(crate) fn end_interval(&mut self, store: &Store, open: FindOpen<'_>) -> Snapshot {
        self.cut(store);
        let interval = self.read(store, Period::Interval, open);
        self.interval = self.now.clone();
        interval
    }

    /// What the intervals that have ended add up to.
    pub(crate) fn ended_intervals(&self, store: &Store, open: FindOpen<'_>) -> Snapshot {
        self.read(store, Period::Earlier, open)
    }

    /// Gives a snapshot of this store a time series for each of its main rows, over all of the history.
    pub(crate) fn add_past(&self, store: &Store, to: &mut Snapshot) {
        to.past = self.history.whole().past(to, &draft::list_paths(store).1, store);
    }

    /// A snapshot of about the last `ns`, up to the latest cut. Its past holds a snapshot of the time
    /// before that, and time series over both. `end_of_calm` is shown the whole history, and may give
    /// a step at which that time must end.
    pub(crate) fn last(
        &self,
        store: &Store,
        ns: u64,
        open: FindOpen<'_>,
        end_of_calm: fn(&Past) -> Option<usize>,
    ) -> Snapshot {
        let Some(latest) = self.history.last(ns, None).latest(&store.clock) else {
            return Snapshot::default();
        };
        let mut snapshot = read_slice(store, latest, Some(open));
        let (_, path_of) = draft::list_paths(store);
        let whole =
            (ns > 1_000_000_000).then(|| self.history.whole().past(&snapshot, &path_of, store));
        let window = self.history.last(ns, whole.as_ref().and_then(end_of_calm));
        let before = window.before(&store.clock).map(|it| Box::new(read_slice(store, it, None)));
        let past = window.past(&snapshot, &path_of, store);
        snapshot.past = Past { asked_ns: Some(ns), before, ..past };
        snapshot
    }

    /// Takes some labels off the calls that have been recorded, which merges their label sets.
    ///
    /// `ended` says which labels to take off one path. It is given the call sites of the path's name,
    /// and those of the path and its ancestors. `forget` must have all threads empty their caches.
    pub(crate) fn fold_label_sets(
        &mut self,
        store: &Store,
        threads: &Threads,
        ended: impl Fn(&[Site], &[Site]) -> LabelMask,
        forget: impl FnOnce(),
    ) {
        // The samples that threads still hold would otherwise make such label sets anew.
        threads.gather(store);
        let (catalog, mut ended_on) = (&store.catalog, hashbrown::HashMap::new());
        let kept = |key: &SeriesKey| {
            let ended = *ended_on.entry(key.path).or_insert_with(|| {
                let own = Vec::from_iter(lock_std(&catalog.names[key.name].sites).iter().copied());
                ended(&own, &Vec::from_iter(catalog.ancestry(key.path).filter_map(|it| it.site)))
            });
            (key.labels.as_ref()?.mask() & ended != 0).then_some(!ended)
        };
        let successors = self.retired.retire(store, threads, kept, forget);
        self.history.relabel(&successors, store);
    }

    /// Takes the values of all other fields out of the totals and the history.
    pub(crate) fn keep_only_values(&mut self, store: &Store, fields: &[String]) {
        store.keep_only_values(fields);
        self.history.keep_only_values(fields, store);
    }

    /// `forget` is as for [`Self::fold_label_sets`].
    pub(crate) fn reset(&mut self, store: &Store, threads: &Threads, forget: impl FnOnce()) {
        [self.reset, self.interval, self.cut] = [(); 3].map(|()| self.now.clone());
        store.catalog.for_each(|_, series| series.reset(store.catalog.geometry, &store.budget));
        self.history.clear(store);
        // The calls that have ended since then make their label sets anew.
        self.retired.retire(store, threads, |_| Some(LabelMask::MAX), forget);
    }

    /// The work of every target's calls with this name.
    pub(crate) fn work(&self, store: &Store, name: &str) -> NameWork {
        let mut all = NameWork::default();
        for (_, named) in store.catalog.names.iter().filter(|(_, each)| each.name == name) {
            let mut totals = WorkTotals::new();
            if let Some(&path) = named.work_path.get() {
                store.change(path, |it| it.parts().for_each(|it| add_work(&mut totals, &it.work)));
            }
            all.merge(&lock_std(&named.work).to_snapshot(totals, &store.backends));
        }
        all
    }

    fn read(&self, store: &Store, period: Period, open: FindOpen<'_>) -> Snapshot {
        let is_total = period != Period::Interval;
        let start = if is_total { &self.reset } else { &self.interval };
        let covered = Covered { start, end: &self.now, is_total, open };
        draft::snapshot(store, covered, |_, series| {
            series.read(period, &store.budget, &store.clock)
        })
    }
}

/// `open` is given for a slice that ends now. Only such a slice has open calls and recent ones.
fn read_slice(store: &Store, slice: Slice, open: Option<FindOpen<'_>>) -> Snapshot {
    let mut all = slice.series();
    let samples = |id, series: &StoredSeries| {
        let mut stats = all.remove(&id);
        if let Some(stats) = stats.as_mut().filter(|_| open.is_some()) {
            stats.recent = series.recent_since(slice.start.moment.ticks, &store.clock);
        }
        (stats, open.map_or(0, |_| series.unfinished()))
    };
    let (start, end, open) = (&slice.start, &slice.end, open.unwrap_or(&OpenCalls::new));
    let covered = Covered { start, end, is_total: false, open };
    let mut snapshot = draft::snapshot(store, covered, samples);
    let dropped = (Loss::DetailDropped, slice.dropped);
    snapshot.losses = Losses::new(snapshot.losses.iter().chain([dropped]));
    snapshot
}
