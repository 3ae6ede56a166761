use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::Geometry;
use super::packed::{Packed, interleave};

/// The samples of one measure: exact count, sum, minimum and maximum, and HDR buckets.
///
/// ```
/// # use std::time::Duration;
/// let recorder = tracing_latency::Recorder::builder().build()?;
/// for micros in 1..=100 {
///     recorder.record("query", Duration::from_micros(micros));
/// }
/// let query = recorder.snapshot().get("query").unwrap();
/// let wall = query.wall();
/// assert_eq!(wall.count(), 100);
/// assert_eq!(wall.sum(), Duration::from_micros(5050));
/// assert_eq!(wall.max(), Some(Duration::from_micros(100)));
/// assert_eq!(wall.percentile(99.0).unwrap().as_micros(), 99);
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Distribution {
    pub(super) geometry: Geometry,
    pub(super) count: u64,
    pub(super) sum: u128,
    pub(super) min: u64,
    pub(super) max: u64,
    pub(super) counts: Packed,
}

/// A bucket that holds samples, with inclusive bounds in nanoseconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Bucket {
    pub(crate) low: u64,
    pub(crate) high: u64,
    pub(crate) count: u64,
}

impl Bucket {
    pub(crate) fn middle(self) -> f64 {
        self.low as f64 + (self.high - self.low) as f64 / 2.0
    }
}

/// The nearest rank, from 1, of a percentile among `count` samples.
///
/// In integers, because 99.9 / 100 in floating point is a little too large and moves the rank up.
pub(crate) fn rank(percentile: f64, count: u64) -> u64 {
    const SCALE: u128 = 1_000_000_000;
    let scaled = (percentile.clamp(0.0, 100.0) * SCALE as f64).round() as u128;
    ((scaled * u128::from(count)).div_ceil(100 * SCALE) as u64).max(1)
}

/// A sum of nanoseconds, which may be far past the 584 years that 64 bits hold.
pub(crate) fn duration(ns: u128) -> Duration {
    const GIGA: u128 = 1_000_000_000;
    u64::try_from(ns / GIGA).map_or(Duration::MAX, |secs| Duration::new(secs, (ns % GIGA) as u32))
}

impl Distribution {
    /// How many samples there are. Always the sum of the buckets.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Whether there is no sample.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// All samples added up.
    pub fn sum(&self) -> Duration {
        duration(self.sum)
    }

    /// The shortest sample. In a difference of snapshots it is right to one bucket.
    pub fn min(&self) -> Option<Duration> {
        self.min_ns().map(Duration::from_nanos)
    }

    /// The longest sample. In a difference of snapshots it is right to one bucket.
    pub fn max(&self) -> Option<Duration> {
        self.max_ns().map(Duration::from_nanos)
    }

    /// The sum over the count, rounded down to a nanosecond.
    pub fn mean(&self) -> Option<Duration> {
        self.mean_ns().map(Duration::from_nanos)
    }

    /// The population standard deviation, from the middles of the buckets.
    pub fn stdev(&self) -> Option<Duration> {
        self.stdev_ns().map(Duration::from_nanos)
    }

    /// The nearest-rank percentile, such as `99.9`: the top of that sample's bucket, but never
    /// above the maximum. At the default precision it is at most 0.1% above the true sample, unless
    /// memory ran short, which [`Loss::PrecisionLowered`](crate::Loss::PrecisionLowered) counts.
    ///
    /// `None` with no samples, or if `percentile` is not within 0 to 100.
    pub fn percentile(&self, percentile: f64) -> Option<Duration> {
        self.percentile_ns(percentile).map(Duration::from_nanos)
    }

    /// The same buckets, in nanoseconds, as a histogram of the `hdrhistogram` crate.
    ///
    /// That crate stops at `i64::MAX` nanoseconds (292 years); longer samples are counted there.
    pub fn to_hdr(&self) -> hdrhistogram::Histogram<u64> {
        let highest = self.max.clamp(2, i64::MAX as u64);
        let mut histogram =
            hdrhistogram::Histogram::new_with_bounds(1, highest, self.geometry.digits())
                .expect("the bounds and the digits are within what hdrhistogram accepts");
        for bucket in self.buckets() {
            histogram.saturating_record_n(bucket.low, bucket.count);
        }
        histogram
    }
}

impl Distribution {
    /// From `(index, count)` pairs in rising order.
    ///
    /// `min` and `max` are pulled into the first and the last bucket, since the extremes of a
    /// difference are known no better than that.
    pub(crate) fn new(
        geometry: Geometry,
        counts: impl IntoIterator<Item = (u32, u64)>,
        sum: u128,
        (min, max): (u64, u64),
    ) -> Self {
        let counts = Packed::new(counts);
        let Some((first, _)) = counts.iter().next() else {
            return Self::default();
        };
        let (last, count) = (counts.iter())
            .fold((first, 0u64), |(_, total), (index, count)| (index, total.saturating_add(count)));
        let within = |value: u64, index| {
            let (low, high) = geometry.bounds(index);
            value.clamp(low, high)
        };
        let (min, max) = (within(min, first), within(max, last));
        Self { geometry, count, sum, min, max, counts }
    }

    /// From single samples, in nanoseconds.
    #[cfg(test)]
    pub(crate) fn of(samples: impl IntoIterator<Item = u64>) -> Self {
        let geometry = Geometry::default();
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort_unstable();
        let extremes = samples.first().copied().zip(samples.last().copied()).unwrap_or_default();
        let sum = samples.iter().copied().map(u128::from).sum();
        Self::new(geometry, samples.iter().map(|&ns| (geometry.index(ns), 1)), sum, extremes)
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.geometry
    }

    pub(crate) fn packed_bytes(&self) -> usize {
        self.counts.bytes().len()
    }

    pub(crate) fn sum_ns(&self) -> u128 {
        self.sum
    }

    pub(crate) fn min_ns(&self) -> Option<u64> {
        (self.count > 0).then_some(self.min)
    }

    pub(crate) fn max_ns(&self) -> Option<u64> {
        (self.count > 0).then_some(self.max)
    }

    pub(crate) fn mean_ns(&self) -> Option<u64> {
        self.sum.checked_div(u128::from(self.count)).map(|mean| mean as u64)
    }

    pub(crate) fn stdev_ns(&self) -> Option<u64> {
        let average = |of: &dyn Fn(f64) -> f64| {
            let total: f64 = self.buckets().map(|b| of(b.middle()) * b.count as f64).sum();
            total / self.count as f64
        };
        (self.count > 0).then(|| {
            let mean = average(&|value| value);
            average(&|value| (value - mean).powi(2)).sqrt() as u64
        })
    }

    pub(crate) fn percentile_ns(&self, percentile: f64) -> Option<u64> {
        if !(0.0..=100.0).contains(&percentile) {
            return None;
        }
        self.at_rank(rank(percentile, self.count))
    }

    /// The top of the bucket that holds the `rank`th shortest sample, counting from 1.
    pub(crate) fn at_rank(&self, rank: u64) -> Option<u64> {
        // Most of a report's percentiles are this one, for a series with few calls.
        if rank == self.count {
            return self.max_ns();
        }
        let mut seen = 0u64;
        let bucket = self.buckets().find(|bucket| {
            seen = seen.saturating_add(bucket.count);
            seen >= rank
        });
        bucket.map(|bucket| bucket.high)
    }

    /// The buckets that hold samples, in rising order, narrowed to the minimum and the maximum.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = Bucket> + '_ {
        self.counts.iter().map(|(index, count)| {
            let (low, high) = self.geometry.bounds(index);
            Bucket { low: low.max(self.min), high: high.min(self.max), count }
        })
    }

    /// The count and about the sum of the samples at these positions, counted from 0 for the
    /// shortest, for each of [`Geometry::BANDS`] that has any.
    pub(crate) fn by_band(&self, positions: Range<u64>) -> BTreeMap<u32, (u64, f64)> {
        let (mut bands, mut start) = (BTreeMap::<_, (u64, f64)>::new(), 0u64);
        for bucket in self.buckets() {
            let end = start.saturating_add(bucket.count);
            let taken = end.min(positions.end).saturating_sub(start.max(positions.start));
            if taken > 0 {
                let (count, sum) = bands.entry(Geometry::BANDS.index(bucket.low)).or_default();
                (*count, *sum) = (*count + taken, *sum + taken as f64 * bucket.middle());
            }
            start = end;
        }
        bands
    }

    /// The same as [`Self::buckets`] with their full bounds, which do not move as samples are added.
    pub(crate) fn whole_buckets(&self) -> impl Iterator<Item = Bucket> + '_ {
        self.counts.iter().map(|(index, count)| {
            let (low, high) = self.geometry.bounds(index);
            Bucket { low, high, count }
        })
    }

    /// Adds the samples of `other`. The result has the coarser of the two precisions.
    pub(crate) fn merge(&mut self, other: &Self) {
        *self = Self::merged([&*self, other]);
    }

    /// The samples of all `parts`, at the coarsest of their precisions.
    pub(crate) fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::merged_from(parts.into_iter().collect())
    }

    /// Apart from [`Self::merged`], so that it is not compiled again for each kind of iterator.
    fn merged_from(mut parts: Vec<&Self>) -> Self {
        parts.retain(|part| !part.is_empty());
        let geometry = parts.iter().map(|part| part.geometry).min().unwrap_or_default();
        let sum = parts.iter().fold(0, |sum, part| part.sum.saturating_add(sum));
        let min = parts.iter().map(|part| part.min).min().unwrap_or(0);
        let max = parts.iter().map(|part| part.max).max().unwrap_or(0);
        match parts[..] {
            [] => Self::default(),
            [only] => only.clone(),
            [a, b] => {
                let counts = interleave(a.counts_in(geometry), b.counts_in(geometry));
                Self::new(geometry, counts, sum, (min, max))
            }
            // Two at a time would walk the ever larger total once for each of 10,000 label sets.
            _ => {
                let first = geometry.index(min);
                let mut counts = vec![0u64; (geometry.index(max) - first) as usize + 1];
                for part in parts {
                    for (index, count) in part.counts_in(geometry) {
                        let total = &mut counts[(index - first) as usize];
                        *total = total.saturating_add(count);
                    }
                }
                let used = nonzero(&counts).map(|at| (first + at as u32, counts[at]));
                Self::new(geometry, used, sum, (min, max))
            }
        }
    }

    /// The samples added since `earlier`, or `None` if it holds samples that `self` lacks.
    /// Precision may have fallen since then, but it cannot have risen.
    pub(crate) fn since(&self, earlier: &Self) -> Option<Self> {
        if earlier.is_empty() {
            return Some(self.clone());
        }
        let geometry = Some(self.geometry).filter(|own| *own <= earlier.geometry)?;
        let mut before = earlier.counts_in(geometry).peekable();
        let mut counts: Vec<_> = self.counts.iter().collect();
        for (index, count) in &mut counts {
            while let Some((_, fewer)) = before.next_if(|next| next.0 == *index) {
                *count = count.checked_sub(fewer)?;
            }
        }
        before.next().is_none().then_some(())?;
        let sum = self.sum.checked_sub(earlier.sum)?;
        let mut added = Self::new(geometry, counts, sum, (self.min, self.max));
        if !added.could_sum_to(sum) {
            return None;
        }
        if added.count == 1 {
            let only = sum.clamp(added.min.into(), added.max.into()) as u64;
            (added.min, added.max) = (only, only);
        }
        Some(added)
    }

    /// Whether samples in these buckets can add up to `sum`.
    pub(crate) fn could_sum_to(&self, sum: u128) -> bool {
        let [least, most] = self.counts.iter().fold([0u128; 2], |[least, most], (index, count)| {
            let (low, high) = self.geometry.bounds(index);
            let times = |value| u128::from(value) * u128::from(count);
            [least.saturating_add(times(low)), most.saturating_add(times(high))]
        });
        (least..=most).contains(&sum)
    }

    /// The index and the count of each bucket that holds samples, in a coarser geometry.
    pub(crate) fn coarse_counts(&self, geometry: Geometry) -> Vec<(u32, u64)> {
        Packed::new(self.counts_in(geometry)).iter().collect()
    }

    pub(crate) fn coarsened(&self, to: Geometry) -> Self {
        Self::new(to, self.counts_in(to), self.sum, (self.min, self.max))
    }

    fn counts_in(&self, geometry: Geometry) -> impl Iterator<Item = (u32, u64)> + '_ {
        self.geometry.convert(self.counts.iter(), geometry)
    }
}

/// The positions of the counts that are not zero. A few calls leave most buckets of their range
/// empty, so those are passed over 64 at a time.
fn nonzero(counts: &[u64]) -> impl Iterator<Item = usize> {
    counts.chunks(64).enumerate().flat_map(|(number, chunk)| {
        let mut bits = chunk.iter().rev().fold(0, |bits, &count| bits << 1 | u64::from(count > 0));
        std::iter::from_fn(move || {
            let lowest = (bits != 0).then(|| bits.trailing_zeros())?;
            bits &= bits - 1;
            Some(64 * number + lowest as usize)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_parts_add_up_to_the_distribution_of_all_their_samples() {
        let mut random = fastrand::Rng::with_seed(1);
        for widest in [1, 63, 64, 65, 129, 5000, 1 << 40, u64::MAX] {
            let samples = Vec::from_iter((0..300).map(|_| random.u64(..=widest) >> random.u8(..9)));
            let parts = Vec::from_iter(samples.chunks(7).map(|it| Distribution::of(it.to_vec())));
            assert_eq!(Distribution::merged(&parts), Distribution::of(samples));
        }
    }

    #[test]
    fn a_range_of_positions_takes_part_of_a_bucket() {
        let bands = Distribution::of([100, 100, 100, 101, 900, 900]).by_band(2..5);
        assert_eq!(Vec::from_iter(bands.into_values()), [(2, 201.0), (1, 900.0)]);
    }
}
