//! One metric of one span, judged against one bound.

use super::metric::Statistic;
use super::noise::{Runs, noise};
use super::{Bound, Metric};

/// Stands for any larger noise. That of a few unlike runs overflows, and JSON has no infinity.
const MOST_NOISE: f64 = 1e300;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Check {
    pub(crate) metric: Metric,
    /// `None` if the metric is only shown.
    pub(crate) bound: Option<Bound>,
    /// Each side's value, if it has samples.
    pub(crate) before: Option<f64>,
    pub(crate) after: Option<f64>,
    /// How many samples each side has: before, after.
    pub(crate) counts: [u64; 2],
    /// `after / before - 1`.
    pub(crate) change: Option<f64>,
    /// The size of the largest change, in the same direction, that chance could make. `None` with
    /// too few samples.
    pub(crate) noise: Option<f64>,
    pub(crate) outcome: Outcome,
}

/// From the gravest to the dullest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    /// Worse by more than the limit, and by more than noise.
    Regressed,
    OverBudget,
    /// It has samples before and none after.
    Vanished,
    /// Worse by more than the limit, but not by more than noise.
    WithinNoise,
    TooFewSamples,
    /// By more than noise, but not by more than a limit.
    Worse,
    Better,
    /// It has samples after and none before.
    New,
    WithinBudget,
    Unchanged,
}

impl Check {
    pub(super) fn new(
        metric: Metric,
        bound: Option<Bound>,
        [before, after]: &[Runs; 2],
        z: f64,
    ) -> Self {
        let counts = [before.all.count(), after.all.count()];
        let enough = counts.map(|count| count >= metric.samples_needed());
        let values = (metric.value(&before.all), metric.value(&after.all));
        let both = values.0.zip(values.1);
        let change = both.map(|(before, after)| (after - before) / metric.positive(before));
        // A maximum is one sample, which says nothing of its own noise.
        let has_noise = enough == [true; 2] && !matches!(metric, Metric::Time(_, Statistic::Max));
        let noise = noise(metric, before, after, z).filter(|_| has_noise);
        let outcome = match (values, bound, noise) {
            ((_, None), ..) => Outcome::Vanished,
            (_, Some(Bound::Budget(_)), _) if !enough[1] => Outcome::TooFewSamples,
            (_, Some(Bound::Budget(budget)), _) => against_budget(metric, after, budget),
            ((None, _), ..) => Outcome::New,
            (.., None) => Outcome::TooFewSamples,
            ((Some(before), Some(after)), bound, Some(noise)) => {
                let worsening = metric.worsening(before, after) / metric.positive(before);
                let beyond = matches!(bound, Some(Bound::Change(limit)) if worsening > limit);
                let real = (metric.log(after) - metric.log(before)).abs() > noise;
                match (beyond, real) {
                    (true, true) => Outcome::Regressed,
                    (true, false) => Outcome::WithinNoise,
                    (false, true) if worsening > 0.0 => Outcome::Worse,
                    (false, true) => Outcome::Better,
                    (false, false) => Outcome::Unchanged,
                }
            }
        };
        let noise = noise.zip(change).map(|(noise, change)| noise.copysign(change).exp_m1().abs());
        let noise = noise.map(|noise| noise.min(MOST_NOISE));
        Self { metric, bound, before: values.0, after: values.1, counts, change, noise, outcome }
    }

    /// Whether this alone fails the gate.
    pub(crate) fn fails(&self) -> bool {
        self.bound.is_some() && self.outcome <= Outcome::Vanished
    }
}

/// With no allowance for noise, but the whole of the estimate's bucket must be past the budget.
fn against_budget(metric: Metric, after: &Runs, budget: f64) -> Outcome {
    match metric.interval(&after.all, 0.0) {
        Some((kindest, _)) if metric.worsening(budget, kindest) > 0.0 => Outcome::OverBudget,
        _ => Outcome::WithinBudget,
    }
}
