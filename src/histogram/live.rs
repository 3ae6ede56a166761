use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{Distribution, Geometry, SharedHistogram};
use crate::sync::{AtomicU64, OnceBox, Word, boxed};

const BUCKETS_PER_CHUNK: usize = if cfg!(tracing_latency_loom) { 4 } else { 64 };
const CHUNKS_PER_BLOCK: usize = if cfg!(tracing_latency_loom) { 4 } else { 16 };
const BUCKETS_PER_BLOCK: usize = BUCKETS_PER_CHUNK * CHUNKS_PER_BLOCK;
/// Values of this many bits (4.9 hours) or fewer fit. Longer ones are rare enough to take a lock.
const VALUE_BITS: u32 = if cfg!(tracing_latency_loom) { 6 } else { 44 };
/// Enough for `VALUE_BITS` at three digits, where a block is one doubling.
const BLOCKS: usize = if cfg!(tracing_latency_loom) { 3 } else { 35 };
const COUNT_BITS: u32 = if cfg!(tracing_latency_loom) { 1 } else { 24 };
const COUNT_MASK: u64 = (1 << COUNT_BITS) - 1;

type Chunk = [AtomicU64; BUCKETS_PER_CHUNK];
type Block = [OnceBox<Chunk>; CHUNKS_PER_BLOCK];

/// A histogram that one thread writes and any thread reads, with no lock.
///
/// A bucket is one word. Its low bits count samples, and its high bits add up how far each lay
/// above the bucket's lowest value. One store thus records a sample, and a reader's count and sum
/// always cover the same samples. Buckets come in chunks, allocated on first touch.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct LiveHistogram {
    min: Word,
    max: Word,
    blocks: [OnceBox<Block>; BLOCKS],
}

impl Default for LiveHistogram {
    fn default() -> Self {
        let blocks = std::array::from_fn(|_| OnceBox::new());
        Self { min: Word(AtomicU64::new(u64::MAX)), max: Word::default(), blocks }
    }
}

impl LiveHistogram {
    /// Records `value`, unless its bucket is missing or full.
    #[inline(always)]
    pub(crate) fn try_record(&self, geometry: Geometry, value: u64) -> bool {
        let (index, above) = geometry.locate(value);
        let Some(bucket) = self.bucket(index).filter(|_| value >> VALUE_BITS == 0) else {
            return false;
        };
        if value < self.min.get() {
            self.min.set(value);
        }
        if value > self.max.get() {
            self.max.set(value);
        }
        // Relaxed: only this thread writes the buckets.
        let word = bucket.load(Relaxed).checked_add((above << COUNT_BITS) | 1);
        // Release: a reader that sees this sample sees extremes that cover it, and that it began.
        word.filter(|word| word & COUNT_MASK != 0).map(|word| bucket.store(word, Release)).is_some()
    }

    #[inline(always)]
    fn bucket(&self, index: u32) -> Option<&AtomicU64> {
        let index = index as usize;
        let block = self.blocks.get(index / BUCKETS_PER_BLOCK)?.get()?;
        let chunk = block[index / BUCKETS_PER_CHUNK % CHUNKS_PER_BLOCK].get()?;
        Some(&chunk[index % BUCKETS_PER_CHUNK])
    }

    /// Allocates the bucket of `value`, if it is missing and `afford` grants the bytes.
    pub(crate) fn grow(&self, geometry: Geometry, value: u64, afford: impl FnOnce(usize) -> bool) {
        let index = geometry.index(value);
        if value >> VALUE_BITS != 0 || self.bucket(index).is_some() {
            return;
        }
        let index = index as usize;
        let block = &self.blocks[index / BUCKETS_PER_BLOCK];
        if afford(size_of::<Chunk>() + block.get().map_or(size_of::<Block>(), |_| 0)) {
            block.get_or_init(boxed)[index / BUCKETS_PER_CHUNK % CHUNKS_PER_BLOCK]
                .get_or_init(boxed);
        }
    }

    /// Empties the bucket of `value` into `shared`, whose lock keeps readers out meanwhile.
    pub(crate) fn spill(&self, geometry: Geometry, value: u64, shared: &mut SharedHistogram) {
        let index = geometry.index(value);
        if let Some(bucket) = self.bucket(index) {
            let (count, sum) = unpack(geometry, index, bucket.swap(0, Relaxed));
            shared.add(index, count, sum, (self.min.get(), self.max.get()));
        }
    }

    pub(crate) fn read(&self, geometry: Geometry) -> Distribution {
        let (mut counts, mut total) = (Vec::new(), 0);
        for (block_at, block) in present(&self.blocks) {
            for (chunk_at, chunk) in present(block) {
                let first = block_at * BUCKETS_PER_BLOCK + chunk_at * BUCKETS_PER_CHUNK;
                for (index, bucket) in (first as u32..).zip(chunk) {
                    // Acquire: pairs with `try_record`.
                    let word = bucket.load(Acquire);
                    if word != 0 {
                        let (count, sum) = unpack(geometry, index, word);
                        counts.push((index, count));
                        total += sum;
                    }
                }
            }
        }
        Distribution::new(geometry, counts, total, (self.min.get(), self.max.get()))
    }
}

/// The count and the exact sum in a bucket's word.
fn unpack(geometry: Geometry, index: u32, word: u64) -> (u64, u128) {
    let count = word & COUNT_MASK;
    let lowest = u128::from(geometry.bounds(index).0);
    (count, lowest * u128::from(count) + u128::from(word >> COUNT_BITS))
}

fn present<T>(boxes: &[OnceBox<T>]) -> impl Iterator<Item = (usize, &T)> {
    boxes.iter().enumerate().filter_map(|(at, each)| Some((at, each.get()?)))
}
