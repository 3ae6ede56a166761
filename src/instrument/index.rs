use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use hashbrown::HashMap;
use tracing_core::span::Id;

use crate::sync::{Mutex, RelaxedU64, lock};
use crate::track::{Handle, Tracker, unless_inside_recorder};

const BUCKET_BITS: u32 = if cfg!(tracing_latency_loom) { 1 } else { 10 };
const WAYS: usize = if cfg!(tracing_latency_loom) { 1 } else { 3 };
const MAPS: usize = if cfg!(tracing_latency_loom) { 2 } else { 64 };

/// Finds our handle for a registry's span id. Each layer has its own, because two registries issue
/// the same ids.
///
/// Most ids are in a fixed table that takes no lock, which is several times quicker than a map or
/// the registry's extensions. Those that find their bucket full are in maps that can shrink.
#[derive(Debug)]
pub(super) struct SpanIndex {
    buckets: Box<[Bucket]>,
    maps: Box<[Mutex<HashMap<u64, Handle>>]>,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Bucket {
    entries: [Entry; WAYS],
    /// How many of its ids are in a map.
    in_map: RelaxedU64,
}

/// Nobody looks an id up before its insertion has returned, which orders all but a claim.
#[derive(Debug, Default)]
struct Entry {
    /// 0 if free.
    id: RelaxedU64,
    handle: RelaxedU64,
}

/// Ids are opaque and compared whole. But today's registry counts a slot's reuses in the top 13
/// bits, so leaving those out sends a thread's successive spans to one warm cache line.
#[inline(always)]
fn bucket_of(id: u64) -> usize {
    ((id << 13).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - BUCKET_BITS)) as usize
}

impl SpanIndex {
    pub(super) fn new() -> Self {
        let buckets = (0..1 << BUCKET_BITS).map(|_| Bucket::default()).collect();
        Self { buckets, maps: (0..MAPS).map(|_| Mutex::default()).collect() }
    }

    #[inline(always)]
    pub(super) fn insert(&self, id: &Id, handle: Handle, tracker: &Tracker) {
        let (id, bucket) = (id.into_u64(), &self.buckets[bucket_of(id.into_u64())]);
        // Acquire: pairs with `remove`, so the last user has read its handle.
        let claim = |entry: &&Entry| {
            entry.id.get() == 0 && entry.id.0.compare_exchange(0, id, Acquire, Relaxed).is_ok()
        };
        match bucket.entries.iter().find(claim) {
            Some(entry) => entry.handle.set(handle.bits()),
            None => {
                bucket.in_map.add(1);
                self.with_map(id, tracker, |map| map.insert(id, handle));
            }
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, id: &Id, tracker: &Tracker) -> Option<Handle> {
        let (id, bucket) = (id.into_u64(), &self.buckets[bucket_of(id.into_u64())]);
        match bucket.entries.iter().find(|entry| entry.id.get() == id) {
            Some(entry) => Handle::from_bits(entry.handle.get()),
            None => self.with_map(id, tracker, |map| map.get(&id).copied()),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&self, id: &Id, tracker: &Tracker) -> Option<Handle> {
        let (id, bucket) = (id.into_u64(), &self.buckets[bucket_of(id.into_u64())]);
        let Some(entry) = bucket.entries.iter().find(|entry| entry.id.get() == id) else {
            return self.remove_from_map(id, tracker);
        };
        let handle = Handle::from_bits(entry.handle.get());
        // Release: pairs with `insert`.
        entry.id.0.store(0, Release);
        handle
    }

    #[cold]
    fn remove_from_map(&self, id: u64, tracker: &Tracker) -> Option<Handle> {
        self.with_map(id, tracker, |map| {
            let handle = map.remove(&id)?;
            self.buckets[bucket_of(id)].in_map.add(u64::MAX);
            if map.capacity() > 64.max(8 * map.len()) {
                map.shrink_to_fit();
            }
            Some(handle)
        })
    }

    /// Locks the map that an id may be in. A forked child must not take its parent's locks, nor an
    /// allocator that makes spans the lock of a map that is growing.
    #[cold]
    fn with_map(
        &self,
        id: u64,
        tracker: &Tracker,
        work: impl FnOnce(&mut HashMap<u64, Handle>) -> Option<Handle>,
    ) -> Option<Handle> {
        (self.buckets[bucket_of(id)].in_map.get() > 0 && !tracker.is_inherited()).then_some(())?;
        unless_inside_recorder(|| work(&mut lock(&self.maps[bucket_of(id) % MAPS])))
    }

    /// Every handle in it.
    pub(super) fn handles(&mut self) -> Vec<Handle> {
        let entries = self.buckets.iter().flat_map(|bucket| &bucket.entries);
        let used = entries.filter(|entry| entry.id.get() != 0);
        let maps = self.maps.iter_mut().filter_map(|map| map.get_mut().ok());
        let in_maps = maps.flat_map(|map| map.values().copied());
        used.filter_map(|entry| Handle::from_bits(entry.handle.get())).chain(in_maps).collect()
    }
}
