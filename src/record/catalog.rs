//! Gives each name, call path and label set its series, within the caps.

use std::collections::BTreeSet;
use std::sync::{Mutex, RwLock};

use hashbrown::HashMap;

use super::budget::{Budget, Use};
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

/// What a call is made under: the series of a path, or one of two places that have none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Under(pub(crate) u32);

impl Under {
    pub(crate) const ROOT: Self = Self(u32::MAX);
    pub(crate) const DETACHED: Self = Self(u32::MAX - 1);
}

/// What names a call.
#[derive(Debug, Clone, Copy)]
pub(crate) struct NameKey<'a> {
    pub(crate) target: &'a str,
    pub(crate) name: &'a str,
    /// Where in the source the call is made.
    pub(crate) site: Option<Site>,
    /// Names in the source are bounded by the program's size. Only the others are capped.
    pub(crate) made_at_run_time: bool,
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
    pub(super) work: Mutex<StoredWork>,
}

/// Names and series are only ever added, and reaching one by its number takes no lock.
#[derive(Debug)]
pub(super) struct Catalog {
    pub(super) names: boxcar::Vec<StoredName>,
    /// A path comes after its parent, and a label set after its path.
    pub(super) series: boxcar::Vec<Box<StoredSeries>>,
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
    /// The first of the paths that differ only in their call sites, by the first such of its parent.
    shown: HashMap<(Place, usize), SeriesId>,
    /// `None` for a path's overflow series.
    label_sets: HashMap<(SeriesId, Option<LabelKey>), SeriesId>,
    /// How many more may be added under each [`Cap`].
    room: [usize; 4],
}

#[derive(Clone, Copy)]
enum Cap {
    Names,
    Paths,
    /// Nested paths that differ from an earlier one only in their call sites.
    OtherSites,
    LabelSets,
}

/// What a look-up needs added before it can answer.
enum Missing {
    Name(Box<str>, Box<str>, Option<Cap>),
    Path(Place, usize, Option<Site>, Option<Cap>),
    LabelSet(SeriesId, Option<LabelKey>),
}

/// A look-up that adds nothing.
struct Search<'a> {
    catalog: &'a Catalog,
    index: &'a Index,
    budget: &'a Budget,
}

type Found = Result<Placement, Missing>;

impl Catalog {
    pub(super) fn new(settings: &Settings) -> Self {
        Self {
            names: boxcar::Vec::new(),
            series: boxcar::Vec::new(),
            geometry: settings.geometry,
            exported: settings.keeps_last_snapshot(),
            index: Box::new(Index { room: [settings.max_series; 4], ..Index::default() }.into()),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, id: SeriesId) -> Option<&StoredSeries> {
        self.series.get(id as usize).map(|series| &**series)
    }

    pub(super) fn name_of(&self, id: SeriesId) -> Option<&StoredName> {
        self.names.get(self.get(id)?.key.name)
    }

    fn shown(&self, place: Place) -> Place {
        place.parent().map_or(place, |id| Place::ChildOf(self.series[id].key.shown as usize))
    }

    pub(super) fn path_count(&self) -> usize {
        unpoisoned(self.index.read()).paths.len()
    }

    /// A path, its parent, and so on up to the root.
    pub(super) fn ancestry(&self, path: SeriesId) -> impl Iterator<Item = &SeriesKey> {
        let parent = |series: &&StoredSeries| self.get(series.key.place.parent()? as SeriesId);
        std::iter::successors(self.get(path), parent).map(|series| &series.key)
    }

    /// The series of a name under a parent. Recursion folds onto the ancestor with the same name
    /// and call site.
    pub(super) fn path(&self, under: Under, key: NameKey<'_>, budget: &Budget) -> Placement {
        let placement = self.find_or_add(budget, |search| search.path(under, key));
        if let Some(site) = key.site.filter(|_| placement.overflow != Some(Loss::NameOverflow))
            && let Some(name) = self.name_of(placement.series)
        {
            lock_std(&name.sites).insert(site);
        }
        placement
    }

    /// The series of a path's calls with these labels.
    pub(super) fn label_set(&self, path: SeriesId, key: &LabelKey, budget: &Budget) -> Placement {
        self.find_or_add(budget, |search| search.label_set(path, key))
    }

    /// Past a cap every call comes here, so finding takes only the read lock.
    fn find_or_add(&self, budget: &Budget, find: impl Fn(Search<'_>) -> Found) -> Placement {
        let search = |index: &Index| find(Search { catalog: self, index, budget });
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
        let push = |key, reserved| {
            self.series.push(Box::new(StoredSeries::new(key, self.geometry, self.exported)));
            budget.reserve(self.with_copies(reserved));
            size_of::<StoredSeries>()
        };
        let (cap, bytes) = match missing {
            Missing::Name(target, name, cap) => {
                let bytes = NAME_BYTES + target.len() + 2 * name.len();
                let (sites, work) = Default::default();
                let stored =
                    StoredName { target: (*target).into(), name: (*name).into(), sites, work };
                index.names.entry(target).or_default().insert(name, self.names.push(stored));
                (cap, bytes)
            }
            Missing::Path(place, name, site, cap) => {
                index.paths.insert((place, name, site), id);
                let above = place.parent().map_or(0, |id| self.series[id].key.depth);
                let labels = (place != Place::Overflow).then(LabelKey::default);
                let shown = *index.shown.entry((self.shown(place), name)).or_insert(id);
                let key =
                    SeriesKey { name, path: id, place, site, shown, depth: above + 1, labels };
                (cap, push(key, PATH_BYTES))
            }
            Missing::LabelSet(path, labels) => {
                index.label_sets.insert((path, labels.clone()), id);
                let text = labels.as_ref().map_or(0, |labels| 2 * labels.bytes().len());
                let cap = labels.is_some().then_some(Cap::LabelSets);
                let key = SeriesKey { labels, ..self.series[path as usize].key };
                (cap, text + push(key, LABEL_SET_BYTES + text))
            }
        };
        budget.charge(Use::Series, (bytes + INDEX_BYTES) as isize);
        if let Some(cap) = cap {
            index.room[cap as usize] -= 1;
        }
    }
}

impl Search<'_> {
    /// `None` if there is room under `cap`, or else how the refusal is counted.
    fn refusal(&self, cap: Cap) -> Option<Placement> {
        let (loss, bytes) = match cap {
            Cap::Names => (Loss::NameOverflow, PATH_BYTES),
            Cap::Paths | Cap::OtherSites => (Loss::PathOverflow, PATH_BYTES),
            Cap::LabelSets => (Loss::LabelOverflow, LABEL_SET_BYTES),
        };
        let full = self.index.room[cap as usize] == 0;
        let refusal = Placement { series: 0, overflow: Some(loss), for_lack_of_memory: !full };
        (full || !self.budget.can_reserve(self.catalog.with_copies(bytes))).then_some(refusal)
    }

    fn name(&self, target: &str, name: &str, cap: Option<Cap>) -> Result<usize, Missing> {
        let known = self.index.names.get(target).and_then(|names| names.get(name));
        known.copied().ok_or_else(|| Missing::Name(target.into(), name.into(), cap))
    }

    fn at(&self, place: Place, name: usize, site: Option<Site>, cap: Option<Cap>) -> Found {
        let known = self.index.paths.get(&(place, name, site));
        let series = *known.ok_or(Missing::Path(place, name, site, cap))?;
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

    fn label_set(&self, path: SeriesId, labels: &LabelKey) -> Found {
        let Some(key) =
            self.catalog.get(path).map(|it| &it.key).filter(|it| it.place != Place::Overflow)
        else {
            return Ok(Placement { series: path, ..Placement::default() });
        };
        let find = |labels: Option<LabelKey>, placement: Placement| {
            let key = (key.shown, labels);
            let series = *self.index.label_sets.get(&key).ok_or(Missing::LabelSet(key.0, key.1))?;
            Ok(Placement { series, ..placement })
        };
        let found = find(Some(labels.clone()), Placement::default());
        match self.refusal(Cap::LabelSets) {
            Some(why) if found.is_err() => find(None, why),
            _ => found,
        }
    }
}
