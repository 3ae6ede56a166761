//! What tracking tells aggregation, and the words that carry it through a buffer.

use super::work::{Declared, Shape};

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
    /// A call completed at the tick `end`. `series` is its path with its labels.
    Call {
        path: SeriesId,
        series: SeriesId,
        end: u64,
        wall_ns: u64,
        inside: Inside,
        failed: bool,
    },
    Work {
        path: SeriesId,
        wall_ns: u64,
        work: Declared,
    },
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
const ENTRY: u64 = 1;
const SPAN: u64 = 2;
const SCOPE: u64 = 3;
const WORK: u64 = 4;

/// Enough for three times the largest `MAX_SERIES`, and every name in a program.
const ID_BITS: u32 = 28;

impl Sample {
    pub(super) const MOST_WORDS: usize = 5;

    /// Gives `write` its words. The first holds its kind, a flag, its path and one more number.
    #[inline(always)]
    pub(super) fn encode(self, write: impl FnOnce(&[u64])) {
        let head = |kind: u64, flag: bool, path: u32, other: u32| {
            kind | u64::from(flag) << 7 | u64::from(path) << 8 | u64::from(other) << (8 + ID_BITS)
        };
        match self {
            Self::Started { path } => write(&[head(STARTED, false, path, 0)]),
            Self::Withdrawn { path } => write(&[head(STARTED, true, path, 0)]),
            Self::Entry { path, ns, self_ns, again } => {
                write(&[head(ENTRY, again, path, 0), ns, self_ns]);
            }
            Self::Call { path, series, end, wall_ns, inside, failed } => {
                let (kind, inside_ns) = match inside {
                    Inside::BusyNs(ns) => (SPAN, ns),
                    Inside::SelfNs(ns) => (SCOPE, ns),
                };
                write(&[head(kind, failed, path, series), end, wall_ns, inside_ns]);
            }
            Self::Work { path, wall_ns, work: Declared { amounts: [a, b, c], shape } } => {
                write(&[head(WORK, false, path, shape.0), wall_ns, a, b, c]);
            }
        }
    }

    /// Reads the sample whose words `next` gives.
    #[inline(always)]
    pub(super) fn decode(mut next: impl FnMut() -> u64) -> Self {
        let head = next();
        let (kind, flag) = (head & 0x7f, head & 0x80 != 0);
        let (path, other) = ((head >> 8) as u32 % (1 << ID_BITS), (head >> (8 + ID_BITS)) as u32);
        match kind {
            STARTED if flag => Self::Withdrawn { path },
            STARTED => Self::Started { path },
            ENTRY => Self::Entry { path, ns: next(), self_ns: next(), again: flag },
            SPAN | SCOPE => {
                let (end, wall_ns, ns) = (next(), next(), next());
                let inside = if kind == SPAN { Inside::BusyNs(ns) } else { Inside::SelfNs(ns) };
                Self::Call { path, series: other, end, wall_ns, inside, failed: flag }
            }
            _ => {
                let (wall_ns, amounts) = (next(), [next(), next(), next()]);
                Self::Work { path, wall_ns, work: Declared { amounts, shape: Shape(other) } }
            }
        }
    }
}
