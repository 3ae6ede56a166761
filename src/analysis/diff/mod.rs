//! Two sets of runs, compared span by span and judged against limits.

mod check;
mod limit;
mod metric;
mod noise;
#[cfg(test)]
mod trials;
mod work;

use std::collections::{BTreeMap, HashSet};
use std::mem::discriminant;

pub(crate) use check::{Check, Outcome};
pub(crate) use limit::Bound;
pub use limit::Limit;
pub(crate) use metric::{Metric, Statistic};
use noise::Runs;

use crate::analysis::merger::Merger;
use crate::snapshot::{Measure, Unit};
use crate::{Snapshot, Summary};

/// What is shown when there is no limit.
const SHOWN: [Metric; 2] = [
    Metric::Time(Measure::Wall, Statistic::Percentile(50.0)),
    Metric::Time(Measure::Wall, Statistic::Percentile(99.0)),
];

/// What changed between two sets of runs, and whether that fails the gate.
#[derive(Debug, Clone)]
pub struct Diff {
    pub(crate) before: Side,
    pub(crate) after: Side,
    /// The limits as they were typed.
    pub(crate) limits: Vec<String>,
    /// Those that fail first, then by their gravest outcome, then by name.
    pub(crate) spans: Vec<Comparison>,
    /// Whether any span has samples on both sides.
    pub(crate) overlap: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct Side {
    pub(crate) runs: usize,
    /// The runs, merged.
    pub(crate) all: Snapshot,
}

/// One span, over all its labels and call paths.
#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    /// The name, or `target::name` where targets share it.
    pub(crate) title: String,
    pub(crate) name: String,
    /// Each side's distributions, over all its runs. `None` if it has no samples.
    pub(crate) before: Option<Summary>,
    pub(crate) after: Option<Summary>,
    /// Never empty.
    pub(crate) checks: Vec<Check>,
}

/// A span's samples on each side.
#[derive(Default)]
struct Pair {
    pooled: [Option<Summary>; 2],
    runs: [Vec<Summary>; 2],
}

impl Diff {
    /// Compares the runs. It is an error if a limit applies to nothing, as a misspelt one would.
    pub fn new(before: &[Snapshot], after: &[Snapshot], limits: &[Limit]) -> Result<Self, String> {
        let sides = [Side::new(before), Side::new(after)];
        let pairs = pair_up(&sides, [before, after]);
        let overlap = pairs.values().any(|pair| pair.pooled.iter().all(Option::is_some));
        let idle = |limit: &&Limit| pairs.values().all(|pair| pair.subject_of(limit).is_none());
        if let Some(Limit { text, metrics, names, .. }) =
            limits.iter().filter(|limit| overlap && limit.bound.is_some()).find(idle)
        {
            let which = if names.is_some() { "no span of that name" } else { "no span" };
            let lack = match metrics[..] {
                [metric] => format!("has samples for {metric}"),
                _ => "declares work, in a field such as work.elements".into(),
            };
            return Err(format!("{text:?} limits nothing: {which} {lack}"));
        }

        let wanted: Vec<_> = pairs.values().map(|pair| pair.wanted(limits)).collect();
        let changes = wanted.iter().flatten().filter(|(_, b)| !matches!(b, Some(Bound::Budget(_))));
        let gated = changes.clone().filter(|(_, bound)| bound.is_some()).count();
        let z = noise::standard_errors(if gated > 0 { gated } else { changes.count() });
        let spans = pairs.into_iter().zip(wanted).filter(|(_, wanted)| !wanted.is_empty());
        let mut spans: Vec<_> = spans.map(|(pair, wanted)| compare(pair, &wanted, z)).collect();
        spans.sort_by_key(|span| (!span.fails(), span.checks.iter().map(|c| c.outcome).min()));

        let [before, after] = sides;
        let limits = limits.iter().map(|limit| limit.text.clone()).collect();
        Ok(Self { before, after, limits, spans, overlap })
    }

    /// Whether the sides have a span in common and no limit was broken.
    pub fn passed(&self) -> bool {
        self.overlap && !self.spans.iter().any(Comparison::fails)
    }
}

impl Side {
    fn new(runs: &[Snapshot]) -> Self {
        let mut merger = Merger::default();
        runs.iter().for_each(|run| merger.add(run.clone()));
        Self { runs: runs.len(), all: merger.finish() }
    }
}

impl Comparison {
    pub(crate) fn fails(&self) -> bool {
        self.checks.iter().any(Check::fails)
    }
}

/// A name, and its target if that is needed to tell it from another.
type Key = (String, Option<String>);

/// Pairs by name alone where a side has the name once, so that a function can move between modules.
fn pair_up(sides: &[Side; 2], runs: [&[Snapshot]; 2]) -> BTreeMap<Key, Pair> {
    let mut shared = HashSet::new();
    for side in sides {
        let mut seen = HashSet::new();
        shared.extend(side.all.names.iter().map(|each| &*each.name).filter(|n| !seen.insert(*n)));
    }
    let keyed = |snapshot: &Snapshot| {
        let sampled = snapshot.summaries().into_iter().filter(|s| s.measures().next().is_some());
        sampled.map(|span| {
            let target = shared.contains(span.name()).then(|| span.target().to_owned());
            ((span.name().to_owned(), target), span)
        })
    };
    let mut pairs: BTreeMap<_, Pair> = BTreeMap::new();
    for (index, side) in sides.iter().enumerate() {
        for (key, span) in keyed(&side.all) {
            pairs.entry(key).or_default().pooled[index] = Some(span);
        }
        for (key, span) in runs[index].iter().flat_map(keyed) {
            pairs.entry(key).or_default().runs[index].push(span);
        }
    }
    pairs
}

fn compare(((name, target), pair): (Key, Pair), wanted: &[Wanted], z: f64) -> Comparison {
    let check = |&(metric, bound): &Wanted| {
        let runs = |side: &Vec<Summary>| Runs::new(side.iter().map(|run| metric.samples(run)));
        Check::new(metric, bound, &pair.runs.each_ref().map(runs), z)
    };
    let checks = wanted.iter().map(check).collect();
    let title = match target.filter(|target| !target.is_empty()) {
        Some(target) => format!("{target}::{name}"),
        None => name.clone(),
    };
    let [before, after] = pair.pooled;
    Comparison { title, name, before, after, checks }
}

type Wanted = (Metric, Option<Bound>);

impl Pair {
    fn has(&self, metric: Metric) -> bool {
        self.pooled.iter().flatten().any(|span| metric.samples(span).count() > 0)
    }

    /// The metric that `limit` applies to here, if any: its first with samples, before or else after.
    fn subject_of(&self, limit: &Limit) -> Option<Metric> {
        let named = |span: &Summary| {
            limit.names.as_ref().is_none_or(|names| names.matches((span.target(), span.name())))
        };
        let sampled = |span: &Summary| {
            limit.metrics.iter().copied().find(|metric| metric.samples(span).count() > 0)
        };
        self.pooled.iter().flatten().find(|span| named(span))?;
        self.pooled.iter().flatten().find_map(sampled)
    }

    /// The checks to make. For each metric and kind of bound, a limit with a name overrides one
    /// without, and otherwise the last one counts.
    fn wanted(&self, limits: &[Limit]) -> Vec<Wanted> {
        let mut limits: Vec<_> =
            limits.iter().filter_map(|limit| Some((limit, self.subject_of(limit)?))).collect();
        limits.sort_by_key(|(limit, _)| limit.names.is_some());
        let mut wanted: Vec<Wanted> = Vec::new();
        for (limit, subject) in limits {
            let overridden = |&(metric, bound): &Wanted| {
                let kinds = bound.zip(limit.bound);
                limit.metrics.contains(&metric)
                    && kinds.is_none_or(|(old, new)| discriminant(&old) == discriminant(&new))
            };
            let at = wanted.iter().position(overridden).unwrap_or(wanted.len());
            wanted.retain(|old| !overridden(old));
            wanted.insert(at, (subject, limit.bound));
        }
        if wanted.is_empty() {
            wanted.extend(SHOWN.into_iter().filter(|&m| self.has(m)).map(|metric| (metric, None)));
            let rate = Unit::ALL.map(Metric::Throughput).into_iter().find(|&rate| self.has(rate));
            wanted.extend(rate.map(|metric| (metric, None)));
        }
        if wanted.is_empty() {
            // A span that never closes has only its entries.
            let entries = Metric::Time(Measure::Entry, Statistic::Percentile(50.0));
            wanted.extend(self.has(entries).then_some((entries, None)));
        }
        wanted
    }
}
