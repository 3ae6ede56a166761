use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::advice::{Evidence, advise};
use super::fit::{Fit, points};
use super::typical::Typical;
use super::{Advice, Bound, Rates, RoofSource, SizeClass, Unit, group, ratio, roofline};
use crate::snapshot::{Name, WorkCell};
use crate::{Direction, Roof, Snapshot};

/// A coefficient of variation above this is unstable.
const STABLE_CV: f64 = 0.15;

/// How far work is from the limits of its machine.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Bottlenecks {
    /// One for each name, backend and size class, sound or not. The least efficient come first, and
    /// those without an efficiency last.
    pub findings: Vec<Finding>,
    /// The findings, counted.
    pub summary: BottleneckSummary,
}

/// The findings of a snapshot, counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BottleneckSummary {
    /// How many have an efficiency.
    pub judged: usize,
    /// How many are [`Severity::Critical`].
    pub critical: usize,
    /// How many are [`Severity::Severe`].
    pub severe: usize,
    /// How many are [`Severity::Moderate`].
    pub moderate: usize,
    /// How many are unstable, whatever their efficiency.
    pub unstable: usize,
    /// The mean of the efficiencies, each counting once.
    pub mean_efficiency: Option<f64>,
    /// The least efficiency.
    pub least_efficiency: Option<f64>,
    /// The best efficiency.
    pub best_efficiency: Option<f64>,
}

/// How far below its roof work is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Severity {
    /// Below 75%.
    Moderate,
    /// Below 50%.
    Severe,
    /// Below 25%.
    Critical,
}

/// The calls of one name, backend and size class that did not fail, on a roofline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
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
    /// Whether those transfers used page-locked host memory, if that is known.
    pub pinned: Option<bool>,
    /// The sizes of its calls.
    pub size: SizeClass,
    /// Their mean.
    pub mean_size: f64,
    /// What they achieved.
    pub rates: Rates,
    /// FLOP per byte: its place along a roofline plot. `None` without bytes or without FLOP.
    pub intensity: Option<f64>,
    /// The peaks that it is judged against. Both are unknown if there is no `roof_source`.
    pub roof: Roof,
    /// Where those come from.
    pub roof_source: Option<RoofSource>,
    /// Achieved over attainable, where 1 is the roof. It is not capped. `None` without bytes or
    /// FLOP, without time, or without a peak for each of the two that it has.
    pub efficiency: Option<f64>,
    /// Which part of the roof is above it.
    pub bound: Option<Bound>,
    /// `None` at 75% or more, and without an efficiency.
    pub severity: Option<Severity>,
    /// The standard deviation of time per unit of work over its mean, less the calls more than 1.5
    /// interquartile ranges outside the quartiles. The unit is FLOP, or failing that bytes, or
    /// failing that elements. `None` with fewer than ten calls.
    pub cv: Option<f64>,
    /// Whether `cv` is above 15%.
    pub unstable: bool,
    /// What its figures suggest, with the likeliest cause first.
    pub advice: Vec<Advice>,
}

impl Snapshot {
    /// Judges each name, backend and size class against the [peak](crate::Peak) that was set, or
    /// its device's.
    ///
    /// Time is stream time for calls that have one, and wall time for the others.
    pub fn bottlenecks(&self) -> Bottlenecks {
        let comparisons = self.comparisons();
        let all = self.names.iter().flat_map(|name| &name.work.cells);
        let pinned = group(all, |kind| {
            Some((kind.transfer?, SizeClass::of(kind)?)).filter(|_| kind.pinned == Some(true))
        });
        let pinned: BTreeMap<_, _> =
            pinned.into_iter().map(|(key, cells)| (key, Rates::of(&cells))).collect();

        let mut findings = Vec::new();
        for name in &self.names {
            let first = comparisons.partition_point(|each| each.name < name.name);
            let last = comparisons.partition_point(|each| each.name <= name.name);
            let series = group(&name.work.cells, |kind| {
                let key = (&kind.backend, kind.device, kind.transfer, kind.pinned, &kind.units);
                (!kind.failed).then_some((key, *kind.units.first()?))
            });
            for ((_, unit), cells) in series {
                let line = Fit::new(&points(&cells, unit, |cell| &cell.paces)).map(|fit| fit.line);
                for (size, cells) in group(cells, SizeClass::of) {
                    let mut finding = Finding::new(self, name, size, &cells);
                    let like_it = finding.transfer.and_then(|way| pinned.get(&(way, size)));
                    let evidence = Evidence {
                        line,
                        comparisons: &comparisons[first..last],
                        pinned_bytes_per_second: like_it.and_then(|rates| rates.bytes_per_second),
                        copies_inside: cells.iter().any(|cell| cell.kind.copies_inside),
                    };
                    finding.advice = advise(&finding, &evidence);
                    findings.push(finding);
                }
            }
        }
        // The bits of positive floats are in the order of their values.
        findings.sort_by_cached_key(|finding| {
            let efficiency = finding.efficiency.map_or(u64::MAX, f64::to_bits);
            let key = (finding.name.clone(), finding.target.clone());
            (efficiency, finding.advice.is_empty(), key)
        });
        Bottlenecks { summary: BottleneckSummary::new(&findings), findings }
    }
}

impl Finding {
    /// There must be at least one cell.
    fn new(snapshot: &Snapshot, name: &Name, size: SizeClass, cells: &[&WorkCell]) -> Self {
        let (kind, rates) = (&cells[0].kind, Rates::of(cells));
        let (roof, roof_source) = roofline::roof(snapshot, kind).unzip();
        // A copy within a device reads each byte and writes it.
        let passes = if kind.transfer == Some(Direction::DeviceToDevice) { 2.0 } else { 1.0 };
        let judged =
            roof.and_then(|roof| roofline::efficiency(&rates, passes * rates.bytes as f64, roof));
        let (efficiency, bound) = judged.unzip();
        let typical = Typical::of(cells, |cell| &cell.paces);
        let cv = typical.and_then(|typical| typical.cv());
        let amount = |unit: Unit| rates.amount(unit) as f64;
        Self {
            name: name.name.clone(),
            target: name.target.clone(),
            backend: kind.backend.clone(),
            device: kind.device,
            transfer: kind.transfer,
            pinned: kind.pinned,
            size,
            mean_size: ratio(amount(size.unit), rates.calls as f64).unwrap_or_default(),
            intensity: ratio(amount(Unit::Flops), amount(Unit::Bytes)).filter(|&each| each > 0.0),
            roof: roof.unwrap_or_default(),
            roof_source,
            efficiency,
            bound,
            severity: efficiency.and_then(Severity::of),
            cv,
            // The margin keeps a rounding error from tipping exactly 15% over.
            unstable: cv.is_some_and(|cv| cv > STABLE_CV + 1e-12),
            advice: Vec::new(),
            rates,
        }
    }
}

impl Severity {
    fn of(efficiency: f64) -> Option<Self> {
        let limits = [(0.25, Self::Critical), (0.5, Self::Severe), (0.75, Self::Moderate)];
        limits.into_iter().find(|&(limit, _)| efficiency < limit).map(|(_, severity)| severity)
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Moderate => "Moderate",
            Self::Severe => "Severe",
            Self::Critical => "Critical",
        })
    }
}

impl BottleneckSummary {
    fn new(findings: &[Finding]) -> Self {
        let efficiencies = || findings.iter().filter_map(|finding| finding.efficiency);
        let count = |level| findings.iter().filter(|each| each.severity == Some(level)).count();
        let judged = efficiencies().count();
        Self {
            judged,
            critical: count(Severity::Critical),
            severe: count(Severity::Severe),
            moderate: count(Severity::Moderate),
            unstable: findings.iter().filter(|finding| finding.unstable).count(),
            mean_efficiency: ratio(efficiencies().sum(), judged as f64),
            least_efficiency: efficiencies().reduce(f64::min),
            best_efficiency: efficiencies().reduce(f64::max),
        }
    }
}
