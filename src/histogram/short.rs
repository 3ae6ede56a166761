use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Distribution, Geometry, SharedHistogram};
use crate::sync::{AtomicU64, OnceBox, boxed};

const WORDS_PER_CHUNK: usize = if cfg!(tracing_latency_loom) { 2 } else { 64 };
const CHUNKS: usize = if cfg!(tracing_latency_loom) { 2 } else { 16 };
/// A count is full once it reaches the top bit of its lane.
const LANE_BITS: u32 = if cfg!(tracing_latency_loom) { 1 } else { 21 };

type Chunk = [AtomicU64; WORDS_PER_CHUNK];

/// One of the three histograms in a [`ShortCounts`].
#[derive(Debug, Clone, Copy)]
pub(crate) enum Lane {
    Low,
    Middle,
    High,
}

impl Lane {
    #[inline(always)]
    fn one(self) -> u64 {
        1 << (self as u32 * LANE_BITS)
    }

    fn count(self, word: u64) -> u64 {
        word / self.one() % (1 << LANE_BITS)
    }
}

/// Three histograms of values up to about a microsecond, beside which our cost shows most. One
/// thread writes them and any thread reads them, with no lock.
///
/// Each nanosecond has a word, so there is no sum or extreme to keep. The word holds a count for
/// each lane, so the measures of one call fall on the same few cache lines.
#[derive(Debug, Default)]
pub(crate) struct ShortCounts([OnceBox<Chunk>; CHUNKS]);

/// A count that can take one more sample.
#[must_use]
pub(crate) struct Room<'a> {
    word: &'a AtomicU64,
    lane: Lane,
}

impl Room<'_> {
    #[inline(always)]
    pub(crate) fn fill(self) {
        // Release: a reader that sees this sample sees that its call began.
        self.word.store(self.word.load(Relaxed) + self.lane.one(), Release);
    }
}

impl ShortCounts {
    #[inline(always)]
    pub(crate) fn covers(value: u64) -> bool {
        value < (CHUNKS * WORDS_PER_CHUNK) as u64
    }

    #[inline(always)]
    fn word(&self, value: u64) -> Option<&AtomicU64> {
        let at = Self::covers(value).then_some(value as usize)?;
        Some(&self.0[at / WORDS_PER_CHUNK].get()?[at % WORDS_PER_CHUNK])
    }

    /// The count of `value`, unless that is too long, or the count is missing or full.
    #[inline(always)]
    pub(crate) fn room(&self, lane: Lane, value: u64) -> Option<Room<'_>> {
        let word = self.word(value)?;
        // Relaxed: only this thread writes the words.
        let full = word.load(Relaxed) & (lane.one() << (LANE_BITS - 1)) != 0;
        (!full).then_some(Room { word, lane })
    }

    /// Allocates the word of `value`, if it is missing and `afford` grants the bytes.
    pub(crate) fn grow(&self, value: u64, afford: impl FnOnce(usize) -> bool) {
        if Self::covers(value) && self.word(value).is_none() && afford(size_of::<Chunk>()) {
            self.0[value as usize / WORDS_PER_CHUNK].get_or_init(boxed);
        }
    }

    /// Empties the count of `value` into `shared`, whose lock keeps readers out meanwhile.
    pub(crate) fn spill(
        &self,
        geometry: Geometry,
        lane: Lane,
        value: u64,
        shared: &mut SharedHistogram,
    ) {
        if let Some(word) = self.word(value) {
            // Relaxed: the lock orders this for readers.
            let count = lane.count(word.load(Relaxed));
            word.fetch_sub(count * lane.one(), Relaxed);
            shared.add(geometry.index(value), count, (count * value).into(), (value, value));
        }
    }

    pub(crate) fn read(&self, geometry: Geometry, lane: Lane) -> Distribution {
        let (mut counts, mut sum, mut extremes) = (Vec::<(u32, u64)>::new(), 0, (u64::MAX, 0));
        for (first, chunk) in (0..).step_by(WORDS_PER_CHUNK).zip(&self.0) {
            for (value, word) in (first..).zip(chunk.get().into_iter().flatten()) {
                // Acquire: pairs with `Room::fill`.
                let (count, index) = (lane.count(word.load(Acquire)), geometry.index(value));
                match counts.last_mut() {
                    _ if count == 0 => continue,
                    Some(bucket) if bucket.0 == index => bucket.1 += count,
                    _ => counts.push((index, count)),
                }
                sum += u128::from(count * value);
                extremes = (extremes.0.min(value), value);
            }
        }
        Distribution::new(geometry, counts, sum, extremes)
    }
}
