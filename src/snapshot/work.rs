//! The work that calls declared, as it is stored: by name, kind of call and pace.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::maps::subtract_each;
use crate::sorting::Sorting;

/// The backend of a call that names none, has no stream time and is no transfer.
pub(crate) const CPU: &str = "cpu";
/// The backend of any other call that names none.
pub(crate) const GPU: &str = "gpu";

/// Whether a backend's name says that it is a GPU. One such as `blas` may be either.
pub(crate) fn is_gpu(backend: &str) -> bool {
    let parts = [
        GPU, "cuda", "cublas", "cudnn", "metal", "mps", "vulkan", "opencl", "rocm", "hip", "sycl",
        "dx12",
    ];
    !is_cpu(backend) && parts.iter().any(|part| backend.contains(part))
}

/// Whether a backend is a way of using the CPU.
pub(crate) fn is_cpu(backend: &str) -> bool {
    let starts = [CPU, "simd", "scalar", "avx", "sse", "neon", "rayon", "parallel", "serial"];
    starts.iter().any(|start| backend.starts_with(start))
}

/// Which way a transfer copies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Direction {
    /// From the host to a device: `h2d` in `work.transfer`.
    #[serde(rename = "h2d")]
    HostToDevice,
    /// From a device to the host: `d2h` in `work.transfer`.
    #[serde(rename = "d2h")]
    DeviceToHost,
    /// Within a device, or between two: `d2d` in `work.transfer`.
    #[serde(rename = "d2d")]
    DeviceToDevice,
}

impl Direction {
    pub(crate) const ALL: [Self; 3] =
        [Self::HostToDevice, Self::DeviceToHost, Self::DeviceToDevice];

    /// Its value in the field `work.transfer`.
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::HostToDevice => "h2d",
            Self::DeviceToHost => "d2h",
            Self::DeviceToDevice => "d2d",
        }
    }
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.as_str().to_ascii_uppercase())
    }
}

/// What an amount of work counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// `work.elements`
    Elements,
    /// `work.bytes`
    Bytes,
    /// `work.flops`
    Flops,
}

impl Unit {
    /// In the order of the amounts in an array.
    pub(crate) const ALL: [Self; 3] = [Self::Elements, Self::Bytes, Self::Flops];
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["elements", "bytes", "FLOP"][*self as usize])
    }
}

/// The work of one name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NameWork {
    /// Sorted by kind, with no kind twice.
    pub(crate) cells: Vec<WorkCell>,
    /// The values that were refused, by field name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) refused: BTreeMap<String, Refused>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Refused {
    pub(crate) count: u64,
    /// The first such value, and what is wrong with it.
    pub(crate) first: String,
}

/// What the calls of one cell have in common.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct WorkKind {
    pub(crate) backend: String,
    /// The device that their stream time is from. Without one, their time is wall time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) device: Option<u32>,
    /// The amounts that they declared, in order. The first is a call's size.
    pub(crate) units: Vec<Unit>,
    /// How many bits their size has. `None` if they have none, or were past a cap.
    pub(crate) size_bits: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) transfer: Option<Direction>,
    /// Whether a transfer's host memory was page-locked, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pinned: Option<bool>,
    pub(crate) copies_inside: bool,
    pub(crate) failed: bool,
}

/// Totals by the [`pace`] of their calls, so that outliers can be set aside with their work.
pub(crate) type Paces = BTreeMap<u16, Totals>;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WorkCell {
    pub(crate) kind: WorkKind,
    /// By stream time if the kind has a device, and otherwise by wall time.
    pub(crate) paces: Paces,
    /// With a device, the same calls by the larger of stream time and wall time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) longer: Paces,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub(crate) calls: u64,
    pub(crate) ns: u128,
    /// Elements, bytes and FLOP.
    pub(crate) amounts: [u128; 3],
}

pub(crate) const PACES_PER_DOUBLING: usize = 16;
/// From 2^-64 to 2^64 nanoseconds per unit.
pub(crate) const PACES: u16 = 128 * PACES_PER_DOUBLING as u16;
/// Holds the calls whose own pace there was no memory for. They count in totals only.
pub(crate) const ANY_PACE: u16 = PACES;

/// The bucket of a time per unit of work: the exponent and first four bits of that quotient.
#[inline(always)]
pub(crate) fn pace(ns: u64, units: u64) -> u16 {
    // Through `i64`, which converts in one instruction.
    let float = |value: u64| value.min(i64::MAX as u64) as i64 as f64;
    let bits = ((float(ns) / float(units.max(1))).to_bits() >> 48) as u16;
    bits.saturating_sub((1023 - 64) * PACES_PER_DOUBLING as u16).min(PACES - 1)
}

impl Totals {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.ns = self.ns.saturating_add(other.ns);
        self.amounts = [0, 1, 2].map(|at| self.amounts[at].saturating_add(other.amounts[at]));
    }

    pub(crate) fn sum<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        parts.into_iter().for_each(|part| all.merge(part));
        all
    }

    fn since(&self, before: &Self) -> Option<Self> {
        let amount = |at: usize| self.amounts[at].checked_sub(before.amounts[at]);
        Some(Self {
            calls: self.calls.checked_sub(before.calls)?,
            ns: self.ns.checked_sub(before.ns)?,
            amounts: [amount(0)?, amount(1)?, amount(2)?],
        })
    }
}

pub(crate) fn merge_paces<'a>(
    paces: &mut Paces,
    more: impl IntoIterator<Item = (&'a u16, &'a Totals)>,
) {
    more.into_iter().for_each(|(&pace, totals)| paces.entry(pace).or_default().merge(totals));
}

impl WorkCell {
    pub(crate) fn totals(&self) -> Totals {
        Totals::sum(self.paces.values())
    }

    /// Its calls by the time that a caller who needs the result has to wait.
    pub(crate) fn by_longer_time(&self) -> &Paces {
        if self.kind.device.is_some() { &self.longer } else { &self.paces }
    }
}

impl NameWork {
    pub(crate) fn is_empty(&self) -> bool {
        self.cells.is_empty() && self.refused.is_empty()
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.cells.extend(other.cells.iter().cloned());
        self.sort_cells();
        for (field, more) in &other.refused {
            let none_yet = || Refused { count: 0, first: more.first.clone() };
            let refused = self.refused.entry(field.clone()).or_insert_with(none_yet);
            refused.count = refused.count.saturating_add(more.count);
        }
    }

    /// Sorts the cells, drops the empty ones, and makes one of those of the same kind.
    pub(crate) fn sort_cells(&mut self) {
        self.cells.retain(|cell| !cell.paces.is_empty());
        self.cells.order_by(|a, b| a.kind.cmp(&b.kind));
        self.cells.dedup_by(|next, kept| {
            let same = next.kind == kept.kind;
            if same {
                merge_paces(&mut kept.paces, &next.paces);
                merge_paces(&mut kept.longer, &next.longer);
            }
            same
        });
    }

    pub(crate) fn subtract(&mut self, before: &Self) -> Option<()> {
        for then in &before.cells {
            let at = self.cells.binary_search_by(|own| own.kind.cmp(&then.kind)).ok()?;
            subtract_each(&mut self.cells[at].paces, &then.paces, Totals::since)?;
            subtract_each(&mut self.cells[at].longer, &then.longer, Totals::since)?;
        }
        self.cells.retain(|cell| !cell.paces.is_empty());
        for (field, then) in &before.refused {
            let now = self.refused.get_mut(field)?;
            now.count = now.count.checked_sub(then.count)?;
        }
        self.refused.retain(|_, refused| refused.count > 0);
        Some(())
    }

    /// What is wrong with work that was read from a file, if anything is.
    pub(super) fn check(&self) -> Result<(), &'static str> {
        for cell @ WorkCell { kind, paces, longer } in &self.cells {
            if !kind.units.is_sorted_by(|a, b| a < b) {
                return Err("has units that are out of order");
            }
            if kind.size_bits.is_some_and(|bits| bits > 64 || kind.units.is_empty()) {
                return Err("has a size class that does not exist");
            }
            if paces.keys().chain(longer.keys()).any(|&pace| pace > ANY_PACE) {
                return Err("has a pace that does not exist");
            }
            let (totals, waited) = (cell.totals(), Totals::sum(cell.by_longer_time().values()));
            let declared: HashSet<_> = kind.units.iter().map(|&unit| unit as usize).collect();
            if (0..3).any(|at| totals.amounts[at] > 0 && !declared.contains(&at)) {
                return Err("has an amount that its calls did not declare");
            }
            if (totals.calls, totals.amounts) != (waited.calls, waited.amounts) {
                return Err("does not add up");
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paces_rise_with_time_per_unit_over_the_whole_range() {
        let rising = [(0, 1), (1, u64::MAX), (1, 2), (1, 0), (17, 16), (2, 1), (u64::MAX, 1)];
        let paces = rising.map(|(ns, units)| pace(ns, units));
        assert_eq!(paces, [0, 16, 1008, 1024, 1025, 1040, 2032]);
    }
}
