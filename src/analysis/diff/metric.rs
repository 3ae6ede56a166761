//! What is compared: a statistic of one of a span's measures.

use std::fmt;

use crate::histogram::rank;
use crate::{Distribution, Measure, Summary};

/// A percentile is judged once this many samples lie on each side of it.
const SAMPLES_BEYOND: f64 = 10.0;
/// A mean is judged once its error is about normal, which takes longer for skewed samples.
const SAMPLES_FOR_A_MEAN: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    /// In nanoseconds.
    Time(Measure, Statistic),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Statistic {
    Percentile(f64),
    Mean,
    Max,
}

/// What a metric is computed from, for one run or for several together.
#[derive(Debug, Clone, Default)]
pub(super) struct Samples {
    time: Distribution,
}

impl Samples {
    pub(super) fn count(&self) -> u64 {
        self.time.count()
    }

    pub(super) fn with(mut self, other: &Self) -> Self {
        self.time.merge(&other.time);
        self
    }
}

impl Metric {
    pub(super) fn samples(self, span: &Summary) -> Samples {
        let Self::Time(measure, _) = self;
        let parts = span.measures().filter(|&(each, ..)| each == measure);
        Samples { time: Distribution::merged(parts.map(|(.., time)| time)) }
    }

    /// How many samples a side needs for this to be judged.
    pub(crate) fn samples_needed(self) -> u64 {
        match self {
            Self::Time(_, Statistic::Percentile(p)) => {
                (SAMPLES_BEYOND * 100.0 / p.min(100.0 - p)).round() as u64
            }
            Self::Time(_, Statistic::Mean) => SAMPLES_FOR_A_MEAN,
            Self::Time(_, Statistic::Max) => 1,
        }
    }

    /// The estimate. `None` without samples.
    pub(super) fn value(self, samples: &Samples) -> Option<f64> {
        let ns = match self {
            Self::Time(_, Statistic::Percentile(p)) => samples.time.percentile_ns(p),
            Self::Time(_, Statistic::Mean) => samples.time.mean_ns(),
            Self::Time(_, Statistic::Max) => samples.time.max_ns(),
        };
        ns.map(|ns| ns as f64)
    }

    /// The lowest and highest true values that lie within `z` standard errors of the estimate.
    ///
    /// A percentile's are order statistics, so they hold for any shape of distribution. They reach
    /// to the far edges of their buckets, so that rounding alone never makes a difference.
    pub(super) fn interval(self, samples: &Samples, z: f64) -> Option<(f64, f64)> {
        let (value, time) = (self.value(samples)?, &samples.time);
        let count = time.count() as f64;
        match self {
            Self::Time(_, Statistic::Percentile(p)) => {
                let middle = rank(p, time.count());
                let reach = (z * (count * p * (100.0 - p)).sqrt() / 100.0).ceil() as u64;
                let mut seen = 0u64;
                let lowest = time.buckets().find(|bucket| {
                    seen = seen.saturating_add(bucket.count);
                    seen >= middle.saturating_sub(reach)
                });
                let highest = time.at_rank(middle.saturating_add(reach).min(time.count()))?;
                Some((lowest?.low as f64, highest as f64))
            }
            Self::Time(_, Statistic::Mean) => {
                let factor = (z * time.stdev_ns()? as f64 / value.max(1.0) / count.sqrt()).exp();
                Some((value / factor, value * factor))
            }
            Self::Time(_, Statistic::Max) => Some((value, value)),
        }
    }

    /// The logarithm of a value, signed so that more is worse. A time of zero counts as 1 ns.
    pub(super) fn badness(self, value: f64) -> f64 {
        value.max(1.0).ln()
    }

    /// By how much `after` is worse than `before`, in their own unit.
    pub(super) fn worsening(self, before: f64, after: f64) -> f64 {
        after - before
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Time(measure, statistic) = self;
        if *measure != Measure::Wall {
            write!(f, "{measure}.")?;
        }
        match statistic {
            Statistic::Percentile(p) => write!(f, "p{p}"),
            Statistic::Mean => f.write_str("mean"),
            Statistic::Max => f.write_str("max"),
        }
    }
}
