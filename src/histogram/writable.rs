use serde::{Deserialize, Serialize};

use super::packed::{Packed, interleave};
use super::{Distribution, Geometry};

/// The fewest samples that wait to be packed together.
const BATCH: usize = 32;
/// The counters are widened if they miss more than one sample in this many.
const TOLERATED_MISSES: u64 = 64;

/// The histogram that samples are added to.
///
/// Its counts are packed, which is small but slow to change, so samples wait to be packed in
/// batches. Where memory allows, a plain counter for each of the usual buckets spares them that.
#[derive(Debug, Clone)]
#[repr(C)]
pub(crate) struct Histogram {
    // `add` touches only the first 64 bytes.
    geometry: Geometry,
    /// The bucket of the first counter.
    first: u32,
    count: u64,
    counters: Box<[u32]>,
    sum: u128,
    min: u64,
    max: u64,
    /// The bucket of each sample that had no counter. Every index fits in 16 bits.
    waiting: Vec<u16>,
    /// What `count` was when the last batch was packed.
    count_at_packing: u64,
    packed: Packed,
}

/// The samples of a histogram, in numbers that are small and so take few bytes to encode.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct CompactHistogram<'a> {
    digits: u8,
    count: u64,
    min: u64,
    max_above_min: u64,
    /// How far each sample lies above the minimum, added up.
    sum_above_min: u128,
    buckets: &'a [u8],
}

impl Histogram {
    pub(crate) fn new(geometry: Geometry) -> Self {
        let (counters, waiting, packed) = Default::default();
        let (first, count, sum, count_at_packing) = Default::default();
        let (min, max) = (u64::MAX, 0);
        Self { geometry, first, counters, count, sum, min, max, waiting, count_at_packing, packed }
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// Adds a sample. If it had no counter this returns true, and the caller should [`Self::tidy`].
    #[inline(always)]
    #[must_use]
    pub(crate) fn add(&mut self, ns: u64) -> bool {
        self.count += 1;
        self.sum += u128::from(ns);
        if ns < self.min {
            self.widen_extremes(ns, ns);
        }
        if ns > self.max {
            self.widen_extremes(ns, ns);
        }
        let index = self.geometry.index(ns);
        match self.counters.get_mut(index.wrapping_sub(self.first) as usize) {
            Some(counter) if *counter < u32::MAX => {
                *counter += 1;
                false
            }
            _ => self.wait(index),
        }
    }

    #[cold]
    fn widen_extremes(&mut self, min: u64, max: u64) {
        (self.min, self.max) = (self.min.min(min), self.max.max(max));
    }

    #[cold]
    #[inline(never)]
    fn wait(&mut self, index: u32) -> bool {
        self.waiting.push(index as u16);
        true
    }

    /// Packs the waiting samples once there are enough of them to be worth it. If they are common,
    /// their buckets get counters, provided that `afford` grants the further bytes.
    #[inline]
    pub(crate) fn tidy(&mut self, afford: impl FnOnce(usize) -> bool) {
        if self.waiting.len() < BATCH.max(self.packed.bytes().len() / 4) {
            return;
        }
        self.waiting.sort_unstable();
        let (first, len) = self.wider_counters();
        let often_missed =
            self.count - self.count_at_packing < TOLERATED_MISSES * self.waiting.len() as u64;
        if often_missed && afford(size_of::<u32>() * (len - self.counters.len())) {
            self.widen_counters(first, len);
        } else {
            self.pack_waiting();
        }
    }

    /// The first bucket and the number of counters that would also cover the sorted waiting
    /// samples. The two outermost are left out, since one stall should not cost thousands.
    fn wider_counters(&self) -> (u32, usize) {
        let [low, high] = [1, self.waiting.len() - 2].map(|at| u32::from(self.waiting[at]));
        let margin = 16 + (high - low) / 16;
        let (mut first, mut end) = (low.saturating_sub(margin), high + margin);
        if !self.counters.is_empty() {
            first = first.min(self.first);
            end = end.max(self.first + self.counters.len() as u32);
        }
        (first, (end - first) as usize)
    }

    /// Counts the waiting samples that the new counters cover. The few others go on waiting.
    fn widen_counters(&mut self, first: u32, len: usize) {
        let mut counters = vec![0; len];
        if !self.counters.is_empty() {
            let at = (self.first - first) as usize;
            counters[at..][..self.counters.len()].copy_from_slice(&self.counters);
        }
        self.waiting.retain(|&index| {
            let counter = counters.get_mut(u32::from(index).wrapping_sub(first) as usize);
            counter.filter(|count| **count < u32::MAX).map(|count| *count += 1).is_none()
        });
        (self.first, self.counters, self.count_at_packing) = (first, counters.into(), self.count);
        // Counters that are full must be emptied, or their samples would wait for ever.
        if self.waiting.len() > BATCH / 2 {
            self.pack();
        }
    }

    fn pack_waiting(&mut self) {
        if !self.waiting.is_empty() {
            self.waiting.sort_unstable();
            let waiting = self.waiting.drain(..).map(|index| (index.into(), 1));
            self.packed = Packed::new(interleave(self.packed.iter(), waiting));
        }
        self.count_at_packing = self.count;
    }

    /// Packs every sample, and leaves the counters at zero.
    fn pack(&mut self) {
        self.pack_waiting();
        if self.count > 0 && !self.counters.is_empty() {
            let counted = (self.first..).zip(&mut self.counters).filter(|(_, count)| **count > 0);
            let counted = counted.map(|(index, count)| (index, std::mem::take(count).into()));
            self.packed = Packed::new(interleave(self.packed.iter(), counted));
        }
    }

    /// A copy that is all packed, and so shares its memory with this one.
    pub(crate) fn copy(&mut self) -> Self {
        self.pack();
        let (counters, waiting) = Default::default();
        Self { counters, waiting, packed: self.packed.clone(), ..*self }
    }

    /// Empties it, and keeps its counters for the samples to come.
    pub(crate) fn clear(&mut self) {
        if self.count > 0 {
            self.counters.fill(0);
            let counters = std::mem::take(&mut self.counters);
            *self = Self { first: self.first, counters, ..Self::new(self.geometry) };
        }
    }

    /// Adds the samples of a [copy](Self::copy). The result has the coarser of the two precisions.
    pub(crate) fn merge(&mut self, copy: &Self) {
        if copy.count == 0 {
            return;
        }
        self.coarsen(copy.geometry);
        let theirs = copy.geometry.convert(copy.packed.iter(), self.geometry);
        if self.count == 0 && self.geometry == copy.geometry {
            self.packed = copy.packed.clone();
        } else if copy.count <= BATCH as u64 {
            let each = |(index, count)| std::iter::repeat_n(index as u16, count as usize);
            self.waiting.extend(theirs.flat_map(each));
        } else {
            self.packed = Packed::new(interleave(self.packed.iter(), theirs));
        }
        (self.count, self.sum) = (self.count + copy.count, self.sum + copy.sum);
        self.widen_extremes(copy.min, copy.max);
        self.tidy(|_| false);
    }

    /// Lowers its precision to that of `geometry`, unless it is as low already.
    pub(crate) fn coarsen(&mut self, geometry: Geometry) {
        if geometry < self.geometry {
            let copy = self.copy();
            let packed = Packed::new(copy.geometry.convert(copy.packed.iter(), geometry));
            *self = Self { geometry, packed, ..copy };
        }
    }

    pub(crate) fn read(&mut self) -> Distribution {
        let Self { geometry, count, sum, min, max, packed: counts, .. } = self.copy();
        match count {
            0 => Distribution::default(),
            _ => Distribution { geometry, count, sum, min, max, counts },
        }
    }

    pub(crate) fn compact(&mut self) -> CompactHistogram<'_> {
        self.pack();
        CompactHistogram {
            digits: self.geometry.digits(),
            count: self.count,
            min: self.min,
            max_above_min: self.max.saturating_sub(self.min),
            sum_above_min: self.sum - u128::from(self.min) * u128::from(self.count),
            buckets: self.packed.bytes(),
        }
    }

    pub(crate) fn from_compact(compact: &CompactHistogram<'_>) -> Option<Self> {
        let CompactHistogram { digits, count, min, max_above_min, sum_above_min, buckets } =
            *compact;
        let empty = Self::new(Geometry::with_digits(digits)?);
        if count == 0 {
            return Some(empty);
        }
        let (max, sum) = (min + max_above_min, u128::from(min) * u128::from(count) + sum_above_min);
        let packed = Packed::from_bytes(buckets);
        Some(Self { count, sum, min, max, count_at_packing: count, packed, ..empty })
    }

    /// About how much heap it takes, with the allocator's own share.
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        let used = size_of_val(&*self.counters) + 2 * self.waiting.capacity();
        used + self.packed.bytes().len() + if self.count > 0 { 64 } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Samples that wander, so that counters are outgrown again and again.
    fn samples() -> impl Iterator<Item = u64> + Clone {
        (0..20_000u64).map(|n| (n.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 54) << (n / 1000))
    }

    fn filled(samples: impl Iterator<Item = u64>, with_counters: bool) -> Histogram {
        let mut histogram = Histogram::new(Geometry::default());
        for ns in samples {
            if histogram.add(ns) {
                histogram.tidy(|_| with_counters);
            }
        }
        histogram
    }

    #[test]
    fn counters_change_no_figure() {
        for with_counters in [false, true] {
            let mut histogram = filled(samples(), with_counters);
            assert_eq!(!histogram.counters.is_empty(), with_counters);
            assert_eq!(histogram.read(), Distribution::of(samples()));
        }
    }

    #[test]
    fn merging_parts_of_any_size_gives_the_whole() {
        for size in [1, 32, 33, 5000] {
            let mut whole = Histogram::new(Geometry::default());
            for part in Vec::from_iter(samples()).chunks(size) {
                whole.merge(&filled(part.iter().copied(), true).copy());
            }
            assert_eq!(whole.read(), Distribution::of(samples()));
        }
    }

    #[test]
    fn the_compact_form_holds_every_figure() {
        for count in [0, 1, 20_000] {
            let mut histogram = filled(samples().take(count), true);
            let mut back = Histogram::from_compact(&histogram.compact()).unwrap();
            assert_eq!(back.read(), Distribution::of(samples().take(count)));
        }
    }

    #[test]
    fn a_counter_that_fills_loses_nothing() {
        let mut histogram = filled(std::iter::repeat_n(500, BATCH), true);
        let almost = u32::MAX - 1;
        let replaced =
            std::mem::replace(&mut histogram.counters[500 - histogram.first as usize], almost);
        assert_eq!(replaced as usize, BATCH);
        assert_eq!([(); 3].map(|()| histogram.add(500)), [false, true, true]);
        let counts = Vec::from_iter(histogram.copy().packed.iter());
        assert_eq!(counts, [(500, u64::from(almost) + 3)]);
    }

    #[test]
    fn every_bucket_can_wait() {
        assert!(Geometry::default().index(u64::MAX) <= u16::MAX.into());
    }
}
