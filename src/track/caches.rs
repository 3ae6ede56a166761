//! What a thread remembers of the catalog, so that a call that it has met before takes no lock.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::record::{Budget, Placement, SeriesId, Under, Use};

/// A cache may be this large however short memory is.
const FREE_BYTES: usize = 4096;

/// What a call site comes to under one parent.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SitePath {
    pub(super) placement: Placement,
    /// The flags that its slot starts with.
    pub(super) flags: u32,
    /// For a span, the number of its call site in the tracker.
    pub(super) site: u32,
}

/// What a text is looked up as.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum TextKind {
    /// A label set of this path.
    Labels(SeriesId),
    /// An `otel.name` of this call site, under this parent.
    SpanName(u32, u32),
    /// The name of a recorded duration or of a GPU scope, under this parent.
    Name(u32),
}

#[derive(Debug, Default)]
pub(super) struct Caches {
    /// By the address of the call site, and the parent.
    paths: Cache<(usize, Under, SitePath)>,
    texts: Cache<(TextKind, Box<[u8]>, Placement)>,
    hasher: DefaultHashBuilder,
}

/// A table that starts afresh when the budget does not let it grow.
#[derive(Debug)]
struct Cache<T> {
    table: HashTable<T>,
    text_bytes: usize,
    charged: usize,
}

/// Addresses come from the program and not from its input, so one multiplication is enough.
#[inline(always)]
fn hash_site(address: usize, under: Under) -> u64 {
    let product = u128::from(address as u64 ^ u64::from(under.0) << 32) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

impl Caches {
    #[inline(always)]
    pub(super) fn path(&self, address: usize, under: Under) -> Option<SitePath> {
        let is_it = |entry: &(usize, Under, SitePath)| (entry.0, entry.1) == (address, under);
        self.paths.table.find(hash_site(address, under), is_it).map(|entry| entry.2)
    }

    pub(super) fn add_path(
        &mut self,
        address: usize,
        under: Under,
        path: SitePath,
        budget: &Budget,
    ) {
        self.paths.insert((address, under, path), 0, |entry| hash_site(entry.0, entry.1), budget);
    }

    #[inline]
    pub(super) fn text(&self, kind: TextKind, text: &[u8]) -> Option<Placement> {
        let is_it = |entry: &(TextKind, Box<[u8]>, Placement)| entry.0 == kind && *entry.1 == *text;
        self.texts.table.find(self.hasher.hash_one((kind, text)), is_it).map(|entry| entry.2)
    }

    /// Texts that overflow are not kept: there is no end to them.
    pub(super) fn add_text(&mut self, kind: TextKind, text: &[u8], to: Placement, budget: &Budget) {
        let hash = |entry: &(_, Box<[u8]>, _)| self.hasher.hash_one((entry.0, &*entry.1));
        if to.overflow.is_none() {
            self.texts.insert((kind, text.into(), to), text.len() + 16, hash, budget);
        }
    }

    pub(super) fn give_back(&mut self, budget: &Budget) {
        budget.recharge(Use::Caches, &mut self.paths.charged, 0);
        budget.recharge(Use::Caches, &mut self.texts.charged, 0);
    }
}

impl<T> Cache<T> {
    fn insert(&mut self, entry: T, text_bytes: usize, hash: impl Fn(&T) -> u64, budget: &Budget) {
        let doubles = self.table.len() == self.table.capacity();
        let more = text_bytes + if doubles { self.table.allocation_size() } else { 0 };
        if more > 0 && self.bytes() + more > FREE_BYTES && !budget.allows(Use::Caches, more) {
            self.table.clear();
            self.text_bytes = 0;
        }
        self.table.insert_unique(hash(&entry), entry, hash);
        self.text_bytes += text_bytes;
        let bytes = self.bytes().saturating_sub(FREE_BYTES);
        budget.recharge(Use::Caches, &mut self.charged, bytes);
    }

    fn bytes(&self) -> usize {
        self.table.allocation_size() + self.text_bytes
    }
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self { table: HashTable::new(), text_bytes: 0, charged: 0 }
    }
}
