//! What a thread remembers of the catalog, so that a call that it has met before takes no lock.

use std::hash::{BuildHasher, Hasher};

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::record::{Budget, Placement, SeriesId, Under, Use};

/// They may be this large however short memory is.
const UNCHARGED_BYTES: usize = 4096;
/// Multiplying by this spreads a number over all bits.
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// What a call site comes to under one parent.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct SitePath {
    pub(super) placement: Placement,
    /// The flags that its slot starts with.
    pub(super) flags: u32,
    /// For a span, the number of its call site in the tracker.
    pub(super) site: u32,
}

impl SitePath {
    /// Itself, if it has just these flags and a series of its own. The constants let an open skip its tests.
    #[inline(always)]
    pub(super) fn with_only(&self, flags: u32) -> Option<Self> {
        let placement = Placement { series: self.placement.series, ..Placement::default() };
        let has_only = self.flags == flags && self.placement.overflow.is_none();
        has_only.then_some(Self { placement, flags, site: self.site })
    }
}

/// What a text is looked up as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TextKind {
    /// A label set of this path.
    Labels(SeriesId),
    /// An `otel.name` of this call site, under this parent.
    SpanName(u32, u32),
    /// The name of a recorded duration or of a GPU scope, under this parent.
    Name(u32),
}

/// Each table starts afresh when the budget does not let it grow.
#[derive(Debug, Default)]
pub(super) struct Caches {
    /// By the address of the call site, or 0, and the parent. Every open looks here, and with a
    /// general hash table that would take three times the instructions. It is at most half full.
    paths: Box<[(usize, Under, SitePath)]>,
    path_count: usize,
    texts: HashTable<(TextKind, Box<[u8]>, Placement)>,
    text_bytes: usize,
    hasher: DefaultHashBuilder,
    charged: usize,
}

impl Caches {
    /// The place of a path in `paths`, or else the free place where it would go.
    #[inline(always)]
    fn find(&self, address: usize, under: Under) -> Result<&SitePath, usize> {
        // Addresses come from the program and not from its input, so this hash is enough.
        let key = address as u64 ^ u64::from(under.0) << 20;
        let mut at = (key.wrapping_mul(GOLDEN_RATIO) >> 40) as usize;
        loop {
            at &= self.paths.len().wrapping_sub(1);
            match self.paths.get(at) {
                Some(entry) if entry.0 == address && entry.1 == under => return Ok(&entry.2),
                Some(entry) if entry.0 != 0 => at += 1,
                _ => return Err(at),
            }
        }
    }

    #[inline(always)]
    pub(super) fn path(&self, address: usize, under: Under) -> Option<&SitePath> {
        self.find(address, under).ok()
    }

    pub(super) fn add_path(&mut self, entry: (usize, Under, SitePath), budget: &Budget) {
        let mut entries = vec![entry];
        if self.path_count >= self.paths.len() / 2 {
            let mut len = self.paths.len();
            if self.may_grow(size_of_val(&*self.paths), budget) || len == 0 {
                entries.extend(self.paths.iter().filter(|entry| entry.0 != 0));
                len = (2 * len).max(32);
            }
            (self.paths, self.path_count) = (vec![(0, Under::ROOT, entry.2); len].into(), 0);
            self.recharge(budget);
        }
        for entry in entries {
            if let Err(free) = self.find(entry.0, entry.1) {
                self.paths[free] = entry;
                self.path_count += 1;
            }
        }
    }

    pub(super) fn forget(&mut self, budget: &Budget) {
        self.paths.iter_mut().for_each(|entry| entry.0 = 0);
        (self.path_count, self.texts, self.text_bytes) = Default::default();
        self.recharge(budget);
    }

    #[inline(always)]
    pub(super) fn text(&self, kind: TextKind, text: &[u8]) -> Option<Placement> {
        let found = self.texts.find(
            hash_of(&self.hasher, kind, text),
            #[inline(always)]
            |entry| entry.0 == kind && same(&entry.1, text),
        );
        found.map(|entry| entry.2)
    }

    /// Texts that overflow are not kept: there is no end to them.
    pub(super) fn add_text(&mut self, kind: TextKind, text: &[u8], to: Placement, budget: &Budget) {
        if to.overflow.is_some() {
            return;
        }
        let (bytes, doubles) = (text.len() + 16, self.texts.len() == self.texts.capacity());
        if !self.may_grow(bytes + usize::from(doubles) * self.texts.allocation_size(), budget) {
            self.texts.clear();
            self.text_bytes = 0;
        }
        let hash = |entry: &(_, Box<[u8]>, _)| hash_of(&self.hasher, entry.0, &entry.1);
        let entry = (kind, text.into(), to);
        self.texts.insert_unique(hash(&entry), entry, hash);
        self.text_bytes += bytes;
        self.recharge(budget);
    }

    pub(super) fn give_back(&mut self, budget: &Budget) {
        budget.recharge(Use::Caches, &mut self.charged, 0);
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.paths) + self.texts.allocation_size() + self.text_bytes
    }

    fn may_grow(&self, more: usize, budget: &Budget) -> bool {
        self.bytes() + more <= UNCHARGED_BYTES || budget.allows(Use::Caches, more)
    }

    fn recharge(&mut self, budget: &Budget) {
        let bytes = self.bytes().saturating_sub(UNCHARGED_BYTES);
        budget.recharge(Use::Caches, &mut self.charged, bytes);
    }
}

/// Texts can come from the program's input, so this hash has a random seed.
#[inline(always)]
fn hash_of(seed: &DefaultHashBuilder, kind: TextKind, text: &[u8]) -> u64 {
    let number = match kind {
        TextKind::Labels(number) | TextKind::Name(number) => number.into(),
        TextKind::SpanName(site, under) => u64::from(site) << 32 | u64::from(under),
    };
    let mut hasher = seed.build_hasher();
    hasher.write(text);
    // Mixed in apart from the text, so that neither multiplication waits for the other.
    hasher.finish() ^ number.wrapping_mul(GOLDEN_RATIO)
}

/// `==` a word at a time, since `memcmp` would wait for the stores of a [`LabelKey`](crate::record::LabelKey).
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    let ((a_words, a_rest), (b_words, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    a.len() == b.len()
        && std::iter::zip(a_words, b_words).all(|(a, b)| a == b)
        && std::iter::zip(a_rest, b_rest).all(|(a, b)| a == b)
}
