//! Runs that took turns, compared pair by pair, so that a machine's drift cancels out.
//!
//! A fifth of the pairs on each side are set aside as disturbed, which makes this Yuen's test.

use super::Metric;
use super::metric::InRun;
use super::noise::{squared_deviations, student};
use crate::sorting::Sorting;

pub(crate) const FEWEST_PAIRS: usize = 6;
/// The chance that one look at the pairs fails equal programs. There are some twenty looks.
const RISK: f64 = 0.0005;
/// About the width of a bucket, by which two equal percentiles can differ.
const ROUNDING: f64 = 0.001;

#[derive(Debug, Clone, Copy)]
pub(super) struct Paired {
    /// The geometric means of the runs that count, before and after.
    pub(super) values: [f64; 2],
    /// The standard error of the logarithm of their ratio.
    error: f64,
    freedom: f64,
}

impl Paired {
    pub(super) fn new(metric: Metric, [before, after]: &[Vec<InRun>; 2]) -> Option<Self> {
        let log = |run| Some(metric.log(metric.value(&metric.in_run(run))?));
        let mut pairs =
            Vec::from_iter(before.iter().zip(after).filter_map(|(a, b)| Some([log(a)?, log(b)?])));
        let (count, aside) = (Some(pairs.len()).filter(|&it| it >= FEWEST_PAIRS)?, pairs.len() / 5);
        let change = |[before, after]: &[f64; 2]| after - before;
        pairs.order_by(|a, b| change(a).total_cmp(&change(b)));
        let kept = &pairs[aside..count - aside];
        let (least, most) = (change(kept.first()?), change(kept.last()?));
        let pulled_in = Vec::from_iter(pairs.iter().map(|pair| change(pair).max(least).min(most)));
        let number = kept.len() as f64;
        let error = (squared_deviations(&pulled_in) / (number * (number - 1.0))).sqrt();
        Some(Self {
            values: [0, 1]
                .map(|side| (kept.iter().map(|pair| pair[side]).sum::<f64>() / number).exp()),
            error: if metric == Metric::Count { error } else { error.hypot(ROUNDING) },
            freedom: number - 1.0,
        })
    }

    /// The largest change that is still noise, when `tests` changes can each fail the gate.
    pub(super) fn noise(self, tests: usize) -> Option<f64> {
        Some(self.error * student(self.freedom, RISK / tests.max(1) as f64)?)
    }

    /// Whether more pairs would hardly move a change to the other side of a limit. Both are logarithms.
    pub(super) fn is_clear_of(self, worsening: f64, limit: f64) -> bool {
        // To fail, it must also be larger than noise.
        let risk = if worsening > limit { 0.05 } else { 0.0025 };
        student(self.freedom, risk).is_some_and(|t| (worsening - limit).abs() >= t * self.error)
    }
}
