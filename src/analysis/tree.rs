use std::cmp::Reverse;
use std::ops::Deref;
use std::time::Duration;

use super::own_cost::OwnCost;
use crate::histogram::duration;
use crate::snapshot::{Cell, Name, Path, Place};
use crate::sorting::Sorting;
use crate::{Distribution, Series, Snapshot};

/// The calls of a snapshot, arranged by who called whom.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let recorder = tracing_latency::Recorder::builder().build()?;
/// tracing::subscriber::with_default(tracing_subscriber::registry().with(recorder.layer()), || {
///     let _request = tracing::info_span!("request").entered();
///     tracing::info_span!("query").in_scope(|| {});
///     tracing::info_span!("query").in_scope(|| {});
/// });
///
/// let tree = recorder.snapshot().tree();
/// assert_eq!(tree.roots()[0].name(), "request");
/// assert_eq!(tree.find(&["request", "query"]).unwrap().wall().count(), 2);
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CallTree {
    roots: Vec<Node>,
    detached: Vec<Node>,
    overflow: Vec<Node>,
}

/// One call path: a name, reached through one chain of ancestors.
///
/// It dereferences to the [`Series`] of the calls on this path, whatever their labels. Entries are
/// kept by name, so [`Series::entry`] covers the name's other paths too.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    series: Series,
    label_sets: Vec<Series>,
    children: Vec<Node>,
    pub(crate) self_ns: u128,
    pub(crate) own_cost: OwnCost,
    /// An index into the snapshot's names.
    pub(crate) name_index: usize,
}

impl Snapshot {
    /// The call tree. Each path has its own percentiles and self time.
    pub fn tree(&self) -> CallTree {
        let (shown, own_costs) = (self.paths_to_show(), self.own_costs());
        let mut tree = CallTree::default();
        let mut children = vec![Vec::new(); self.paths.len()];
        let mut has_node = vec![false; self.names.len()];
        // Backwards, so that each path's children are complete before it takes them.
        for (index, path) in self.paths.iter().enumerate().rev().filter(|&(index, _)| shown[index])
        {
            let mut node = Node::new(&self.names[path.name], path);
            node.own_cost = own_costs[index];
            node.children = std::mem::take(&mut children[index]);
            node.children.reverse();
            has_node[path.name] = true;
            match path.place {
                Place::Root => tree.roots.push(node),
                Place::ChildOf(parent) => children[parent].push(node),
                Place::Detached => tree.detached.push(node),
                Place::Overflow => tree.overflow.push(node),
            }
        }
        tree.roots.reverse();
        for (index, name) in self.names.iter().enumerate() {
            if !has_node[index] && has_news(name) {
                tree.detached.push(Node::new(name, &Path { name: index, ..Path::default() }));
            }
        }
        for nodes in [&mut tree.detached, &mut tree.overflow] {
            nodes.order_by(|a, b| (a.name(), a.target()).cmp(&(b.name(), b.target())));
        }
        tree
    }

    /// The paths with samples, one path of each name that is only open, and their ancestors.
    fn paths_to_show(&self) -> Vec<bool> {
        let mut shown = vec![false; self.paths.len()];
        let mut has_path = vec![false; self.names.len()];
        let mut show = |index: usize, has_path: &mut [bool]| {
            let mut next = Some(index);
            while let Some(index) = next.filter(|&index| !shown[index]) {
                shown[index] = true;
                has_path[self.paths[index].name] = true;
                next = self.paths[index].place.parent();
            }
        };
        for (index, path) in self.paths.iter().enumerate() {
            if path.self_ns > 0 || path.cells.iter().any(|cell| !cell.is_empty()) {
                show(index, &mut has_path);
            }
        }
        for (index, path) in self.paths.iter().enumerate() {
            if !has_path[path.name] && has_news(&self.names[path.name]) {
                show(index, &mut has_path);
            }
        }
        shown
    }
}

/// Whether a name is worth showing even if none of its calls completed.
fn has_news(name: &Name) -> bool {
    name.in_flight > 0 || !name.entry.is_empty()
}

impl CallTree {
    /// The outermost spans and scopes, in the order in which they first ran.
    pub fn roots(&self) -> &[Node] {
        &self.roots
    }

    /// What has no place in the tree, sorted by name: timers and recorded durations.
    pub fn detached(&self) -> &[Node] {
        &self.detached
    }

    /// For each name, the calls whose own path was past a cap.
    pub fn overflow(&self) -> &[Node] {
        &self.overflow
    }

    /// Sorts every list of siblings. What is outside the tree is ranked among the roots.
    pub(crate) fn sorted(mut self, order: super::select::Order) -> Self {
        fn sort(nodes: &mut [Node], order: super::select::Order) {
            nodes.order_by_key(|node| order.key(node, node.self_ns));
            for node in nodes {
                node.label_sets.order_by_key(|series| order.key(series, 0));
                sort(&mut node.children, order);
            }
        }
        self.roots.append(&mut self.detached);
        sort(&mut self.roots, order);
        sort(&mut self.overflow, order);
        self
    }

    /// The node that these names lead to, starting from a root.
    pub fn find(&self, path: &[&str]) -> Option<&Node> {
        let (root, rest) = path.split_first()?;
        let root = self.roots.iter().find(|node| node.name() == *root)?;
        rest.iter().try_fold(root, |node, name| node.children.iter().find(|c| c.name() == *name))
    }
}

impl Node {
    fn new(name: &Name, path: &Path) -> Self {
        let label_set = |cell: &Cell| Series {
            target: name.target.clone(),
            name: name.name.clone(),
            cell: cell.clone(),
            wall: cell.wall(),
            entry: Distribution::default(),
        };
        let mut label_sets = Vec::new();
        if path.cells.iter().any(|cell| !cell.labels.is_empty()) {
            label_sets.extend(path.cells.iter().map(label_set));
            label_sets.order_by_key(|series| Reverse(series.wall.sum_ns()));
        }
        Self {
            series: Series::new(name, &path.cells),
            label_sets,
            children: Vec::new(),
            self_ns: path.self_ns,
            own_cost: OwnCost::default(),
            name_index: path.name,
        }
    }

    /// The paths directly under this one, in the order in which they first ran.
    pub fn children(&self) -> &[Node] {
        &self.children
    }

    /// This path's calls split by labels, most total time first. Empty if none had a label.
    pub fn label_sets(&self) -> &[Series] {
        &self.label_sets
    }

    /// Busy time less the time in spans and scopes nested on the same thread.
    pub fn self_time(&self) -> Duration {
        duration(self.self_ns)
    }
}

impl Deref for Node {
    type Target = Series;

    fn deref(&self) -> &Series {
        &self.series
    }
}
