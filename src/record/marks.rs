//! What is noted on a call while it is open, and where in a timeline each such mark belongs.

use std::ops::Range;

use tracing_core::Metadata;

use super::surroundings::length;
use super::{SeriesId, TimelineCall};
use crate::snapshot::{MAX_NOTES, Values};

/// Times are in ticks.
#[derive(Debug, Clone)]
pub(crate) struct Mark {
    pub(crate) during: Range<u64>,
    pub(crate) kind: MarkKind,
}

#[derive(Debug, Clone)]
pub(crate) enum MarkKind {
    /// It waited for a call, which was at this path for most of that time, and let go at the tick `until`.
    Held { by: SeriesId, until: u64 },
    /// A call of this path, which began at the tick `since`, follows from it. `was_waiting` says
    /// that no thread was inside the marked call when that was declared.
    Followed { by: SeriesId, since: u64, was_waiting: bool },
    /// It logged. The mark lasts as long as the writing did, if that was long. See [`crate::snapshot::Logged`].
    Event { site: &'static Metadata<'static>, count: u32, values: Values },
    /// It waited for a thread of the blocking pool, which has this number in the kernel.
    #[cfg_attr(
        not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")),
        expect(dead_code)
    )]
    Pool { thread: u32 },
    /// It was sending a response's body.
    Sending,
}

/// A mark of a closed call, or of one of its descendants.
#[derive(Debug, Clone)]
pub(super) struct PlacedMark {
    pub(super) mark: Mark,
    /// The path and the slot of the call that it belongs to.
    pub(super) within: SeriesId,
    pub(super) slot: u32,
}

impl Mark {
    /// Adds it to a call's marks. Once they are full, an event is counted with another from its call
    /// site, or else the shortest mark gives way to a longer one.
    pub(crate) fn add_to(self, all: &mut Vec<Self>) {
        if all.len() < MAX_NOTES {
            // Most calls that have a mark have only one.
            all.reserve_exact(usize::from(all.is_empty()));
            return all.push(self);
        }
        if let MarkKind::Event { site, count: more, .. } = self.kind
            && self.during.is_empty()
        {
            for other in all.iter_mut().rev() {
                if let MarkKind::Event { site: its, count, .. } = &mut other.kind
                    && std::ptr::eq(*its, site)
                {
                    return *count = count.saturating_add(more);
                }
            }
        }
        let count = |it: &Self| if let MarkKind::Event { count, .. } = it.kind { count } else { 0 };
        if let Some(shortest) =
            all.iter_mut().rev().min_by_key(|it| (length(&it.during), count(it)))
            && length(&shortest.during) <= length(&self.during)
        {
            *shortest = self;
        }
    }

    /// `at` is the index of the call that has the mark. `None` for a wait that cannot be placed.
    pub(super) fn place(mut self, calls: &[TimelineCall], at: usize) -> Option<PlacedMark> {
        let at = match self.kind {
            MarkKind::Held { .. } | MarkKind::Pool { .. } => waiter(calls, at, &self.during)?,
            MarkKind::Followed { .. } => {
                self.during = calls[at].start..calls[at].end;
                at
            }
            MarkKind::Event { .. } | MarkKind::Sending => at,
        };
        Some(PlacedMark { mark: self, within: calls[at].path, slot: calls[at].slot })
    }
}

/// The innermost call at or below `at` that was being awaited all through a wait. `None` if several
/// spans were, since the wake may then have been for one that did not hold the call up.
fn waiter(calls: &[TimelineCall], mut at: usize, wait: &Range<u64>) -> Option<usize> {
    // The start of a call that an event stands for is not exact.
    let began_by = wait.start + length(wait) / 8;
    loop {
        let mut open = (at + 1..calls.len()).filter(|&other| {
            let call = &calls[other];
            call.parent as usize == at
                && call.nested
                && call.start <= began_by
                && call.end >= wait.end
        });
        let Some(child) = open.next() else { return Some(at) };
        open.all(|other| calls[other].path == calls[child].path).then(|| at = child)?;
    }
}
