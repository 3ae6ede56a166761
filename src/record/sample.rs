//! What tracking tells aggregation, and the words that carry it through a buffer.

use super::work::{Declared, Shape};
use crate::clock::TickClock;
use crate::snapshot::Measure;
use crate::sync::RelaxedU64;

/// A series' place in the catalog. Each call path has a series, and one more for each label set.
pub(crate) type SeriesId = u32;

/// Something that happened to a call. It is recorded with that call's path.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Sample {
    Started,
    /// A call that started on this path will not complete on it: it was renamed or abandoned.
    Withdrawn,
    Entry(Entry),
    Call(Call),
    Work {
        wall_ns: u64,
        work: Declared,
    },
    /// A duration that few calls have, such as CPU time. For a measure that is kept by name,
    /// `series` is the path.
    Measured {
        measure: Measure,
        series: SeriesId,
        ns: u64,
    },
    /// A span was entered once more, for a caller that it does not belong to.
    Reused,
    /// An event fell in it. `site` is the number of the event's call site in the store.
    Logged {
        site: u32,
        tick: u64,
    },
}

/// How a call ended. One that failed and was cancelled too is failed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    #[default]
    Succeeded,
    Failed,
    Cancelled,
}

impl Outcome {
    #[inline(always)]
    pub(crate) fn of(failed: bool, cancelled: bool) -> Self {
        match (failed, cancelled) {
            (true, _) => Self::Failed,
            (false, true) => Self::Cancelled,
            (false, false) => Self::Succeeded,
        }
    }
}

/// A thread left a span.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Entry {
    pub(crate) ns: u64,
    pub(crate) self_ns: u64,
    /// False for the span's first entry.
    pub(crate) again: bool,
}

/// A call completed at the tick `end`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Call {
    /// Its path with its labels. 26 bits are enough for five times the largest `MAX_SERIES`.
    pub(crate) series: SeriesId,
    pub(crate) end: u64,
    pub(crate) wall_ns: u64,
    pub(crate) inside: Inside,
    pub(crate) outcome: Outcome,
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
const MEASURED: u64 = 6;
const REUSED: u64 = 7;
const LOGGED: u64 = 8;

const DETAIL_SHIFT: u32 = 36;
const OTHER_SHIFT: u32 = 38;

/// A sample's first word. `detail` has two bits. For a call, `other` is 0 unless it has labels.
#[inline(always)]
fn head(path: SeriesId, kind: u64, detail: u8, other: u32) -> u64 {
    u64::from(path)
        | kind << 32
        | u64::from(detail) << DETAIL_SHIFT
        | u64::from(other) << OTHER_SHIFT
}

impl Sample {
    pub(super) const MAX_WORDS: usize = 5;

    /// Gives `write` each of its words.
    #[inline(always)]
    pub(super) fn encode(self, path: SeriesId, mut write: impl FnMut(u64)) {
        match self {
            Self::Started => write(head(path, STARTED, 0, 0)),
            Self::Withdrawn => write(head(path, WITHDRAWN, 0, 0)),
            Self::Entry(Entry { ns, self_ns, again }) => {
                write_all([head(path, ENTRY, again.into(), 0), ns, self_ns], write);
            }
            Self::Call(Call { series, end, wall_ns, inside, outcome }) => {
                let (kind, ns) = match inside {
                    Inside::BusyNs(ns) => (SPAN, ns),
                    Inside::SelfNs(ns) => (SCOPE, ns),
                };
                let head = head(path, kind, outcome as u8, series ^ path);
                write_all([head, end, wall_ns, ns], write);
            }
            Self::Work { wall_ns, work: Declared { amounts: [a, b, c], shape } } => {
                write_all([head(path, WORK, 0, shape.0), wall_ns, a, b, c], write);
            }
            Self::Measured { measure, series, ns } => {
                write_all([head(path, MEASURED, 0, series ^ path), measure as u64, ns], write);
            }
            Self::Reused => write(head(path, REUSED, 0, 0)),
            Self::Logged { site, tick } => write_all([head(path, LOGGED, 0, site), tick], write),
        }
    }
}

/// A plain loop, which unlike `for_each` is sure to be inlined.
#[inline(always)]
fn write_all<const N: usize>(words: [u64; N], mut write: impl FnMut(u64)) {
    for &word in &words {
        write(word);
    }
}

/// Encoded samples, which are taken from the front.
#[derive(Debug, Clone, Copy)]
pub(super) struct Words<'a>(pub(super) &'a [RelaxedU64]);

impl Words<'_> {
    #[inline(always)]
    pub(super) fn next_path(self) -> Option<SeriesId> {
        Some(self.0.first()?.get() as u32)
    }

    /// Takes the next sample, whatever it is.
    #[inline(always)]
    pub(super) fn any(&mut self) -> Option<(SeriesId, Sample)> {
        let head = self.0.first()?.get();
        let (path, other) = (head as u32, (head >> OTHER_SHIFT) as u32);
        let series = path ^ other;
        let sample = match head >> 32 & 15 {
            STARTED => self.take::<1>().map(|_| Sample::Started),
            WITHDRAWN => self.take::<1>().map(|_| Sample::Withdrawn),
            SPAN | SCOPE => self.take().map(|words| Sample::Call(Call::decode(words))),
            ENTRY => self.entry(path).map(Sample::Entry),
            MEASURED => self.take().and_then(|[_, measure, ns]| {
                Some(Sample::Measured { measure: *Measure::ALL.get(measure as usize)?, series, ns })
            }),
            LOGGED => self.take().map(|[_, tick]| Sample::Logged { site: other, tick }),
            REUSED => self.take::<1>().map(|_| Sample::Reused),
            _ => self.take::<5>().map(|[_, wall_ns, amounts @ ..]| Sample::Work {
                wall_ns,
                work: Declared { amounts, shape: Shape(other) },
            }),
        };
        Some((path, sample?))
    }

    /// Turns into cancelled ones the calls that succeeded and lasted from one tick to another.
    pub(super) fn cancel_those_over(mut self, (from, to): (u64, u64), clock: &TickClock) {
        while let Some((head, (_, sample))) = self.0.first().zip(self.any()) {
            if let Sample::Call(call @ Call { outcome: Outcome::Succeeded, .. }) = sample
                && call.end >= to
                && clock.ns(call.end.saturating_sub(from)) <= call.wall_ns
            {
                head.set(head.get() | (Outcome::Cancelled as u64) << DETAIL_SHIFT);
            }
        }
    }

    // Each of these takes the next sample only if it is of that kind and path, which is quick to tell.

    #[inline(always)]
    pub(super) fn started(&mut self, path: SeriesId) -> bool {
        self.take_if::<1>(|first| first == head(path, STARTED, 0, 0)).is_some()
    }

    #[inline(always)]
    pub(super) fn entry(&mut self, path: SeriesId) -> Option<Entry> {
        let again = head(path, ENTRY, 1, 0);
        let [first, ns, self_ns] = self.take_if(|first| first | 1 << DETAIL_SHIFT == again)?;
        Some(Entry { ns, self_ns, again: first == again })
    }

    /// A span that succeeded, has no labels, and was busy for this long.
    #[inline(always)]
    pub(super) fn plain_span(&mut self, path: SeriesId, busy_ns: u64) -> Option<Call> {
        let mut after = *self;
        let [_, end, wall_ns, ns] = after.take_if(|first| first == head(path, SPAN, 0, 0))?;
        (ns == busy_ns).then(|| *self = after)?;
        let (inside, outcome) = (Inside::BusyNs(ns), Outcome::Succeeded);
        Some(Call { series: path, end, wall_ns, inside, outcome })
    }

    /// A span that succeeded, with or without labels, and its busy time.
    #[inline(always)]
    pub(super) fn succeeded_span(&mut self, path: SeriesId) -> Option<(Call, u64)> {
        let is_it = |first| first % (1 << OTHER_SHIFT) == head(path, SPAN, 0, 0);
        let [first, end, wall_ns, ns] = self.take_if(is_it)?;
        let (series, inside) = (path ^ (first >> OTHER_SHIFT) as u32, Inside::BusyNs(ns));
        Some((Call { series, end, wall_ns, inside, outcome: Outcome::Succeeded }, ns))
    }

    /// A scope or a timer that succeeded, and has no labels.
    #[inline(always)]
    pub(super) fn plain_scope(&mut self, path: SeriesId) -> Option<Call> {
        let [_, end, wall_ns, ns] = self.take_if(|first| first == head(path, SCOPE, 0, 0))?;
        let (inside, outcome) = (Inside::SelfNs(ns), Outcome::Succeeded);
        Some(Call { series: path, end, wall_ns, inside, outcome })
    }

    #[inline(always)]
    fn take<const N: usize>(&mut self) -> Option<[u64; N]> {
        self.take_if(|_| true)
    }

    #[inline(always)]
    fn take_if<const N: usize>(&mut self, is_wanted: impl FnOnce(u64) -> bool) -> Option<[u64; N]> {
        let (words, rest) = self.0.split_first_chunk::<N>()?;
        let first = Some(words[0].get()).filter(|&first| is_wanted(first))?;
        self.0 = rest;
        Some(std::array::from_fn(|at| if at == 0 { first } else { words[at].get() }))
    }
}

impl Call {
    #[inline(always)]
    fn decode([first, end, wall_ns, ns]: [u64; 4]) -> Self {
        let series = first as u32 ^ (first >> OTHER_SHIFT) as u32;
        let inside = if first >> 32 & 15 == SPAN { Inside::BusyNs(ns) } else { Inside::SelfNs(ns) };
        let detail = first >> DETAIL_SHIFT & 3;
        let outcome = Outcome::of(detail == Outcome::Failed as u64, detail != 0);
        Self { series, end, wall_ns, inside, outcome }
    }
}
