use serde::{Deserialize, Serialize};

use super::typical::Typical;
use super::{Rates, SizeClass, group, ratio};
use crate::snapshot::{WorkCell, WorkKind};
use crate::sorting::Sorting;
use crate::{Direction, Snapshot};

/// The work of one name on one backend. Failed calls count like any other.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Throughput {
    /// The span's name.
    pub name: String,
    /// The span's target. Empty for scopes, timers and recorded durations.
    pub target: String,
    /// Its `work.backend`, in lower case.
    pub backend: String,
    /// The CUDA device whose stream time this is by. `None` if it is by wall time.
    pub device: Option<u32>,
    /// Its direction, if the calls are transfers.
    pub transfer: Option<Direction>,
    /// Over all sizes.
    pub total: Rates,
    /// By size class, smallest first.
    pub sizes: Vec<SizeThroughput>,
}

/// The work of one name, backend and size class.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SizeThroughput {
    /// The sizes of its calls.
    pub size: SizeClass,
    /// Its totals and rates.
    pub rates: Rates,
    /// As [`Finding::cv`](super::Finding::cv). `None` too if its calls declared different fields.
    pub cv: Option<f64>,
}

/// Every copy to, from or within a device, whatever its name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfers {
    /// One for each direction that had a copy.
    pub directions: Vec<Transfer>,
    /// All directions together.
    pub overall: Transfer,
}

/// The copies in one direction, or in all.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfer {
    /// `None` for all directions together.
    pub direction: Option<Direction>,
    /// Their count, bytes, time and throughput.
    pub total: Rates,
    /// Bytes over count.
    pub mean_bytes: Option<f64>,
    /// Those known to use page-locked host memory.
    pub pinned: Rates,
    /// Those known to use pageable host memory.
    pub pageable: Rates,
}

impl Snapshot {
    /// Work over time for each name and backend, sorted by both.
    ///
    /// Time is stream time for calls that have one, and wall time for the others.
    pub fn throughput(&self) -> Vec<Throughput> {
        let mut names: Vec<_> = self.names.iter().collect();
        names.order_by_key(|name| (&name.name, &name.target));
        let each = names.into_iter().flat_map(|name| {
            let places =
                group(&name.work.cells, |kind| Some((kind.transfer, &kind.backend, kind.device)));
            places.into_iter().map(|((transfer, backend, device), cells)| Throughput {
                name: name.name.clone(),
                target: name.target.clone(),
                backend: backend.clone(),
                device,
                transfer,
                total: Rates::of(&cells),
                sizes: group(cells, SizeClass::of).into_iter().map(SizeThroughput::new).collect(),
            })
        });
        each.collect()
    }

    /// The calls that declared `work.transfer`, and the copies that a `GpuTimer` timed.
    pub fn transfers(&self) -> Transfers {
        let cells = self.names.iter().flat_map(|name| &name.work.cells);
        let directions = group(cells, |kind: &WorkKind| kind.transfer);
        let all: Vec<_> = directions.iter().flat_map(|(_, each)| each).copied().collect();
        Transfers {
            overall: Transfer::new(None, &all),
            directions: directions
                .iter()
                .map(|(way, each)| Transfer::new(Some(*way), each))
                .collect(),
        }
    }
}

impl SizeThroughput {
    fn new((size, cells): (SizeClass, Vec<&WorkCell>)) -> Self {
        let alike = cells.iter().all(|cell| cell.kind.units == cells[0].kind.units);
        let typical = Typical::of(&cells, |cell| &cell.paces).filter(|_| alike);
        Self { size, rates: Rates::of(&cells), cv: typical.and_then(|typical| typical.cv()) }
    }
}

impl Transfer {
    fn new(direction: Option<Direction>, cells: &[&WorkCell]) -> Self {
        let by_memory = group(cells.iter().copied(), |kind| kind.pinned);
        let [pinned, pageable] = [true, false].map(|pinned| {
            let found = by_memory.iter().find(|it| it.0 == pinned);
            found.map(|(_, each)| Rates::of(each)).unwrap_or_default()
        });
        let total = Rates::of(cells);
        let mean_bytes = ratio(total.bytes as f64, total.calls as f64);
        Self { direction, total, mean_bytes, pinned, pageable }
    }
}
