use std::collections::BTreeMap;

use super::{Distribution, Geometry};

const BUCKETS_PER_CHUNK: u32 = 64;

/// A histogram that threads share under a lock: slower than a live one, but small and unlimited.
#[derive(Debug, Default)]
pub(crate) struct SharedHistogram {
    /// The low 16 bits of each count, which is all that most buckets ever need.
    chunks: BTreeMap<u32, Box<[u16; BUCKETS_PER_CHUNK as usize]>>,
    /// The rest of each count that needs more.
    carries: BTreeMap<u32, u64>,
    sum: u128,
    extremes: Option<(u64, u64)>,
}

impl SharedHistogram {
    pub(crate) fn record(&mut self, geometry: Geometry, value: u64) {
        self.add(geometry.index(value), 1, value.into(), (value, value));
    }

    pub(super) fn add(&mut self, index: u32, count: u64, sum: u128, (min, max): (u64, u64)) {
        if count == 0 {
            return;
        }
        let chunk = self.chunks.entry(index / BUCKETS_PER_CHUNK);
        let low = &mut chunk.or_insert_with(|| Box::new([0; BUCKETS_PER_CHUNK as usize]))
            [(index % BUCKETS_PER_CHUNK) as usize];
        let total = u64::from(*low) + count;
        *low = total as u16;
        if total > u64::from(*low) {
            *self.carries.entry(index).or_default() += total - u64::from(*low);
        }
        self.sum += sum;
        let (least, most) = self.extremes.unwrap_or((min, max));
        self.extremes = Some((least.min(min), most.max(max)));
    }

    /// About how much heap it takes, with the maps' own share.
    pub(crate) fn bytes(&self) -> usize {
        self.chunks.len() * (2 * BUCKETS_PER_CHUNK as usize + 32) + self.carries.len() * 24
    }

    pub(crate) fn read(&self, geometry: Geometry) -> Distribution {
        let counts = (self.chunks.iter())
            .flat_map(|(at, chunk)| (at * BUCKETS_PER_CHUNK..).zip(chunk.iter()))
            .map(|(index, &low)| (index, u64::from(low) + self.carries.get(&index).unwrap_or(&0)));
        Distribution::new(geometry, counts, self.sum, self.extremes.unwrap_or_default())
    }
}
