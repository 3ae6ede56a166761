//! Takes label sets out of use when one of their labels ends.
//!
//! The samples of a *retired* label set move to its *successor*: the series of the same path that has
//! only the labels that are left. Its number is freed later, once no open call refers to it.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::moved::Moved;
use super::periods::Periods;
use super::series::{SeriesKey, StoredSeries};
use super::{LabelMask, SeriesId, Store, Threads};

/// How long a retired label set keeps its number at least. A thread may have looked the number up and
/// not yet stored it in a slot, where we would see it. If it takes longer than this to do so, its call
/// is still counted under the right name and path, but may get the wrong labels.
const GRACE_NS: u64 = 1_000_000_000;

/// The label sets that are retired and not yet free.
#[derive(Debug, Default)]
pub(crate) struct Retired {
    sets: Vec<(SeriesId, Arc<StoredSeries>)>,
    /// The tick of the latest retirement.
    since: u64,
}

impl Retired {
    /// Retires the label sets of which `kept` gives the labels to keep. `forget` must have every
    /// thread forget their numbers. Gives the series that each one's calls went to.
    pub(super) fn retire(
        &mut self,
        store: &Store,
        threads: &Threads,
        mut kept: impl FnMut(&SeriesKey) -> Option<LabelMask>,
        forget: impl FnOnce(),
    ) -> HashMap<SeriesId, SeriesId> {
        let (retired, mut successors) =
            (store.catalog.retire(&mut kept, &store.budget), HashMap::new());
        if retired.is_empty() {
            return successors;
        }
        forget();
        threads.gather(store);
        // Metrics add up the paths of a name, so a label set may live on in them through another path.
        let mut in_use = HashMap::new();
        store
            .catalog
            .for_each(|id, it| _ = in_use.insert((it.key.name, it.key.labels.clone()), id));
        for (id, series) in &retired {
            let (key, mut samples) = (&series.key, take_samples(series, store));
            let moved = samples.moved.take().unwrap_or_default();
            let shown = samples.was_shown.then(|| (moved, samples.cell()));
            let successor = pass_on(samples, key, kept(key).unwrap_or_default(), store);
            successors.extend(successor.map(|successor| (*id, successor)));
            let Some((mut moved, all)) = shown else { continue };
            if let Some(&same_labels) = in_use.get(&(key.name, key.labels.clone())) {
                moved.went.merge(&all);
                add_moved(same_labels, &moved, store);
            }
            if let Some(successor) = successor {
                add_moved(successor, &Moved { came: all, ..Moved::default() }, store);
            }
        }
        let ids = HashSet::<_>::from_iter(retired.iter().map(|&(id, _)| id));
        for (path, series) in store.catalog.paths() {
            let successor =
                |id| ids.contains(&id).then(|| successors.get(&id).copied().unwrap_or(path));
            series.for_each_evidence(&store.budget, |calls| calls.relabel(successor));
        }
        self.sets.extend(retired);
        self.since = store.clock.now();
        successors
    }

    /// Lets new label sets have their numbers, except for those that `in_use` gives.
    pub(crate) fn free(
        &mut self,
        (store, threads): (&Store, &Threads),
        at_once: bool,
        in_use: impl FnOnce() -> HashSet<SeriesId>,
    ) {
        let is_due = at_once || store.clock.ns(store.clock.now().abs_diff(self.since)) >= GRACE_NS;
        if is_due && !self.sets.is_empty() {
            let in_use = in_use();
            // The calls that closed just before that search have left their samples with threads.
            threads.gather(store);
            for (id, series) in self.sets.extract_if(.., |(id, _)| !in_use.contains(id)) {
                store.catalog.free(id, &series.key, &store.budget);
                // A time from a GPU does not come in a drain, so a gather may have missed it.
                pass_on(take_samples(&series, store), &series.key, 0, store);
            }
            self.sets.shrink_to_fit();
        }
    }
}

fn take_samples(series: &StoredSeries, store: &Store) -> Periods {
    let empty = Periods::new(store.catalog.geometry, 0);
    series.change(&store.budget, |samples| std::mem::replace(samples, empty))
}

fn add_moved(series: SeriesId, moved: &Moved, store: &Store) {
    store.change(series, |samples| {
        samples.was_shown = true;
        samples.moved.get_or_insert_default().merge(moved);
    });
}

/// Moves the samples of a label set, if any, to the series of its path that has only the `kept` labels.
fn pass_on(
    mut samples: Periods,
    key: &SeriesKey,
    kept: LabelMask,
    store: &Store,
) -> Option<SeriesId> {
    let path = key.path;
    let successor = (key.labels.as_ref().filter(|_| !samples.is_empty()))
        .map(|labels| store.label_set(path, &labels.among(kept)).series);
    store.change(successor.unwrap_or(path), |successor| successor.absorb(samples, &store.clock));
    successor
}
