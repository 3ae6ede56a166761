//! The samples that changed series when a label ended, after metrics may have shown them.

use crate::Distribution;
use crate::histogram::Geometry;
use crate::snapshot::Cell;

/// Metrics correct for these, so that a counter neither jumps nor falls when samples move. Each field
/// is one sum, however many changes there have been.
#[derive(Debug, Clone, Default)]
pub(super) struct Moved {
    /// Those of its samples that were shown under other labels.
    pub(super) came: Cell,
    /// Samples that were shown under its name and labels, and have lost those on another path.
    pub(super) went: Cell,
}

impl Moved {
    pub(super) fn merge(&mut self, other: &Self) {
        self.came.merge(&other.came);
        self.went.merge(&other.went);
    }

    pub(super) fn coarsen(&mut self, geometry: Geometry) {
        self.came.coarsen(geometry);
        self.went.coarsen(geometry);
    }

    pub(super) fn bytes(&self) -> usize {
        let all = self.came.histograms().chain(self.went.histograms());
        size_of::<Self>() + all.map(Distribution::packed_bytes).sum::<usize>()
    }
}
