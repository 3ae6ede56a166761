use serde::{Deserialize, Serialize};

use super::{Unit, ratio};
use crate::snapshot::{Paces, Totals, WorkCell, WorkKind};

/// The exact totals of some calls, and their rates.
///
/// A rate is total work over total time, of the calls that declared that amount. It is `None` if
/// none did, or if they took no time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rates {
    /// How many calls there were.
    pub calls: u64,
    /// Their time, added up.
    pub time_ns: u128,
    /// Their `work.elements`, added up.
    pub elements: u128,
    /// Their `work.bytes`, added up.
    pub bytes: u128,
    /// Their `work.flops`, added up.
    pub flops: u128,
    /// Time over calls.
    pub mean_ns: Option<f64>,
    /// Elements over time.
    pub elements_per_second: Option<f64>,
    /// Bytes over time.
    pub bytes_per_second: Option<f64>,
    /// FLOP over time.
    pub flops_per_second: Option<f64>,
}

impl Rates {
    /// The total in one unit.
    pub(crate) fn amount(&self, unit: Unit) -> u128 {
        [self.elements, self.bytes, self.flops][unit as usize]
    }

    /// The rate in one unit.
    pub(crate) fn per_second(&self, unit: Unit) -> Option<f64> {
        [self.elements_per_second, self.bytes_per_second, self.flops_per_second][unit as usize]
    }

    /// By stream time where there is one, and otherwise by wall time.
    pub(super) fn of(cells: &[&WorkCell]) -> Self {
        Self::by(cells, |cell| &cell.paces)
    }

    pub(super) fn by(cells: &[&WorkCell], time: fn(&WorkCell) -> &Paces) -> Self {
        let (mut all, mut declaring) = (Totals::default(), [Totals::default(); 3]);
        for cell in cells {
            let totals = Totals::sum(time(cell).values());
            all.merge(&totals);
            cell.kind.units.iter().for_each(|&unit| declaring[unit as usize].merge(&totals));
        }
        let [elements, bytes, flops] = all.amounts;
        let [elements_per_second, bytes_per_second, flops_per_second] =
            [0, 1, 2].map(|at| ratio(all.amounts[at] as f64 * 1e9, declaring[at].ns as f64));
        Self {
            calls: all.calls,
            time_ns: all.ns,
            elements,
            bytes,
            flops,
            mean_ns: ratio(all.ns as f64, all.calls as f64),
            elements_per_second,
            bytes_per_second,
            flops_per_second,
        }
    }
}

/// The sizes from one power of two up to the next. Zero is a class of its own.
///
/// A call's size is its elements, or failing that its bytes, or failing that its FLOP.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SizeClass {
    /// What the sizes count.
    pub unit: Unit,
    /// The least size in the class.
    pub least: u64,
    /// The greatest size in the class.
    pub most: u64,
}

impl SizeClass {
    pub(super) fn of(kind: &WorkKind) -> Option<Self> {
        let most = u64::MAX.checked_shr(64u32.saturating_sub(kind.size_bits?.into())).unwrap_or(0);
        Some(Self { unit: *kind.units.first()?, least: most - most / 2, most })
    }
}
