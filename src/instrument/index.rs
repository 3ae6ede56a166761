use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use tracing_core::span::Id;

use super::slot::Handle;
use crate::sync::{OnceBox, Word, boxed};

const ROOT_BITS: u32 = if cfg!(tracing_latency_loom) { 1 } else { 10 };
const BRANCH_BITS: u32 = if cfg!(tracing_latency_loom) { 1 } else { 3 };
const WAYS: usize = if cfg!(tracing_latency_loom) { 1 } else { 3 };
/// Deep enough for far more spans than the slab holds.
const LEVELS: usize = 7;

/// Finds our handle for a registry's span id, with no lock: a hash trie that grows where it fills.
///
/// Each layer has its own, because two registries issue the same ids.
#[derive(Debug)]
pub(super) struct Index {
    root: Box<[Bucket; 1 << ROOT_BITS]>,
}

#[derive(Debug, Default)]
#[repr(align(64))]
struct Bucket {
    entries: [Entry; WAYS],
    more: OnceBox<[Bucket; 1 << BRANCH_BITS]>,
}

#[derive(Debug, Default)]
pub(super) struct Entry {
    /// 0 if free.
    id: Word,
    /// Nobody looks an id up before its insertion has returned, which orders this field.
    handle: Word,
}

/// Ids are opaque and compared whole. But today's registry counts a slot's reuses in the top 13
/// bits, so leaving those out sends a thread's successive spans to one warm cache line.
#[inline(always)]
fn hash(id: u64) -> u64 {
    (id << 13).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Index {
    pub(super) fn new() -> Self {
        Self { root: boxed() }
    }

    /// Walks the buckets of `id` until `visit` has an answer or `descend` has no next level.
    #[inline(always)]
    fn walk<'a>(
        &'a self,
        id: u64,
        visit: impl Fn(&Entry) -> bool,
        descend: impl Fn(&'a Bucket) -> Option<&'a [Bucket; 1 << BRANCH_BITS]>,
    ) -> Option<&'a Entry> {
        let mut bits = hash(id);
        let mut bucket = &self.root[(bits >> (64 - ROOT_BITS)) as usize];
        bits <<= ROOT_BITS;
        for _ in 1..LEVELS {
            if let Some(entry) = bucket.entries.iter().find(|entry| visit(entry)) {
                return Some(entry);
            }
            bucket = &descend(bucket)?[(bits >> (64 - BRANCH_BITS)) as usize];
            bits <<= BRANCH_BITS;
        }
        bucket.entries.iter().find(|entry| visit(entry))
    }

    /// The place that nearly every id is in.
    #[inline(always)]
    fn first_choice(&self, id: &Id) -> &Entry {
        &self.root[(hash(id.into_u64()) >> (64 - ROOT_BITS)) as usize].entries[0]
    }

    /// False if there is no room.
    #[inline(always)]
    pub(super) fn insert(&self, id: &Id, handle: Handle) -> bool {
        self.first_choice(id).claim(id, handle) || self.insert_anywhere(id, handle)
    }

    #[inline(never)]
    fn insert_anywhere(&self, id: &Id, handle: Handle) -> bool {
        let claim = |entry: &Entry| entry.claim(id, handle);
        self.walk(id.into_u64(), claim, |bucket| Some(bucket.more.get_or_init(boxed))).is_some()
    }

    #[inline(always)]
    pub(super) fn entry(&self, id: &Id) -> Option<&Entry> {
        let first = self.first_choice(id);
        if first.id.get() == id.into_u64() { Some(first) } else { self.search(id.into_u64()) }
    }

    #[cold]
    fn search(&self, id: u64) -> Option<&Entry> {
        self.walk(id, |entry| entry.id.get() == id, |bucket| bucket.more.get())
    }

    #[inline(always)]
    pub(super) fn get(&self, id: &Id) -> Option<Handle> {
        Handle::from_bits(self.entry(id)?.handle.get())
    }

    /// Removes every entry.
    pub(super) fn drain(&mut self) -> Vec<Handle> {
        let (mut buckets, mut handles) = (Vec::from_iter(self.root.iter()), Vec::new());
        while let Some(bucket) = buckets.pop() {
            let used = bucket.entries.iter().filter(|entry| entry.id.get() != 0);
            handles.extend(used.filter_map(Entry::remove));
            buckets.extend(bucket.more.get().into_iter().flatten());
        }
        handles
    }
}

impl Entry {
    #[inline(always)]
    fn claim(&self, id: &Id, handle: Handle) -> bool {
        // Acquire: pairs with `remove`, so the last user has read its handle.
        let claimed = self.id.get() == 0
            && self.id.0.compare_exchange(0, id.into_u64(), Acquire, Relaxed).is_ok();
        if claimed {
            self.handle.set(handle.0.get());
        }
        claimed
    }

    #[inline(always)]
    pub(super) fn remove(&self) -> Option<Handle> {
        let handle = Handle::from_bits(self.handle.get());
        // Release: pairs with `claim`.
        self.id.0.store(0, Release);
        handle
    }
}
