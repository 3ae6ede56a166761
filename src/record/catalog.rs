//! Gives each name, call path and label set its series, within the caps.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, RwLock};

use hashbrown::HashMap;

use super::budget::{Budget, Use};
use super::label_sets::LabelSetPlace;
use super::labels::LabelNames;
use super::series::{SeriesKey, Site, StoredSeries};
use super::work::StoredWork;
use super::{LabelKey, SeriesId};
use crate::Loss;
use crate::config::Settings;
use crate::histogram::Geometry;
use crate::snapshot::{MAX_DEPTH, Place};
use crate::sync::{lock_std, unpoisoned};

/// The name of the series that takes every run-time name past the cap.
const OVERFLOW_NAME: &str = "(other names)";
/// What a series takes at one digit, with durations that spread over four powers of ten.
const LABEL_SET_BYTES: usize = 2500;
const PATH_BYTES: usize = 3500;
/// About what a name takes, with its call site.
const NAME_BYTES: usize = 2 * size_of::<StoredName>() + 300;
/// About what a name or a series takes in the index, beside its text.
const INDEX_BYTES: usize = 128;

/// A call's parent in the tree: the series of a path, or one of the two constants below.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Under(pub(crate) u32);

impl Under {
    pub(crate) const ROOT: Self = Self(u32::MAX);
    pub(crate) const DETACHED: Self = Self(u32::MAX - 1);
}

/// What names a call.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct NameKey<'a> {
    pub(crate) target: &'a str,
    pub(crate) name: &'a str,
    /// Where in the source the call is made.
    pub(crate) site: Option<Site>,
    /// Names in the source are bounded by the program's size. Only the others are capped.
    pub(crate) made_at_run_time: bool,
    /// Whether the call is timed only because of a temporary filter.
    pub(crate) is_temporary: bool,
}

/// The series that a call is counted in.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Placement {
    pub(crate) series: SeriesId,
    /// Which cap made it an overflow series, if one did.
    pub(crate) overflow: Option<Loss>,
    pub(crate) for_lack_of_memory: bool,
}

/// What all the series of one target and name share.
#[derive(Debug)]
pub(super) struct StoredName {
    pub(super) target: String,
    pub(super) name: String,
    pub(super) sites: Mutex<BTreeSet<Site>>,
    /// The path whose series has the work of all the others too, so that work takes memory only once.
    pub(super) work_path: OnceLock<SeriesId>,
    pub(super) work: Mutex<StoredWork>,
}

#[derive(Debug)]
enum SeriesPlace {
    Path(Box<StoredSeries>),
    LabelSet(LabelSetPlace),
}

/// Names and paths are only ever added. Reaching a name or a series by its number takes no lock.
#[derive(Debug)]
pub(super) struct Catalog {
    pub(super) names: boxcar::Vec<StoredName>,
    /// A path comes after its parent.
    series: boxcar::Vec<SeriesPlace>,
    /// Relaxed: a path that is added at the moment of a change may take either room.
    pub(super) has_temporary_filter: AtomicBool,
    /// Whether any label set has ever been retired. Relaxed, as the path of a [`LabelSetPlace`] is.
    has_retired: AtomicBool,
    pub(super) geometry: Geometry,
    exported: bool,
    /// On a cache line of its own, since even its readers write to it.
    index: Box<RwLock<Index>>,
}

#[derive(Debug, Default)]
struct Index {
    /// By target, then name, so that a look-up needs no allocation.
    names: HashMap<Box<str>, HashMap<Box<str>, usize>>,
    paths: HashMap<(Place, usize, Option<Site>), SeriesId>,
    /// Paths that differ only in their call sites are shown as one. This has the first of each such
    /// group, by its name and by the first of its parent's group.
    shown: HashMap<(Place, usize), SeriesId>,
    /// `None` for a path's overflow series.
    label_sets: HashMap<(SeriesId, Option<LabelKey>), SeriesId>,
    /// The numbers of freed label sets, which new ones take first.
    free: Vec<SeriesId>,
    /// How many more may be added under each [`Cap`].
    room: [usize; 5],
}

#[derive(Clone, Copy)]
enum Cap {
    Names,
    Paths,
    /// Nested paths that differ from an earlier one only in their call sites.
    OtherSites,
    LabelSets,
    /// The run-time names and the paths that only temporary filters have made. They stay, since their
    /// calls do, and so must not take the room of any others.
    Temporary,
}

/// What a look-up needs added before it can answer.
enum Missing {
    Name(String, String, Option<Cap>),
    /// The last field says whether only a temporary filter wants it.
    Path(Place, usize, Option<Site>, Option<Cap>, bool),
    /// With the key of the path that it is shown under.
    LabelSet(SeriesKey, Option<LabelKey>),
}

/// A look-up that adds nothing.
struct Search<'a> {
    catalog: &'a Catalog,
    index: &'a Index,
    budget: &'a Budget,
    is_temporary: bool,
}

type Found = Result<Placement, Missing>;

impl Catalog {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            names: boxcar::Vec::new(),
            series: boxcar::Vec::new(),
            has_temporary_filter: false.into(),
            has_retired: false.into(),
            geometry: settings.geometry,
            exported: settings.keeps_last_snapshot(),
            index: Box::new(Index { room: [settings.max_series; 5], ..Index::default() }.into()),
        }
    }

    /// The series of a path. `None` for the number of a label set.
    #[inline(always)]
    pub(super) fn get(&self, path: SeriesId) -> Option<&StoredSeries> {
        match self.series.get(path as usize)? {
            SeriesPlace::Path(series) => Some(series),
            SeriesPlace::LabelSet(_) => None,
        }
    }

    fn label_set_place(&self, id: SeriesId) -> Option<&LabelSetPlace> {
        match self.series.get(id as usize)? {
            SeriesPlace::Path(_) => None,
            SeriesPlace::LabelSet(place) => Some(place),
        }
    }

    /// Runs `work` on the series of a path or of a label set, even a retired one.
    #[inline]
    pub(super) fn with<R>(&self, id: SeriesId, work: impl FnOnce(&StoredSeries) -> R) -> Option<R> {
        match self.series.get(id as usize)? {
            SeriesPlace::Path(series) => Some(work(series)),
            SeriesPlace::LabelSet(place) => place.series.load().as_deref().map(work),
        }
    }

    /// The series of a label set, to be kept even after its number has gone to another.
    pub(super) fn shared(&self, id: SeriesId) -> Option<Arc<StoredSeries>> {
        self.label_set_place(id)?.series.load_full()
    }

    /// One more than the highest number of a series.
    pub(super) fn count(&self) -> usize {
        self.series.count()
    }

    /// Parents first.
    pub(super) fn paths(&self) -> impl Iterator<Item = (SeriesId, &StoredSeries)> + use<'_> {
        (0..self.count() as SeriesId).filter_map(|id| Some((id, self.get(id)?)))
    }

    /// Visits the paths, and the label sets that are in use, in the order of their numbers.
    pub(super) fn for_each(&self, mut visit: impl FnMut(SeriesId, &StoredSeries)) {
        for id in 0..self.count() as SeriesId {
            if self.label_set_place(id).is_none_or(|place| place.path().is_some()) {
                self.with(id, |series| visit(id, series));
            }
        }
    }

    /// Whether a call of this path has the number of a label set that has since been retired.
    #[inline]
    pub(super) fn is_stale(&self, path: SeriesId, series: SeriesId) -> bool {
        series != path
            && self.has_retired.load(Relaxed)
            && self.label_set_place(series).and_then(LabelSetPlace::path)
                != self.get(path).map(|it| it.key.shown)
    }

    pub(super) fn name_of(&self, id: SeriesId) -> Option<&StoredName> {
        self.names.get(self.with(id, |series| series.key.name)?)
    }

    fn shown(&self, place: Place) -> Place {
        let parent = place.parent().and_then(|id| self.get(id as SeriesId));
        parent.map_or(place, |parent| Place::ChildOf(parent.key.shown as usize))
    }

    pub(super) fn path_count(&self) -> usize {
        unpoisoned(self.index.read()).paths.len()
    }

    /// A path, its parent, and so on up to the root.
    pub(super) fn ancestry(&self, path: SeriesId) -> impl Iterator<Item = &SeriesKey> {
        let parent = |series: &&StoredSeries| self.get(series.key.place.parent()? as SeriesId);
        std::iter::successors(self.get(path), parent).map(|series| &series.key)
    }

    /// Whether a path is `above`, or lies at most so many levels below that.
    #[inline]
    pub(super) fn is_within(&self, mut path: SeriesId, above: SeriesId, mut levels: usize) -> bool {
        while path != above
            && levels > 0
            && let Some(parent) = self.get(path).and_then(|series| series.key.place.parent())
        {
            (path, levels) = (parent as SeriesId, levels - 1);
        }
        path == above
    }

    /// The series of a name under a parent. Recursion folds onto the ancestor with the same name
    /// and call site.
    pub(super) fn path(&self, under: Under, key: NameKey<'_>, budget: &Budget) -> Placement {
        let is_below_temporary = self.get(under.0).is_some_and(|parent| parent.key.is_temporary);
        let is_temporary =
            (key.is_temporary || is_below_temporary) && self.has_temporary_filter.load(Relaxed);
        let placement =
            self.find_or_add(budget, |search| Search { is_temporary, ..search }.path(under, key));
        if let Some(site) = key.site.filter(|_| placement.overflow != Some(Loss::NameOverflow))
            && let Some(name) = self.name_of(placement.series)
        {
            lock_std(&name.sites).insert(site);
        }
        placement
    }

    /// The series of a path's calls with those of these labels that are in use.
    pub(super) fn label_set(
        &self,
        path: SeriesId,
        (labels, names): (&LabelKey, &LabelNames),
        budget: &Budget,
    ) -> Placement {
        self.find_or_add(budget, |search| {
            // Under the lock, so that no set with a label that has ended comes after the retirement.
            let found = search.label_set(path, labels.among(names.in_use()));
            if let Err(Missing::LabelSet(_, Some(labels))) = &found {
                names.note_seen(labels);
            }
            found
        })
    }

    /// Takes out of use the label sets for which `choose` gives anything, and gives their room back.
    pub(super) fn retire<T>(
        &self,
        mut choose: impl FnMut(&SeriesKey) -> Option<T>,
        budget: &Budget,
    ) -> Vec<(SeriesId, Arc<StoredSeries>)> {
        // Whoever has begun to add a label set is done once this lock is ours. It is let go for the
        // search, since a thread that meets new labels would have to wait.
        let mut ids = Vec::from_iter(unpoisoned(self.index.write()).label_sets.values().copied());
        ids.sort_unstable();
        let stored = |id| Some((id, self.shared(id)?));
        let mut chosen = Vec::from_iter(ids.into_iter().filter_map(stored));
        chosen.retain(|(_, it)| it.key.labels.is_some() && choose(&it.key).is_some());
        self.has_retired.fetch_or(!chosen.is_empty(), Relaxed);
        for (id, series) in &chosen {
            let (key, index) = (&series.key, &mut *unpoisoned(self.index.write()));
            index.label_sets.remove(&(key.shown, key.labels.clone()));
            index.room[Cap::LabelSets as usize] += 1;
            budget.release(self.with_copies(LABEL_SET_BYTES + text_bytes(key)));
            self.label_set_place(*id).inspect(|place| place.retire());
        }
        unpoisoned(self.index.write()).label_sets.shrink_to_fit();
        chosen
    }

    /// Lets a new label set have the number of a retired one.
    pub(super) fn free(&self, id: SeriesId, key: &SeriesKey, budget: &Budget) {
        self.label_set_place(id).inspect(|place| place.series.store(None));
        unpoisoned(self.index.write()).free.push(id);
        let bytes = size_of::<StoredSeries>() + text_bytes(key) + INDEX_BYTES;
        budget.charge(Use::Series, -(bytes as isize));
    }

    /// Past a cap every call comes here, so finding takes only the read lock.
    fn find_or_add(&self, budget: &Budget, find: impl Fn(Search<'_>) -> Found) -> Placement {
        let search =
            |index: &Index| find(Search { catalog: self, index, budget, is_temporary: false });
        let index = unpoisoned(self.index.read());
        if let Ok(placement) = search(&index) {
            return placement;
        }
        drop(index);
        let mut index = unpoisoned(self.index.write());
        loop {
            match search(&index) {
                Ok(placement) => return placement,
                Err(missing) => self.add(&mut index, missing, budget),
            }
        }
    }

    /// What a series must be promised, if that is `bytes` without OTLP's copies of its histograms.
    fn with_copies(&self, bytes: usize) -> usize {
        if self.exported { bytes * 3 / 2 } else { bytes }
    }

    fn add(&self, index: &mut Index, missing: Missing, budget: &Budget) {
        let id = self.series.count() as SeriesId;
        let new = |key| StoredSeries::new(key, self.geometry, self.exported);
        let (cap, bytes) = match missing {
            Missing::Name(target, name, cap) => {
                let bytes = NAME_BYTES + target.len() + 2 * name.len();
                let (sites, work_path, work) = Default::default();
                let by_name = index.names.entry(target.as_str().into()).or_default();
                let place = by_name.entry(name.as_str().into());
                place.insert(self.names.push(StoredName { target, name, sites, work_path, work }));
                (cap, bytes)
            }
            Missing::Path(place, name, site, cap, is_temporary) => {
                index.paths.insert((place, name, site), id);
                let parent = place.parent().and_then(|id| self.get(id as SeriesId));
                let depth = parent.map_or(0, |parent| parent.key.depth) + 1;
                let labels = (place != Place::Overflow).then(LabelKey::default);
                let shown = *index.shown.entry((self.shown(place), name)).or_insert(id);
                let key =
                    SeriesKey { name, path: id, place, site, shown, depth, labels, is_temporary };
                self.series.push(SeriesPlace::Path(Box::new(new(key))));
                budget.reserve(self.with_copies(PATH_BYTES), is_temporary);
                (cap, size_of::<StoredSeries>())
            }
            Missing::LabelSet(path, labels) => {
                let cap = labels.is_some().then_some(Cap::LabelSets);
                let key = SeriesKey { labels: labels.clone(), ..path };
                let (text, id) = (text_bytes(&key), index.free.pop().unwrap_or(id));
                index.label_sets.insert((key.shown, labels), id);
                match self.label_set_place(id) {
                    Some(place) => place.fill(new(key)),
                    None => {
                        _ = self.series.push(SeriesPlace::LabelSet(LabelSetPlace::new(new(key))))
                    }
                }
                budget.reserve(self.with_copies(LABEL_SET_BYTES + text), false);
                (cap, text + size_of::<StoredSeries>())
            }
        };
        budget.charge(Use::Series, (bytes + INDEX_BYTES) as isize);
        if let Some(cap) = cap {
            index.room[cap as usize] -= 1;
        }
    }
}

/// What the labels of a series take: once in its key, and once in the index.
fn text_bytes(key: &SeriesKey) -> usize {
    key.labels.as_ref().map_or(0, |labels| 2 * labels.bytes().len())
}

impl Search<'_> {
    /// The cap that a name or a path is counted under, if it usually is under this one.
    fn counted_under(&self, usual: Cap) -> Cap {
        if self.is_temporary { Cap::Temporary } else { usual }
    }

    /// `None` if there is room under `cap`, or else how the refusal is counted.
    fn refusal(&self, cap: Cap) -> Option<Placement> {
        let (loss, bytes) = match cap {
            Cap::Names => (Loss::NameOverflow, PATH_BYTES),
            Cap::Paths | Cap::OtherSites | Cap::Temporary => (Loss::PathOverflow, PATH_BYTES),
            Cap::LabelSets => (Loss::LabelOverflow, LABEL_SET_BYTES),
        };
        let full = self.index.room[self.counted_under(cap) as usize] == 0;
        let refusal = Placement { series: 0, overflow: Some(loss), for_lack_of_memory: !full };
        (full || !self.budget.can_reserve(self.catalog.with_copies(bytes), self.is_temporary))
            .then_some(refusal)
    }

    fn name(&self, target: &str, name: &str, cap: Option<Cap>) -> Result<usize, Missing> {
        let known = self.index.names.get(target).and_then(|names| names.get(name));
        known.copied().ok_or_else(|| {
            Missing::Name(target.into(), name.into(), cap.map(|it| self.counted_under(it)))
        })
    }

    fn at(&self, place: Place, name: usize, site: Option<Site>, cap: Option<Cap>) -> Found {
        let known = self.index.paths.get(&(place, name, site));
        let series = *known.ok_or(Missing::Path(
            place,
            name,
            site,
            cap.map(|it| self.counted_under(it)),
            self.is_temporary,
        ))?;
        Ok(Placement { series, ..Placement::default() })
    }

    fn path(&self, under: Under, key: NameKey<'_>) -> Found {
        let overflow = |name, why: Placement| {
            Ok(Placement { series: self.at(Place::Overflow, name, None, None)?.series, ..why })
        };
        let cap = key.made_at_run_time.then_some(Cap::Names);
        let name = self.name(key.target, key.name, cap);
        if let (Err(_), Some(why)) = (&name, cap.and_then(|cap| self.refusal(cap))) {
            return overflow(self.name("", OVERFLOW_NAME, None)?, why);
        }
        let name = name?;

        let parent = match self.catalog.get(under.0) {
            Some(parent) => &parent.key,
            None if under == Under::DETACHED => {
                return self.at(Place::Detached, name, key.site, None);
            }
            None => return self.at(Place::Root, name, key.site, None),
        };
        let past_cap = Placement { overflow: Some(Loss::PathOverflow), ..Placement::default() };
        if parent.place == Place::Overflow {
            return overflow(name, past_cap);
        }
        let is_same = |above: &&SeriesKey| above.name == name && above.site == key.site;
        if let Some(same) = self.catalog.ancestry(under.0).find(is_same) {
            return Ok(Placement { series: same.path, ..Placement::default() });
        }
        let place = Place::ChildOf(under.0 as usize);
        let is_shown = self.index.shown.contains_key(&(self.catalog.shown(place), name));
        let cap = if is_shown { Cap::OtherSites } else { Cap::Paths };
        let found = self.at(place, name, key.site, Some(cap));
        match (parent.depth >= MAX_DEPTH).then_some(past_cap).or(self.refusal(cap)) {
            Some(why) if found.is_err() => overflow(name, why),
            _ => found,
        }
    }

    fn label_set(&self, path: SeriesId, labels: LabelKey) -> Found {
        let shown = self.catalog.get(path).and_then(|it| self.catalog.get(it.key.shown));
        let Some(shown) = shown.filter(|it| it.key.place != Place::Overflow && !labels.is_empty())
        else {
            return Ok(Placement { series: path, ..Placement::default() });
        };
        let find = |labels: Option<LabelKey>, placement: Placement| {
            let key = (shown.key.path, labels);
            let known = self.index.label_sets.get(&key);
            let series = *known.ok_or_else(|| Missing::LabelSet(shown.key.clone(), key.1))?;
            Ok(Placement { series, ..placement })
        };
        let found = find(Some(labels), Placement::default());
        match self.refusal(Cap::LabelSets) {
            Some(why) if found.is_err() => find(None, why),
            _ => found,
        }
    }
}
