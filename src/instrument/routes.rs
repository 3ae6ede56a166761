//! A thread's memory of where calls are filed, so that a warm call never asks the catalog.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::record::{Filed, Under};

/// Past this many entries a cache starts afresh, which bounds a thread's memory.
const MAX_ENTRIES: usize = 1 << 15;

/// What a call site comes to under one parent.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Route {
    pub(super) filed: Filed,
    /// The flags that its slot starts with.
    pub(super) flags: u32,
    /// The call site's number in the engine.
    pub(super) site: u32,
}

#[derive(Debug, Clone, Copy, Default)]
#[repr(align(32))]
struct Entry {
    /// The call site's address. 0 marks an empty place.
    address: usize,
    under: u32,
    route: Route,
}

/// Routes by call site and parent: open addressing, at most half full.
#[derive(Debug)]
pub(super) struct Routes {
    entries: Box<[Entry]>,
    used: usize,
}

impl Default for Routes {
    fn default() -> Self {
        Self::with_places(64)
    }
}

impl Routes {
    fn with_places(places: usize) -> Self {
        Self { entries: vec![Entry::default(); places].into(), used: 0 }
    }

    #[inline(always)]
    fn home(address: usize, under: u32) -> usize {
        ((address as u64 ^ u64::from(under)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as usize
    }

    #[inline(always)]
    pub(super) fn get(&self, address: usize, under: Under) -> Option<&Route> {
        let mut at = Self::home(address, under.0);
        loop {
            let entry = self.entries.get(at & self.entries.len().wrapping_sub(1))?;
            if entry.address == address && entry.under == under.0 {
                return Some(&entry.route);
            }
            if entry.address == 0 {
                return None;
            }
            at += 1;
        }
    }

    pub(super) fn insert(&mut self, address: usize, under: Under, route: Route) {
        if self.used == MAX_ENTRIES {
            *self = Self::default();
        } else if 2 * self.used == self.entries.len() {
            let old = std::mem::replace(self, Self::with_places(2 * self.entries.len()));
            old.entries.iter().filter(|entry| entry.address != 0).for_each(|&e| self.place(e));
        }
        self.place(Entry { address, under: under.0, route });
    }

    fn place(&mut self, entry: Entry) {
        let mask = self.entries.len() - 1;
        let mut at = Self::home(entry.address, entry.under) & mask;
        while self.entries[at].address != 0 {
            at = (at + 1) & mask;
        }
        self.entries[at] = entry;
        self.used += 1;
    }
}

/// `a == b`, with no call to `memcmp` for up to 16 bytes.
#[inline(always)]
pub(super) fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(text: &[u8]) -> Option<(&[u8; N], &[u8; N])> {
        text.first_chunk().zip(text.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            4..8 => ends::<4>(a) == ends::<4>(b),
            8..=16 => ends::<8>(a) == ends::<8>(b),
            _ => a == b,
        }
}

/// What a text is looked up as.
#[derive(Debug, Clone, Copy)]
pub(super) enum Text {
    /// A label set of this path.
    Labels(u32),
    /// An `otel.name` of this call site, under this parent.
    SpanName(u32, Under),
    /// The name of a recorded duration or a GPU scope, under this parent.
    Name(Under),
}

impl Text {
    #[inline(always)]
    fn bits(self) -> u64 {
        let (high, low) = match self {
            Self::Labels(path) => (u32::MAX, path),
            Self::SpanName(site, under) => (site, under.0),
            Self::Name(under) => (u32::MAX - 1, under.0),
        };
        u64::from(high) << 32 | u64::from(low)
    }
}

/// Nodes by label set or run-time name.
#[derive(Debug, Default)]
pub(super) struct Texts {
    table: HashTable<(u64, Box<[u8]>, Filed)>,
    hasher: DefaultHashBuilder,
}

impl Texts {
    #[inline(always)]
    pub(super) fn get(&self, kind: Text, text: &[u8]) -> Option<Filed> {
        let kind = kind.bits();
        let is_it = |entry: &(u64, Box<[u8]>, Filed)| entry.0 == kind && same(&entry.1, text);
        self.table.find(self.hasher.hash_one((kind, text)), is_it).map(|entry| entry.2)
    }

    /// Texts that overflow are not kept: there is no end to them.
    #[inline]
    pub(super) fn get_or(
        &mut self,
        kind: Text,
        text: &[u8],
        file: impl FnOnce() -> Filed,
    ) -> Filed {
        self.get(kind, text).unwrap_or_else(|| {
            let filed = file();
            if filed.overflow.is_none() {
                self.insert(kind.bits(), text, filed);
            }
            filed
        })
    }

    #[cold]
    fn insert(&mut self, kind: u64, text: &[u8], filed: Filed) {
        if self.table.len() == MAX_ENTRIES {
            self.table.clear();
        }
        let hash = |entry: &(u64, Box<[u8]>, Filed)| self.hasher.hash_one((entry.0, &*entry.1));
        let entry = (kind, text.into(), filed);
        self.table.insert_unique(hash(&entry), entry, hash);
    }
}

#[cfg(test)]
mod tests {
    use super::same;

    #[test]
    fn texts_that_differ_in_any_byte_or_in_length_are_not_the_same() {
        for length in 0..20 {
            let text = vec![b'a'; length];
            assert!(same(&text, &text.clone()) && !same(&text, &[&text[..], b"a"].concat()));
            for at in 0..length {
                let mut other = text.clone();
                other[at] = b'b';
                assert!(!same(&text, &other), "byte {at} of {length}");
            }
        }
    }
}
