use serde::{Deserialize, Serialize};

use super::advice::{Evidence, advise};
use super::fit::{Fit, points};
use super::{Finding, Rates, Severity, SizeClass, group, ratio};
use crate::Snapshot;
use crate::sorting::Sorting;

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
        let pinned: Vec<_> =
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
                let points = &points(&cells, unit, |cell| &cell.paces);
                let line = Fit::new(points).map(|fit| fit.line);
                for (size, cells) in group(cells, SizeClass::of) {
                    let mut finding = Finding::new(self, name, size, &cells);
                    let like_it = finding
                        .transfer
                        .and_then(|way| pinned.iter().find(|it| it.0 == (way, size)));
                    let evidence = Evidence {
                        line,
                        points,
                        comparisons: &comparisons[first..last],
                        pinned_bytes_per_second: like_it
                            .and_then(|(_, rates)| rates.bytes_per_second),
                        copies_inside: cells.iter().any(|cell| cell.kind.copies_inside),
                    };
                    finding.advice = advise(&finding, &evidence);
                    findings.push(finding);
                }
            }
        }
        // The bits of positive floats are in the order of their values.
        findings.order_by_key(|finding| {
            let efficiency = finding.efficiency.map_or(u64::MAX, f64::to_bits);
            let key = (finding.name.clone(), finding.target.clone());
            (efficiency, finding.advice.is_empty(), key)
        });
        Bottlenecks { summary: BottleneckSummary::new(&findings), findings }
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
