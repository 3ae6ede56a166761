//! What is compared: a statistic of one of a span's measures.

use std::fmt;

use super::work::WorkSums;
use crate::histogram::rank;
use crate::snapshot::{Measure, Unit};
use crate::{Distribution, Summary};

/// A percentile is judged once this many samples lie on each side of it.
const SAMPLES_BEYOND: f64 = 10.0;
/// A mean or a throughput is judged once its error is about normal, which takes longer for skewed samples.
const SAMPLES_FOR_A_MEAN: u64 = 100;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    /// In nanoseconds.
    Time(Measure, Statistic),
    /// Declared work over the time of the calls that declared it, per second.
    Throughput(Unit),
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
    work: WorkSums,
}

impl Samples {
    pub(super) fn count(&self) -> u64 {
        self.time.count().max(self.work.calls)
    }

    pub(super) fn with(mut self, other: &Self) -> Self {
        self.time.merge(&other.time);
        Self { work: self.work.with(other.work), ..self }
    }
}

impl Metric {
    pub(super) fn samples(self, span: &Summary) -> Samples {
        match self {
            Self::Time(measure, _) => {
                let parts = span.measures().filter(|&(each, ..)| each == measure);
                let time = Distribution::merged(parts.map(|(.., time)| time));
                Samples { time, ..Samples::default() }
            }
            Self::Throughput(unit) => {
                Samples { work: WorkSums::of(span, unit), ..Samples::default() }
            }
        }
    }

    /// How many samples a side needs for this to be judged.
    pub(crate) fn samples_needed(self) -> u64 {
        match self {
            Self::Time(_, Statistic::Percentile(p)) => {
                (SAMPLES_BEYOND * 100.0 / p.min(100.0 - p)).round() as u64
            }
            Self::Time(_, Statistic::Mean) | Self::Throughput(_) => SAMPLES_FOR_A_MEAN,
            Self::Time(_, Statistic::Max) => 1,
        }
    }

    /// The estimate. `None` without samples.
    pub(super) fn value(self, samples: &Samples) -> Option<f64> {
        let ns = match self {
            Self::Time(_, Statistic::Percentile(p)) => samples.time.percentile_ns(p),
            Self::Time(_, Statistic::Mean) => samples.time.mean_ns(),
            Self::Time(_, Statistic::Max) => samples.time.max_ns(),
            Self::Throughput(_) => return samples.work.rate(),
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
            Self::Throughput(_) => {
                let factor = (z * samples.work.error()).exp();
                Some((value / factor, value * factor))
            }
        }
    }

    /// The value, or for zero the least that can be divided by: for a time, 1 ns.
    pub(super) fn positive(self, value: f64) -> f64 {
        value.max(if matches!(self, Self::Time(..)) { 1.0 } else { 1e-9 })
    }

    pub(super) fn log(self, value: f64) -> f64 {
        self.positive(value).ln()
    }

    /// By how much `after` is worse than `before`, in their own unit.
    pub(super) fn worsening(self, before: f64, after: f64) -> f64 {
        if matches!(self, Self::Time(..)) { after - before } else { before - after }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (measure, statistic) = match self {
            Self::Time(measure, statistic) => (measure, statistic),
            Self::Throughput(unit) => return write!(f, "{unit}/s"),
        };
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
