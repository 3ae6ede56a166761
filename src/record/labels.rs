//! The names of labels, and a call's values of them.

use std::sync::RwLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::config::values::MAX_LABELS;
use crate::snapshot::Labels;
use crate::sync::unpoisoned;

/// A bit for each position among the labels.
pub(crate) type LabelMask = u32;
const _: () = assert!(MAX_LABELS == LabelMask::BITS as usize);

/// The name at each position. A name keeps its position until another needs that.
#[derive(Debug, Default)]
pub(crate) struct LabelNames {
    /// With the position to try first for a new name. They take turns, so each rests as long as it can.
    names: RwLock<([String; MAX_LABELS], usize)>,
    /// Those that a new series may have. Relaxed: whoever adds or retires one holds the catalog's lock.
    in_use: AtomicU32,
    /// Those of them that a series has had. Relaxed: it orders nothing else.
    seen: AtomicU32,
    /// How many names have been given a position, and what that was once each position had its own.
    /// Relaxed: at worst, a device time that comes during a change misses that change.
    version: AtomicU64,
    named_at: [AtomicU64; MAX_LABELS],
}

impl LabelNames {
    /// Gives each of these a position, and takes all others out of use. False, with nothing changed,
    /// if not all fit. `held` gives the positions that open calls may have values at. One thread at
    /// a time may call this.
    pub(crate) fn keep_only(&self, wanted: &[String], held: impl FnOnce() -> LabelMask) -> bool {
        let (mut names, mut next) = unpoisoned(self.names.read()).clone();
        let new = Vec::from_iter(wanted.iter().filter(|name| !names.contains(name)));
        if !new.is_empty() {
            let taken = self.in_use() | self.mask(wanted) | held();
            let in_turn = (next..next + MAX_LABELS).map(|at| at % MAX_LABELS);
            let mut free = in_turn.filter(|at| taken >> at & 1 == 0);
            let mut named = Vec::new();
            for name in new {
                let Some(at) = free.next() else { return false };
                (names[at], next) = (name.clone(), at + 1);
                named.push(at);
            }
            *unpoisoned(self.names.write()) = (names, next);
            for at in named {
                self.named_at[at].store(self.version.fetch_add(1, Relaxed) + 1, Relaxed);
            }
        }
        let before = self.in_use.swap(self.mask(wanted), Relaxed);
        self.seen.fetch_and(before & self.in_use(), Relaxed);
        true
    }

    /// Those of these names that have a position, each with that.
    pub(crate) fn positions(&self, wanted: Vec<String>) -> Vec<(String, u8)> {
        let names = &unpoisoned(self.names.read()).0;
        let placed = |name| Some((names.iter().position(|it| *it == name)? as u8, name));
        wanted.into_iter().filter_map(placed).map(|(at, name)| (name, at)).collect()
    }

    pub(crate) fn mask(&self, wanted: impl IntoIterator<Item = impl AsRef<str>>) -> LabelMask {
        let names = &unpoisoned(self.names.read()).0;
        let position = |name: &str| names.iter().position(|it| it == name && !name.is_empty());
        wanted.into_iter().filter_map(|it| position(it.as_ref())).fold(0, |all, at| all | 1 << at)
    }

    pub(super) fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// The positions that have the names that they had at this version.
    pub(super) fn unchanged_since(&self, version: u64) -> LabelMask {
        let unchanged = (0..MAX_LABELS).filter(|&at| self.named_at[at].load(Relaxed) <= version);
        unchanged.fold(0, |all, at| all | 1 << at)
    }

    pub(super) fn in_use(&self) -> LabelMask {
        self.in_use.load(Relaxed)
    }

    pub(super) fn note_seen(&self, labels: &LabelKey) {
        self.seen.fetch_or(labels.mask(), Relaxed);
    }

    /// Those in use that no series has had.
    pub(super) fn unseen(&self) -> Vec<String> {
        let (names, unseen) =
            (unpoisoned(self.names.read()), self.in_use() & !self.seen.load(Relaxed));
        (0..MAX_LABELS).filter(|at| unseen >> at & 1 != 0).map(|at| names.0[at].clone()).collect()
    }
}

/// A call's label values in one reusable buffer, which doubles as the key of their series.
///
/// Each value is its field's position among all the labels, its length, its text, and zeros up to a
/// whole word. A key is looked up just after it is written, and a load has to wait if the bytes that
/// it reads came from several stores. So a key is written and read in whole words.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct LabelKey(Vec<[u8; 8]>);

/// How many words a value of this length takes.
#[inline(always)]
fn words_for(length: u8) -> usize {
    (2 + usize::from(length)).div_ceil(8)
}

/// At most eight bytes as a little-endian number, without a trip through memory.
#[inline(always)]
fn number_of(bytes: &[u8]) -> u64 {
    match bytes.first_chunk().zip(bytes.last_chunk()) {
        Some((&first, &last)) => {
            let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(half)));
            first | last << (8 * (bytes.len() - 4))
        }
        None => bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

impl LabelKey {
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        self.0.as_flattened()
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Adds a value that has been [cut](crate::text::cut). Call [`Self::sort`] after the last.
    #[inline]
    pub(crate) fn push(&mut self, field: u8, value: &str) {
        self.push_bytes(field, value.as_bytes());
    }

    #[inline(always)]
    fn push_bytes(&mut self, field: u8, value: &[u8]) {
        let (start, rest) = value.split_at(value.len().min(6));
        let first = u64::from(field) | u64::from(value.len() as u8) << 8 | number_of(start) << 16;
        self.0.push(first.to_le_bytes());
        rest.chunks(8).for_each(|bytes| self.0.push(number_of(bytes).to_le_bytes()));
    }

    /// Adds a value unless its field has one. Call [`Self::sort`] after the last.
    pub(crate) fn fill_in(&mut self, field: u8, value: &[u8]) {
        if self.values().all(|(other, _)| other != field) {
            self.push_bytes(field, value);
        }
    }

    /// Takes the values of `newer`, which is sorted, in place of its own.
    pub(crate) fn update(&mut self, newer: &Self) {
        let was_empty = self.is_empty();
        self.0.extend_from_slice(&newer.0);
        if !was_empty {
            self.sort();
        }
    }

    /// Leaves the last value of each field, in field order, so that equal label sets are equal keys.
    #[inline]
    pub(crate) fn sort(&mut self) {
        let has_several = self.0.first().is_some_and(|first| words_for(first[1]) < self.0.len());
        if has_several {
            self.reorder();
        }
    }

    fn reorder(&mut self) {
        if self.values().map(|(field, _)| field).is_sorted_by(|a, b| a < b) {
            return;
        }
        let mut places = [None; MAX_LABELS];
        let mut end = 0;
        for (field, value) in self.values() {
            let start = end;
            end += words_for(value.len() as u8);
            places[usize::from(field)] = Some((start, end));
        }
        places.into_iter().flatten().for_each(|(start, end)| self.0.extend_from_within(start..end));
        self.0.drain(..end);
    }

    pub(super) fn mask(&self) -> LabelMask {
        self.values().fold(0, |all, (field, _)| all | 1 << field)
    }

    /// Only its values at these positions.
    pub(super) fn among(&self, positions: LabelMask) -> Self {
        if self.mask() & !positions == 0 {
            return self.clone();
        }
        let (mut some, values) = (Self::default(), self.values());
        values.filter(|(at, _)| positions >> at & 1 != 0).for_each(|(at, it)| some.fill_in(at, it));
        some
    }

    /// The values, under the names of their fields.
    pub(super) fn labels(&self, names: &LabelNames) -> Labels {
        if self.is_empty() {
            return Labels::default();
        }
        let names = &unpoisoned(names.names.read()).0;
        let label = |(field, value)| {
            (names[usize::from(field)].clone(), String::from_utf8_lossy(value).into_owned())
        };
        self.values().map(label).collect()
    }

    #[inline]
    pub(crate) fn values(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let &[field, length, ..] = rest.first()?;
            let words;
            (words, rest) = rest.split_at_checked(words_for(length))?;
            Some((field, &words.as_flattened()[2..][..length.into()]))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_gives_back_values_of_every_length_in_the_order_of_their_fields() {
        let text = String::from_iter(('!'..='~').cycle().take(crate::text::MAX_TEXT));
        for length in 0..=text.len() {
            let (start, end) = text.split_at(length);
            let mut key = LabelKey::default();
            [(7, "replaced"), (2, end), (7, start)]
                .into_iter()
                .for_each(|(at, it)| key.push(at, it));
            key.sort();
            assert_eq!(Vec::from_iter(key.values()), [(2, end.as_bytes()), (7, start.as_bytes())]);
        }
    }
}
