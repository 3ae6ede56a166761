//! Two sets of runs, compared span by span and judged against limits.

mod cause;
mod check;
mod limit;
mod limits;
mod metric;
mod noise;
mod paired;
mod pairing;
#[cfg(test)]
mod trials;
mod work;

use std::borrow::Cow;

use self::cause::Causes;
pub(crate) use self::cause::{Cause, Fault};
pub(crate) use self::check::{Check, Outcome, Sides};
use self::check::{Judging, Wanted};
pub(crate) use self::limit::Bound;
use self::limit::Limit;
pub use self::limits::Limits;
pub(crate) use self::metric::{Metric, Statistic};
#[cfg(feature = "cli")]
pub(crate) use self::paired::FEWEST_PAIRS;
use self::pairing::{Key, Pair, pair_up};
use crate::analysis::merger::Merger;
use crate::snapshot::Labels;
use crate::sorting::Sorting;
use crate::{Error, Snapshot, Summary};

/// So many spans that got worse are given a cause.
const MOST_EXPLAINED: usize = 200;

/// What changed between two sets of runs, and whether that fails the gate. It displays as a table.
///
/// [`Limits`] makes one.
#[derive(Debug, Clone)]
pub struct Diff {
    pub(crate) before: Side,
    pub(crate) after: Side,
    pub(crate) sides: Sides,
    /// The limits as they were typed.
    pub(crate) limits: Vec<String>,
    /// The culprit first, and then the worst.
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

/// One span, over all its call paths.
#[derive(Debug, Clone)]
pub(crate) struct Comparison {
    pub(crate) name: String,
    /// Only if that is needed to tell it from another.
    pub(crate) target: Option<String>,
    /// `None` for all of its calls.
    pub(crate) labels: Option<Labels>,
    /// Each side's distributions, over all its runs. `None` if it has no samples.
    pub(crate) before: Option<Summary>,
    pub(crate) after: Option<Summary>,
    /// Never empty.
    pub(crate) checks: Vec<Check>,
    /// That of its worst check, if it got worse.
    pub(crate) cause: Option<Cause>,
}

impl Limits {
    /// Judges the runs `after` against those `before`. With several runs, their scatter counts as noise.
    ///
    /// # Errors
    ///
    /// [`Error::Argument`] if a limit or a label applies to nothing, as a misspelt one would.
    pub fn compare(&self, before: &[Snapshot], after: &[Snapshot]) -> Result<Diff, Error> {
        let mut runs = [before, after].map(Cow::Borrowed);
        let mut sides = Sides::Separate;
        if let ([before], [after]) = (before, after) {
            let later = usize::from(after.end_unix_us > before.end_unix_us);
            let [earlier, total] = if later == 1 { [before, after] } else { [after, before] };
            if let Some(added) = total
                .since(earlier)
                .ok()
                .filter(|it| it.cells().next().is_some() && !it.processes.is_empty())
            {
                (runs[later], sides) = (vec![added].into(), Sides::OneProcess);
            }
        }
        self.judge([&runs[0], &runs[1]], sides)
    }

    /// Judges one run against budgets, such as `handle:p99=50ms`. A percentile beyond the median fails
    /// if it has too few samples.
    ///
    /// # Errors
    ///
    /// [`Error::Argument`] if a limit is a percentage, or applies to nothing.
    pub fn check(&self, snapshot: &Snapshot) -> Result<Diff, Error> {
        if let Some(limit) = self.all.iter().find(|it| matches!(it.bound, Some(Bound::Change(_)))) {
            let problem = format!("{:?} needs runs to compare with; give it a budget", limit.text);
            return Err(Error::Argument { problem });
        }
        if snapshot.cells().next().is_none() {
            let problem = "nothing was recorded; the global recorder needs TRACING_LATENCY=1, and your own needs its dispatch() in force";
            return Err(Error::Argument { problem: problem.into() });
        }
        self.judge([std::slice::from_ref(snapshot); 2], Sides::Alone)
    }

    pub(crate) fn judge(&self, runs: [&[Snapshot]; 2], sides: Sides) -> Result<Diff, Error> {
        let [before, after] = runs.map(Side::new);
        let pairs = pair_up([&before.all, &after.all], runs, &self.by);
        let overlap = pairs.values().any(|pair| pair.pooled.iter().all(Option::is_some));
        if let Some(problem) = self.misspelling(&pairs).filter(|_| overlap || sides == Sides::Alone)
        {
            return Err(Error::Argument { problem });
        }
        let mut wanted: Vec<_> = pairs.values().map(|pair| pair.wanted(&self.all)).collect();
        wanted
            .iter_mut()
            .for_each(|all| all.retain(|it| it.bound.is_some() || sides != Sides::Alone));
        let changes =
            wanted.iter().flatten().filter(|it| !matches!(it.bound, Some(Bound::Budget(_))));
        let gated = changes.clone().filter(|it| it.bound.is_some()).count();
        let tests = if gated > 0 { gated } else { changes.count() };
        let how = Judging {
            tests,
            sides,
            fail_unjudged: self.fail_unjudged.unwrap_or(sides == Sides::Alone),
        };

        let spans = pairs.iter().zip(wanted).filter(|(_, wanted)| !wanted.is_empty());
        let mut spans =
            Vec::from_iter(spans.map(|(pair, wanted)| Comparison::new(pair, &wanted, how)));
        spans.order_by_key(|span| span.worst().rank());
        let causes = Causes::new([&before.all, &after.all], &self.by);
        let is_worse = |it: &&mut Comparison| {
            matches!(it.worst().outcome, Outcome::Regressed | Outcome::OverBudget | Outcome::Worse)
                && it
                    .worst()
                    .noise
                    .zip(it.worst().change)
                    .is_none_or(|(noise, change)| change > noise)
        };
        for span in spans.iter_mut().filter(is_worse).take(MOST_EXPLAINED) {
            span.cause = causes.of(&span.key(), span.worst().metric);
        }
        if let Some(at) = culprit_among(&spans) {
            let counted = Wanted { metric: Metric::Count, bound: None, is_named: true };
            let is_count = matches!(first_cause(&spans), Some((_, Fault::MoreCalls(..))));
            let mut culprit = spans.remove(at);
            if is_count && culprit.checks.iter().all(|check| check.metric != Metric::Count) {
                culprit.checks.insert(0, Check::new(counted, &pairs[&culprit.key()].runs, how));
            }
            spans.insert(0, culprit);
        }
        let limits = self.all.iter().map(|limit| limit.text.clone()).collect();
        Ok(Diff { before, after, sides, limits, spans, overlap })
    }

    fn misspelling(&self, pairs: &std::collections::BTreeMap<Key, Pair>) -> Option<String> {
        let is_used =
            |label: &String| pairs.keys().flat_map(|key| &key.labels).any(|it| it.has(label));
        if let Some(label) = self.by.iter().find(|label| !is_used(label)) {
            return Some(format!(
                "no span has the label {label:?}; record the runs with TRACING_LATENCY_INHERIT={label}"
            ));
        }
        let idle = |limit: &&Limit| pairs.values().all(|pair| pair.subject_of(limit).is_none());
        let Limit { text, metrics, names, .. } =
            self.all.iter().filter(|it| it.bound.is_some()).find(idle)?;
        let which = if names.is_some() { "no span of that name" } else { "no span" };
        let lack = match metrics[..] {
            [Metric::Time(crate::snapshot::Measure::Cpu, _)] => {
                "has CPU times; record the runs with TRACING_LATENCY_CPU_TIME=on".into()
            }
            [metric] => format!("has samples for {metric}"),
            _ => "declares work, in a field such as work.elements".into(),
        };
        Some(format!("{text:?} limits nothing: {which} {lack}"))
    }
}

fn first_cause(spans: &[Comparison]) -> Option<&(String, Fault)> {
    spans.iter().find(|span| span.fails())?.cause.as_ref()?.culprit.as_ref()
}

fn culprit_among(spans: &[Comparison]) -> Option<usize> {
    let (name, _) = first_cause(spans)?;
    spans.iter().position(|span| span.name == *name && span.labels == spans[0].labels)
}

impl Diff {
    /// Whether the sides have a span in common and no limit was broken.
    pub fn passed(&self) -> bool {
        self.overlap && !self.spans.iter().any(Comparison::fails)
    }

    /// The name of the span that causes the worst failure, if that can be told. It need not fail itself.
    pub fn culprit(&self) -> Option<&str> {
        first_cause(&self.spans).map(|(name, _)| &**name)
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
    fn new((key, pair): (&Key, &Pair), wanted: &[Wanted], how: Judging) -> Self {
        let checks = wanted.iter().map(|&wanted| Check::new(wanted, &pair.runs, how)).collect();
        let (Key { name, target, labels }, [before, after]) = (key.clone(), pair.pooled.clone());
        Self { name, target, labels, before, after, checks, cause: None }
    }

    fn key(&self) -> Key {
        Key { name: self.name.clone(), target: self.target.clone(), labels: self.labels.clone() }
    }

    pub(crate) fn worst(&self) -> &Check {
        self.checks.iter().min_by_key(|check| check.rank()).unwrap_or(&self.checks[0])
    }

    pub(crate) fn fails(&self) -> bool {
        self.checks.iter().any(|check| check.fails)
    }
}
