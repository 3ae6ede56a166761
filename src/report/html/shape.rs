//! A distribution, cut down to what its two charts draw.

use serde::Serialize;

use crate::Distribution;
use crate::histogram::rank;

/// Where a percentile curve has its points: evenly enough on an axis of nines, and all round.
pub(super) const CURVE_PERCENTILES: &[f64] = &[
    0.0, 1.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0, 75.0, 80.0, 85.0, 90.0, //
    92.0, 94.0, 95.0, 96.0, 97.0, 98.0, 98.5, 98.8, 99.0, //
    99.2, 99.4, 99.5, 99.6, 99.7, 99.8, 99.85, 99.88, 99.9, //
    99.92, 99.95, 99.97, 99.98, 99.985, 99.99, //
    99.992, 99.995, 99.997, 99.998, 99.9985, 99.999, //
    99.9992, 99.9995, 99.9997, 99.9998, 99.99985, 99.9999,
];
const MOST_BINS: f64 = 60.0;

/// Times are in nanoseconds.
#[derive(Debug, Serialize)]
pub(super) struct Curve {
    name: String,
    count: u64,
    max: u64,
    /// The values at the first of the page's percentiles: the minimum, then those that have a
    /// sample beyond them. The rest are all the maximum.
    values: Vec<u64>,
    /// Times below this are too short to trust.
    #[serde(rename = "trustedFrom")]
    trusted_from_ns: u64,
}

/// How many samples lie in each of some bins, which are equally wide on a logarithmic axis.
#[derive(Debug, Serialize)]
pub(super) struct Bins {
    from: u64,
    to: u64,
    counts: Vec<u64>,
}

impl Curve {
    /// `None` with no samples.
    pub(super) fn new(name: impl Into<String>, samples: &Distribution) -> Option<Self> {
        Self::at(CURVE_PERCENTILES, name, samples)
    }

    /// As [`Self::new`], at other percentiles. They must rise from 0.
    pub(super) fn at(
        percentiles: &[f64],
        name: impl Into<String>,
        samples: &Distribution,
    ) -> Option<Self> {
        let count = samples.count();
        let mut values = vec![samples.min_ns()?];
        let ranks = percentiles[1..].iter().map(|&percentile| rank(percentile, count));
        let mut ranks = ranks.take_while(|&rank| rank < count).peekable();
        let mut seen = 0u64;
        for bucket in samples.buckets() {
            seen = seen.saturating_add(bucket.count);
            while ranks.next_if(|&rank| rank <= seen).is_some() {
                values.push(bucket.high);
            }
        }
        Some(Self { name: name.into(), count, max: samples.max_ns()?, values, trusted_from_ns: 0 })
    }

    pub(super) fn trusted_from(self, trusted_from_ns: u64) -> Self {
        Self { trusted_from_ns, ..self }
    }

    /// Takes the place of `other` too, if a chart would draw one on top of the other.
    pub(super) fn absorb(&mut self, other: &Self) -> bool {
        let close = |(&a, &b): (&u64, &u64)| a.abs_diff(b) <= a / 20;
        let alike = self.count == other.count
            && self.values.iter().zip(&other.values).chain([(&self.max, &other.max)]).all(close);
        if alike {
            self.name = format!("{} (≈ {})", self.name, other.name);
        }
        alike
    }
}

impl Bins {
    /// `None` with no samples. One of 0 ns, which has no logarithm, is in the first bin.
    pub(super) fn new(samples: &Distribution) -> Option<Self> {
        let from = samples.min_ns()?.max(1);
        let to = samples.max_ns()?.max(from).saturating_add(1);
        let width = |low: f64, high: f64| (high / low.max(1.0)).ln();
        let range = width(from as f64, to as f64);
        // Bins as narrow as the histogram's own buckets would show gaps that are not in the data.
        let ratios = samples.buckets().map(|bucket| bucket.high as f64 / bucket.low.max(1) as f64);
        let widest = ratios.fold(0.0, f64::max).ln().max(1.0 / to as f64);
        let for_count = 8.0 + 2.0 * (samples.count() as f64).sqrt();
        let bins = (range / (2.0 * widest)).min(for_count).clamp(1.0, MOST_BINS) as usize;

        let mut counts = vec![0u64; bins.max(1)];
        let last = counts.len() - 1;
        for bucket in samples.buckets() {
            let along = width(from as f64, bucket.middle()) / range;
            let count = &mut counts[((along * bins as f64) as usize).min(last)];
            *count = count.saturating_add(bucket.count);
        }
        Some(Self { from, to, counts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_holds_the_same_percentiles_as_the_tables() {
        let samples = Distribution::of((1..=2_000_000).map(|step| step * 37));
        let curve = Curve::new("wall", &samples).unwrap();
        let expected = CURVE_PERCENTILES.iter().map(|&p| samples.percentile_ns(p).unwrap());
        assert_eq!(curve.values, expected.collect::<Vec<_>>());
    }

    #[test]
    fn a_curve_ends_where_its_samples_do() {
        let last = |count: u64| {
            let curve = Curve::new("wall", &Distribution::of(1..=count)).unwrap();
            CURVE_PERCENTILES[curve.values.len() - 1]
        };
        assert_eq!([1, 2, 99, 100, 1000].map(last), [0.0, 50.0, 98.8, 99.0, 99.9]);
    }

    #[test]
    fn bins_hold_every_sample() {
        let cases: [&[u64]; 6] =
            [&[0], &[0, 0, 1], &[7, 7], &[u64::MAX], &[0, u64::MAX], &[1000, 1001, 5_000_000]];
        for samples in cases {
            let bins = Bins::new(&Distribution::of(samples.iter().copied())).unwrap();
            assert_eq!(bins.counts.iter().sum::<u64>(), samples.len() as u64, "{samples:?}");
        }
    }

    #[test]
    fn bins_are_even_on_a_logarithmic_axis() {
        let samples = (0..60_000).map(|step| (1e4 * 1e3f64.powf(f64::from(step) / 6e4)) as u64);
        let bins = Bins::new(&Distribution::of(samples)).unwrap();
        assert_eq!(bins.counts.len(), 60);
        assert!(bins.counts.iter().all(|count| count.abs_diff(1000) < 15), "{bins:?}");
    }
}
