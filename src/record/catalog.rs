//! Gives each name, call path and label set its node, within the caps.

use std::collections::HashMap;
use std::sync::Arc;

use super::node::{NameRecord, Node};
use super::{LabelKey, Store};
use crate::Loss;
use crate::snapshot::{MAX_DEPTH, Place};
use crate::sync::{lock, unpoisoned};

pub(crate) type NodeId = u32;

/// The name of the series that takes every run-time name past the cap.
const OVERFLOW_NAME: &str = "(other names)";

/// What a call is made under: a path's node, or one of two places that have none.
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
    pub(crate) site: Option<(&'a str, u32)>,
    /// Names in the source are bounded by the program's size. Only the others are capped.
    pub(crate) made_at_run_time: bool,
}

/// The node that a call is filed under.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Filed {
    pub(crate) node: NodeId,
    /// Which cap made it an overflow series, if one did.
    pub(crate) overflow: Option<Loss>,
    pub(crate) for_lack_of_memory: bool,
}

#[derive(Debug, Default)]
pub(super) struct Catalog {
    pub(super) names: Vec<Arc<NameRecord>>,
    /// A node comes after its parent, and a labelled node after its path.
    pub(super) nodes: Vec<Arc<Node>>,
    /// By target, then name, so that a look-up needs no allocation.
    name_ids: HashMap<Box<str>, HashMap<Box<str>, usize>>,
    paths: HashMap<(Place, usize), NodeId>,
    /// `None` for a path's overflow series.
    label_sets: HashMap<(NodeId, Option<LabelKey>), NodeId>,
    /// How many more run-time names, nested paths and label sets may be added.
    room: [usize; 3],
}

#[derive(Clone, Copy)]
enum Cap {
    Names,
    Paths,
    LabelSets,
}

/// Why a look-up that may not add anything has no answer.
enum Missing {
    Name(Box<str>, Box<str>, Option<Cap>),
    Path(Place, usize, Option<Cap>),
    LabelSet(NodeId, Option<LabelKey>),
}

impl Store {
    /// The node of a name under a parent. Recursion folds onto the ancestor with the same name.
    pub(crate) fn file(&self, under: Under, key: NameKey<'_>) -> Filed {
        let filed = self.find_or_add(|catalog, spent| catalog.find_path(under, key, spent));
        if let Some((file, line)) = key.site
            && filed.overflow != Some(Loss::NameOverflow)
            && let Some(node) = self.node(filed.node)
        {
            lock(&node.name.sites).insert(format!("{file}:{line}"));
        }
        filed
    }

    /// The node of a path's calls with these labels.
    pub(crate) fn file_labels(&self, path: NodeId, labels: &LabelKey) -> Filed {
        let mut in_order = LabelKey::new();
        in_order.update(labels);
        self.find_or_add(|catalog, spent| catalog.find_label_set(path, &in_order, spent))
    }

    /// Counts a call that a cap sent to an overflow series.
    #[inline(always)]
    pub(crate) fn count_overflow(&self, filed: Filed) {
        if let Some(loss) = filed.overflow {
            self.lose(loss);
            if filed.for_lack_of_memory {
                self.lose(Loss::MemoryLimit);
            }
        }
    }

    /// Past a cap every call comes here, so finding takes only the read lock.
    fn find_or_add(&self, find: impl Fn(&Catalog, bool) -> Result<Filed, Missing>) -> Filed {
        let spent = self.shared.budget.is_spent();
        if let Ok(filed) = find(&self.catalog(), spent) {
            return filed;
        }
        let mut catalog = unpoisoned(self.shared.catalog.write());
        loop {
            match find(&catalog, spent) {
                Ok(filed) => return filed,
                Err(missing) => catalog.add(missing),
            }
        }
    }
}

impl Catalog {
    pub(super) fn new(max_series: usize) -> Self {
        Self { room: [max_series; 3], ..Self::default() }
    }

    /// `None` if there is room under `cap`, or else how the refusal is counted.
    fn refusal(&self, cap: Cap, spent: bool) -> Option<Filed> {
        let loss = [Loss::NameOverflow, Loss::PathOverflow, Loss::LabelOverflow][cap as usize];
        let full = self.room[cap as usize] == 0;
        (full || spent).then_some(Filed {
            node: 0,
            overflow: Some(loss),
            for_lack_of_memory: !full,
        })
    }

    fn find_name(&self, target: &str, name: &str, cap: Option<Cap>) -> Result<usize, Missing> {
        let known = self.name_ids.get(target).and_then(|names| names.get(name));
        known.copied().ok_or_else(|| Missing::Name(target.into(), name.into(), cap))
    }

    fn find_node(&self, place: Place, name: usize, cap: Option<Cap>) -> Result<Filed, Missing> {
        let node = *self.paths.get(&(place, name)).ok_or(Missing::Path(place, name, cap))?;
        Ok(Filed { node, ..Filed::default() })
    }

    fn find_path(&self, under: Under, key: NameKey<'_>, spent: bool) -> Result<Filed, Missing> {
        let overflow = |name, why: Filed| {
            self.find_node(Place::Overflow, name, None)
                .map(|found| Filed { node: found.node, ..why })
        };
        let cap = key.made_at_run_time.then_some(Cap::Names);
        let name = self.find_name(key.target, key.name, cap);
        if let (Err(_), Some(why)) = (&name, cap.and_then(|cap| self.refusal(cap, spent))) {
            return overflow(self.find_name("", OVERFLOW_NAME, None)?, why);
        }
        let name = name?;

        let parent = match under {
            Under::ROOT => return self.find_node(Place::Root, name, None),
            Under::DETACHED => return self.find_node(Place::Detached, name, None),
            Under(parent) => &self.nodes[parent as usize],
        };
        let past_cap = Filed { overflow: Some(Loss::PathOverflow), ..Filed::default() };
        if parent.place == Place::Overflow {
            return overflow(name, past_cap);
        }
        let ancestors =
            std::iter::successors(Some(parent), |node| Some(&self.nodes[node.place.parent()?]));
        if let Some(same) = ancestors.clone().find(|node| node.name.id == name) {
            return Ok(Filed { node: same.id, ..Filed::default() });
        }
        let too_deep = (ancestors.count() >= MAX_DEPTH).then_some(past_cap);
        let found = self.find_node(Place::ChildOf(parent.id as usize), name, Some(Cap::Paths));
        match too_deep.or(self.refusal(Cap::Paths, spent)) {
            Some(why) if found.is_err() => overflow(name, why),
            _ => found,
        }
    }

    fn find_label_set(&self, path: NodeId, key: &LabelKey, spent: bool) -> Result<Filed, Missing> {
        let find = |key: Option<LabelKey>, filed: Filed| {
            let key = (path, key);
            let node = *self.label_sets.get(&key).ok_or(Missing::LabelSet(key.0, key.1))?;
            Ok(Filed { node, ..filed })
        };
        if self.nodes[path as usize].place == Place::Overflow {
            return Ok(Filed { node: path, ..Filed::default() });
        }
        let found = find(Some(key.clone()), Filed::default());
        match self.refusal(Cap::LabelSets, spent) {
            Some(why) if found.is_err() => find(None, why),
            _ => found,
        }
    }

    fn add(&mut self, missing: Missing) {
        let id = self.nodes.len() as NodeId;
        let cap = match missing {
            Missing::Name(target, name, cap) => {
                let record = NameRecord::new(self.names.len(), &target, &name);
                self.name_ids.entry(target).or_default().insert(name, record.id);
                self.names.push(Arc::new(record));
                cap
            }
            Missing::Path(place, name, cap) => {
                self.nodes.push(Arc::new(Node::path(id, place, self.names[name].clone())));
                self.paths.insert((place, name), id);
                cap
            }
            Missing::LabelSet(path, key) => {
                self.nodes.push(Arc::new(self.nodes[path as usize].labelled(id, key.clone())));
                let cap = key.is_some().then_some(Cap::LabelSets);
                self.label_sets.insert((path, key), id);
                cap
            }
        };
        if let Some(cap) = cap {
            self.room[cap as usize] -= 1;
        }
    }
}
