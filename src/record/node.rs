use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::slowest::Slowest;
use super::tally::Tally;
use super::work::WorkRecord;
use super::{LabelKey, NodeId, Store};
use crate::histogram::SharedHistogram;
use crate::snapshot::{Labels, Place, overflow_labels};
use crate::sync::{Mutex, lock};

/// What all the nodes of one target and name share.
#[derive(Debug)]
pub(super) struct NameRecord {
    pub(super) id: usize,
    pub(super) target: String,
    pub(super) name: String,
    pub(super) sites: Mutex<BTreeSet<String>>,
    pub(super) slowest: Mutex<Slowest>,
    pub(super) work: Mutex<WorkRecord>,
}

impl NameRecord {
    pub(super) fn new(id: usize, target: &str, name: &str) -> Self {
        let (target, name) = (target.to_owned(), name.to_owned());
        let (sites, slowest, work) = Default::default();
        Self { id, target, name, sites, slowest, work }
    }
}

/// Which of a node's histograms a sample belongs in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Succeeded,
    Failed,
    Busy,
    Entry,
    /// Stream time on the device with this ordinal.
    #[allow(dead_code, reason = "only the cuda feature records these")]
    Gpu(u32),
}

/// A call path, or one label set of a call path.
#[derive(Debug)]
pub(crate) struct Node {
    pub(super) id: NodeId,
    /// The node of its path, which is itself unless it has labels.
    pub(super) path: NodeId,
    /// `ChildOf` holds a node's id here.
    pub(super) place: Place,
    pub(super) name: Arc<NameRecord>,
    /// `None` for an overflow series.
    pub(crate) key: Option<LabelKey>,
    /// Writers lock this once per tally, and for samples that their tally cannot take.
    pub(super) samples: Mutex<Samples>,
    /// The tally of the threads that memory allows none of their own, and their turn to write it.
    pub(super) shared_tally: Mutex<Option<Arc<Tally>>>,
}

#[derive(Debug, Default)]
pub(super) struct Samples {
    pub(super) tallies: Vec<Arc<Tally>>,
    pub(super) shared: BTreeMap<Kind, SharedHistogram>,
}

impl Node {
    pub(super) fn path(id: NodeId, place: Place, name: Arc<NameRecord>) -> Self {
        let key = (place != Place::Overflow).then(LabelKey::new);
        let (samples, shared_tally) = Default::default();
        Self { id, path: id, place, name, key, samples, shared_tally }
    }

    pub(super) fn labelled(&self, id: NodeId, key: Option<LabelKey>) -> Self {
        Self { path: self.id, key, ..Self::path(id, self.place, self.name.clone()) }
    }

    pub(super) fn labels(&self, store: &Store) -> Labels {
        self.key.as_ref().map_or_else(overflow_labels, |key| key.labels(&store.group_by))
    }

    pub(super) fn new_tally(&self) -> Arc<Tally> {
        let tally = Arc::new(Tally::new(self.id, self.place.parent().map(|id| id as NodeId)));
        lock(&self.samples).tallies.push(tally.clone());
        tally
    }

    /// Records a sample from any thread, under the lock.
    #[cfg(feature = "cuda")]
    pub(crate) fn record(&self, store: &Store, kind: Kind, ns: u64) {
        self.record_after(store, kind, ns, None);
    }

    /// Records a sample under the lock. The bucket of `full` that had no room for it moves along.
    pub(super) fn record_after(&self, store: &Store, kind: Kind, ns: u64, full: Option<&Tally>) {
        let mut samples = lock(&self.samples);
        let shared = samples.shared.entry(kind).or_default();
        let before = shared.bytes();
        if let Some(tally) = full {
            tally.spill(store.geometry, kind, ns, shared);
        }
        shared.record(store.geometry, ns);
        store.shared.budget.charge(shared.bytes() - before);
    }
}
