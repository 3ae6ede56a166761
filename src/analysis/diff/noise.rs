//! How large a change chance alone can make. All sizes here are logarithms of ratios.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::Metric;
use super::metric::Samples;

/// The chance that sampling alone fails a gate, however many changes it limits.
const SAMPLING_RISK: f64 = 0.005;
/// The chance that the scatter between runs fails one limit. It is not shared out among limits:
/// with the two or three runs that people have, that would hide even a doubling.
const RUN_RISK: f64 = 0.01;

/// How many standard errors a change must exceed when `tests` changes can each fail the gate.
pub(super) fn standard_errors(tests: usize) -> f64 {
    Normal::standard().inverse_cdf(1.0 - SAMPLING_RISK / tests.max(1) as f64)
}

/// One side's samples of a metric.
pub(super) struct Runs {
    /// Only the runs that have samples.
    each: Vec<Samples>,
    pub(super) all: Samples,
}

impl Runs {
    pub(super) fn new(runs: impl Iterator<Item = Samples>) -> Self {
        let each: Vec<_> = runs.filter(|run| run.count() > 0).collect();
        Self { all: each.iter().fold(Samples::default(), Samples::with), each }
    }

    /// The sum of the runs' squared deviations, by the jackknife: from how far the pooled estimate
    /// moves as each run is left out. A run too short for an estimate of its own still counts.
    fn scatter(&self, metric: Metric) -> f64 {
        let mut tails = vec![Samples::default()];
        for run in self.each.iter().skip(1).rev() {
            tails.push(tails[tails.len() - 1].clone().with(run));
        }
        let (mut head, mut estimates) = (Samples::default(), Vec::new());
        for (run, tail) in self.each.iter().zip(tails.into_iter().rev()) {
            estimates.extend(metric.value(&tail.with(&head)).map(|value| metric.log(value)));
            head = head.with(run);
        }
        let count = estimates.len() as f64;
        let mean = estimates.iter().sum::<f64>() / count;
        estimates.iter().map(|estimate| ((count - 1.0) * (estimate - mean)).powi(2)).sum()
    }
}

/// The largest move from `before` to `after`, in the direction that it took, that is still noise.
pub(super) fn noise(metric: Metric, before: &Runs, after: &Runs, z: f64) -> Option<f64> {
    let sampling = sampling(metric, &before.all, &after.all, z)?;
    Some(sampling.max(between_runs(metric, before, after).unwrap_or(0.0)))
}

/// Combines the halves of the two confidence intervals that face each other.
fn sampling(metric: Metric, before: &Samples, after: &Samples, z: f64) -> Option<f64> {
    let rose = metric.value(after)? >= metric.value(before)?;
    let (lower, higher) = if rose { (before, after) } else { (after, before) };
    let up = metric.log(metric.interval(lower, z)?.1) - metric.log(metric.value(lower)?);
    let down = metric.log(metric.value(higher)?) - metric.log(metric.interval(higher, z)?.0);
    Some(up.hypot(down))
}

/// Student's t with a pooled variance, so that a side with one run borrows the other's scatter.
fn between_runs(metric: Metric, before: &Runs, after: &Runs) -> Option<f64> {
    let (before_runs, after_runs) = (before.each.len() as f64, after.each.len() as f64);
    let freedom = before_runs + after_runs - 2.0;
    let t = StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(1.0 - RUN_RISK);
    let variance = (before.scatter(metric) + after.scatter(metric)) / freedom;
    Some(t * (variance * (1.0 / before_runs + 1.0 / after_runs)).sqrt())
}
