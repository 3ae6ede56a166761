//! Which times are too short to trust, because timing them took a good part of them.

use crate::histogram::Geometry;
use crate::snapshot::{Name, descendants};
use crate::{Distribution, Snapshot};

/// A time is trusted from this many times our cost.
const MARGIN: u64 = 10;
/// A scope or a timer costs about this many times less than a span.
const GUARDS_PER_SPAN: u64 = 4;

/// An estimate of what timing adds to one call of a path. The default is nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct OwnCost {
    call_ns: u64,
    /// For the calls inside a typical one.
    nested_ns: u64,
}

impl OwnCost {
    /// Those of these calls' times that are below this are too short to trust.
    pub(crate) fn trusted_from_ns(self, calls: &Distribution) -> u64 {
        let with_nested = self.call_ns.saturating_add(self.nested_ns).saturating_mul(MARGIN);
        // The nested cost is that of a typical call: a faster one probably had fewer children.
        if calls.percentile_ns(50.0).is_some_and(|median| median < with_nested) {
            with_nested
        } else {
            self.call_ns.saturating_mul(MARGIN)
        }
    }

    /// The cost without that of nested calls.
    pub(crate) fn alone(self) -> Self {
        Self { nested_ns: 0, ..self }
    }
}

impl Snapshot {
    /// The cost for each path, in order.
    pub(crate) fn own_costs(&self) -> Vec<OwnCost> {
        let children = self.children_by_path();
        let mut costs = vec![OwnCost::default(); self.paths.len()];
        // For each path, the cost of all the calls under it. Children come after their parent.
        let mut below = vec![0.0; self.paths.len()];
        for (index, path) in self.paths.iter().enumerate().rev() {
            let calls: f64 = path.cells.iter().map(|cell| cell.completed() as f64).sum();
            // Children cost a typical call no more than the time that it spent in them. They may
            // be in a few large calls, in one that is still open, or have outlived their parent.
            let most = self.typical_time_below(&children, index).unwrap_or(0.0);
            let nested = f64::min(below[index] / calls.max(1.0), most);
            let call_ns = self.call_cost_ns(&self.names[path.name]);
            costs[index] = OwnCost { call_ns, nested_ns: nested as u64 };
            if let Some(parent) = path.place.parent() {
                below[parent] += calls * (call_ns as f64 + nested);
            }
        }
        costs
    }

    /// How long a call of a path in the band of its median spends in other calls.
    fn typical_time_below(&self, children: &[Vec<usize>], path: usize) -> Option<f64> {
        children[path].first()?;
        let band = Geometry::BANDS.index(self.paths[path].wall().percentile_ns(50.0)?);
        let own = self.paths[path].part(0, band);
        let below = descendants(children, path).into_iter().skip(1);
        let below = below.map(|(at, level)| self.paths[at].part(level, band).total_ns() as f64);
        Some((below.sum::<f64>() + own.untracked_ns as f64) / own.calls.max(1) as f64)
    }

    fn call_cost_ns(&self, name: &Name) -> u64 {
        let span = self.span_cost_ns.unwrap_or(0);
        match (name.target.is_empty(), name.sites.is_empty()) {
            (false, _) => span,
            (true, false) => span / GUARDS_PER_SPAN,
            // A recorded duration, which was measured without us.
            (true, true) => 0,
        }
    }
}
