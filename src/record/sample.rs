//! What tracking tells aggregation, and the words that carry it through a buffer.

use super::work::{Declared, Shape};
use crate::sync::RelaxedU64;

/// A series' place in the catalog. Each call path has a series, and one more for each label set.
pub(crate) type SeriesId = u32;

/// Something that happened to a call on `path`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Sample {
    Started {
        path: SeriesId,
    },
    /// A call that started on this path will not complete on it: it was renamed or abandoned.
    Withdrawn {
        path: SeriesId,
    },
    /// A thread left a span. `again` is false for the span's first entry.
    Entry {
        path: SeriesId,
        ns: u64,
        self_ns: u64,
        again: bool,
    },
    Call(Call),
    Work {
        path: SeriesId,
        wall_ns: u64,
        work: Declared,
    },
}

/// A call that completed at the tick `end`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Call {
    pub(crate) path: SeriesId,
    /// Its path with its labels. 28 bits are enough for three times the largest `MAX_SERIES`.
    pub(crate) series: SeriesId,
    pub(crate) end: u64,
    pub(crate) wall_ns: u64,
    pub(crate) inside: Inside,
    pub(crate) failed: bool,
}

/// The time that threads spent inside a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Inside {
    /// A span's. Its self time has come with its entries.
    BusyNs(u64),
    /// A scope's, which has no entries. For a timer it is 0.
    SelfNs(u64),
}

const STARTED: u64 = 0;
const WITHDRAWN: u64 = 1;
const ENTRY: u64 = 2;
const SPAN: u64 = 3;
const SCOPE: u64 = 4;
const WORK: u64 = 5;

impl Sample {
    pub(super) const MOST_WORDS: usize = 5;

    /// Gives `write` each of its words. The first holds its path, kind, a flag and one more number.
    #[inline(always)]
    pub(super) fn encode(self, mut write: impl FnMut(u64)) {
        let head = |kind: u64, flag: bool, path: u32, other: u32| {
            u64::from(path) | kind << 32 | u64::from(flag) << 35 | u64::from(other) << 36
        };
        match self {
            Self::Started { path } => write(head(STARTED, false, path, 0)),
            Self::Withdrawn { path } => write(head(WITHDRAWN, false, path, 0)),
            Self::Entry { path, ns, self_ns, again } => {
                [head(ENTRY, again, path, 0), ns, self_ns].into_iter().for_each(write);
            }
            Self::Call(Call { path, series, end, wall_ns, inside, failed }) => {
                let (kind, ns) = match inside {
                    Inside::BusyNs(ns) => (SPAN, ns),
                    Inside::SelfNs(ns) => (SCOPE, ns),
                };
                [head(kind, failed, path, series), end, wall_ns, ns].into_iter().for_each(write);
            }
            Self::Work { path, wall_ns, work: Declared { amounts: [a, b, c], shape } } => {
                [head(WORK, false, path, shape.0), wall_ns, a, b, c].into_iter().for_each(write);
            }
        }
    }

    /// The path of the sample that `words` start with.
    #[inline(always)]
    pub(super) fn next_path(words: &[RelaxedU64]) -> Option<SeriesId> {
        Some(words.first()?.get() as u32)
    }

    /// Takes the first sample off `words`.
    #[inline(always)]
    pub(super) fn decode(words: &mut &[RelaxedU64]) -> Option<Self> {
        let [head] = take(words)?;
        let (path, flag, other) = (head as u32, head >> 35 & 1 != 0, (head >> 36) as u32);
        let call = |[end, wall_ns, ns]: [u64; 3], inside: fn(u64) -> Inside| {
            Self::Call(Call { path, series: other, end, wall_ns, inside: inside(ns), failed: flag })
        };
        Some(match head >> 32 & 7 {
            STARTED => Self::Started { path },
            WITHDRAWN => Self::Withdrawn { path },
            ENTRY => take(words).map(|[ns, self_ns]| Self::Entry { path, ns, self_ns, again: flag })?,
            SPAN => call(take(words)?, Inside::BusyNs),
            SCOPE => call(take(words)?, Inside::SelfNs),
            _ => {
                let [wall_ns, amounts @ ..] = take::<4>(words)?;
                Self::Work { path, wall_ns, work: Declared { amounts, shape: Shape(other) } }
            }
        })
    }
}

#[inline(always)]
fn take<const N: usize>(words: &mut &[RelaxedU64]) -> Option<[u64; N]> {
    let (first, rest) = words.split_first_chunk::<N>()?;
    *words = rest;
    Some(first.each_ref().map(RelaxedU64::get))
}
