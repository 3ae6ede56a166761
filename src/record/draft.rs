//! Puts a snapshot together from the samples of each series.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::boundary::Boundary;
use super::catalog::StoredName;
use super::moved::Moved;
use super::series::StoredSeries;
use super::stats::SeriesStats;
use super::{SeriesId, Store};
use crate::clock::Moment;
use crate::snapshot::{Cell, EventSite, Measure, Name, Path, Place, SLOWEST_CALLS, thin_out};
use crate::sync::lock_std;
use crate::{Distribution, Losses, Snapshot};

/// For each path, how many spans and scopes are open, and the first tick of the oldest.
pub(crate) type OpenCalls = HashMap<SeriesId, (u64, u64)>;
pub(super) type FindOpen<'a> = &'a dyn Fn() -> OpenCalls;

/// What a snapshot is of.
pub(super) struct Covered<'a> {
    pub(super) start: &'a Boundary,
    pub(super) end: &'a Boundary,
    /// Whether it goes back to the last reset.
    pub(super) is_total: bool,
    pub(super) open: FindOpen<'a>,
}

/// `samples` gives those of a series, and how many more of its calls have ever started than completed.
pub(super) fn snapshot(
    store: &Store,
    Covered { start, end, is_total, open }: Covered<'_>,
    mut samples: impl FnMut(SeriesId, &StoredSeries) -> (Option<SeriesStats>, i64),
) -> Snapshot {
    let (catalog, now) = (&store.catalog, end.moment);
    // Series first: the name of each is in the catalog before it is.
    let (places, path_of) = list_paths(store);
    let names = catalog.names.iter().map(|(_, name)| read_name(name));
    let paths = places.into_iter().map(|(name, place)| Path { name, place, ..Path::default() });
    let mut draft = Draft { store, names: names.collect(), paths: paths.collect(), path_of };
    let mut tails = Vec::new();
    catalog.for_each(|id, series| {
        let key = &series.key;
        // A series that is newer than the list of paths is left to the next snapshot.
        let Some(&Some(path)) = draft.path_of.get(key.path as usize) else { return };
        let (stats, unfinished) = samples(id, series);
        let name = &mut draft.names[key.name];
        name.unfinished += unfinished;
        if key.place == Place::Detached {
            name.open_timers += unfinished;
        }
        if is_total && let Some(Moved { came, went }) = series.show() {
            let labelled = |cell: Cell| {
                (!cell.is_empty()).then(|| Cell { labels: store.named_labels(id), ..cell })
            };
            name.name.moved_in.extend(labelled(came));
            name.name.moved_out.extend(labelled(went));
        }
        if let Some(mut stats) = stats {
            tails.extend(stats.tail.drain().map(|(place, part)| (key.depth, place, part)));
            draft.add(id, path, stats, now);
        }
    });
    // After the samples, so that no call is seen both as completed and as open.
    for (id, (count, since)) in open() {
        let Some(&Some(path)) = draft.path_of.get(id as usize) else { continue };
        let name = &mut draft.names[draft.paths[path].name];
        name.open += count as i64;
        // By the clock of now: on a busy machine, all that are open may have begun after `end`.
        let age = store.clock.ns(store.clock.now().saturating_sub(since));
        name.name.oldest_open_ns = name.name.oldest_open_ns.max(Some(age));
    }
    for (depth, (band, id), part) in tails {
        if let Some((&Some(path), below)) = draft.path_of.get(id as usize).zip(catalog.get(id)) {
            let bands = draft.paths[path].tail_mut(below.key.depth - depth);
            bands.entry(band).or_default().merge(&part);
        }
    }
    draft.paths.iter_mut().for_each(Path::sort_cells);
    draft.paths.iter_mut().for_each(|path| thin_out(&mut path.examples));

    let added = |(loss, count)| (loss, count - start.losses.get(loss));
    Snapshot {
        start_unix_us: start.moment.unix_us(),
        end_unix_us: now.unix_us().max(start.moment.unix_us()),
        elapsed_ns: end.on_ns_since(start).into(),
        digits: Some(catalog.geometry.digits()),
        names: draft.names.into_iter().map(|name| name.finish(store, is_total, now)).collect(),
        paths: draft.paths,
        losses: Losses::new(end.losses.iter().map(added)),
        unseen_labels: store.label_names.unseen(),
        ..Snapshot::default()
    }
}

/// The name and the place of each path as a snapshot lists them, and by the number of each path's
/// series, its index in that list.
pub(super) fn list_paths(store: &Store) -> (Vec<(usize, Place)>, Vec<Option<usize>>) {
    let (mut listed, mut path_of) = (Vec::new(), Vec::<Option<usize>>::new());
    for (id, StoredSeries { key, .. }) in store.catalog.paths() {
        path_of.resize(id as usize + 1, None);
        path_of[id as usize] = path_of[key.shown as usize].or_else(|| {
            let parent = key.place.parent().and_then(|id| path_of[id]);
            listed.push((key.name, parent.map_or(key.place, Place::ChildOf)));
            Some(listed.len() - 1)
        });
    }
    (listed, path_of)
}

/// A snapshot that is being put together.
struct Draft<'a> {
    store: &'a Store,
    names: Vec<DraftName>,
    paths: Vec<Path>,
    /// For the series of each path, its index in `paths`.
    path_of: Vec<Option<usize>>,
}

#[derive(Default)]
struct DraftName {
    /// Its recent calls end in ticks for now, since those put the calls of one microsecond in order.
    name: Name,
    /// The histograms of its series for each measure that is kept by name, to be merged all at once.
    histograms: BTreeMap<Measure, Vec<Distribution>>,
    started: i64,
    /// Calls that ever started, less those that completed.
    unfinished: i64,
    open: i64,
    /// A timer starts on its path and may end in a label set, so only the sum over all says anything.
    open_timers: i64,
}

fn read_name(stored: &StoredName) -> DraftName {
    let sites = lock_std(&stored.sites).iter().map(|(file, at)| format!("{file}:{at}")).collect();
    let (target, name) = (stored.target.clone(), stored.name.clone());
    DraftName { name: Name { target, name, sites, ..Name::default() }, ..Default::default() }
}

impl Draft<'_> {
    fn add(&mut self, id: SeriesId, path: usize, mut stats: SeriesStats, now: Moment) {
        let path = &mut self.paths[path];
        path.self_ns += stats.self_ns;
        if stats.tallies.len() > 0 {
            let site = |number| self.store.event_sites.get(number).map(|it| EventSite::of(it));
            path.tallies
                .merge(&stats.tallies.read(site, |tick| self.store.clock.unix_us(tick, now)));
        }
        let cell = Cell { labels: self.store.named_labels(id), ..stats.cell() };
        path.cells.extend(Some(cell).filter(|cell| !cell.is_empty()));

        let draft = &mut self.names[path.name];
        draft.started += stats.started;
        if !stats.work.is_empty() {
            let stored = lock_std(&self.store.catalog.names[path.name].work);
            draft.name.work =
                stored.to_snapshot(std::mem::take(&mut stats.work), &self.store.backends);
        }
        for ((measure, _), histogram) in stats.measured().filter(|it| it.0.0.is_kept_by_name()) {
            draft.histograms.entry(measure).or_default().push(histogram.read());
        }
        draft.name.reentries += stats.reentries;
        draft.name.reuses += stats.reuses;
        draft.name.add_recent(stats.recent.as_of(self.store.clock.now()));
        for exemplar in stats.exemplars.iter() {
            path.examples.extend(exemplar.as_example().cloned());
            draft.name.slowest.extend(exemplar.to_slow_call(|id| self.store.named_labels(id)));
        }
    }
}

impl DraftName {
    fn finish(self, store: &Store, is_total: bool, now: Moment) -> Name {
        let Self { mut name, histograms, started, unfinished, open, open_timers } = self;
        let open = open + open_timers.max(0);
        for (measure, parts) in histograms {
            if let Some(place) = name.place_of(measure) {
                *place = Distribution::merged(&parts);
            }
        }
        name.sort_moved();
        name.recent.iter_mut().for_each(|(end, _)| *end = store.clock.unix_us(*end, now));
        name.slowest.sort_by_key(|call| (Reverse(call.wall_ns), call.end_unix_us));
        name.slowest.truncate(SLOWEST_CALLS);
        // Threads are read one after another, so a call can be seen before its start is. An
        // interval leaves that start to the next one.
        let unseen_starts = if is_total { (open - unfinished).max(0) } else { 0 };
        name.started = (started + unseen_starts).max(0) as u64;
        name.in_flight = open as u64;
        name
    }
}
