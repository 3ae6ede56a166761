//! Tells which open spans hold work, as a loop or a connection does, and are no unit of it themselves.
//!
//! The analysis takes any span with few calls for one. A rare request has few calls too, and its trace
//! must stay whole, so the span itself has to show some sign as well.

use std::hash::BuildHasher;

use opentelemetry::trace::SpanId;

use crate::snapshot::{LONG_LIVED_NS, MANY_CHILDREN, OVERDUE_NS};

/// The open spans whose children are judged by themselves.
#[derive(Debug, Clone, Copy)]
pub(super) enum Holders {
    /// Those that have been open for longer than a trace should wait.
    Overdue,
    /// Also those that have lasted long and had many children.
    LongLived,
    /// Those that have had many children, since there is no room to wait for more of a sign.
    Crowded,
    /// Every one, since there may be no other chance.
    All,
    /// This one, which has just ended.
    Only(SpanId),
}

/// What the children of an open span have shown of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct OpenSpan {
    /// When the earliest began.
    since_ns: u64,
    /// How many children that may be units of work have ended, by a hash of their names.
    children: [u8; 16],
    /// How many of the spans below it were judged and then dropped for lack of room.
    pub(super) evicted: u32,
}

impl OpenSpan {
    pub(super) const CHILDLESS: Self = Self { since_ns: u64::MAX, children: [0; 16], evicted: 0 };

    pub(super) fn count_child(&mut self, name: &str, start_ns: u64) {
        self.since_ns = self.since_ns.min(start_ns);
        let hash = std::hash::BuildHasherDefault::<std::hash::DefaultHasher>::new().hash_one(name);
        let count = &mut self.children[hash as usize % 16];
        *count = count.saturating_add(1);
    }

    pub(super) fn has_many_children(&self) -> bool {
        self.children.iter().any(|&count| u64::from(count) >= MANY_CHILDREN)
    }

    pub(super) fn is_overdue(&self, now_ns: u64) -> bool {
        now_ns.saturating_sub(self.since_ns) >= OVERDUE_NS
    }

    pub(super) fn is_long_lived(&self, now_ns: u64) -> bool {
        now_ns.saturating_sub(self.since_ns) >= LONG_LIVED_NS && self.has_many_children()
    }

    /// Whether it is so surely a holder that its further children need not be in its trace at all.
    pub(super) fn lets_children_go(&self, now_ns: impl FnOnce() -> u64) -> bool {
        self.has_many_children() && (self.evicted > 0 || self.is_overdue(now_ns()))
    }
}

impl Holders {
    pub(super) fn include(self, id: SpanId, span: Option<&OpenSpan>, now_ns: u64) -> bool {
        match (self, span) {
            (Self::Only(ended), _) => id == ended,
            (_, None) => false,
            (Self::Overdue, Some(span)) => span.is_overdue(now_ns),
            (Self::LongLived, Some(span)) => span.is_overdue(now_ns) || span.is_long_lived(now_ns),
            (Self::Crowded, Some(span)) => span.has_many_children(),
            (Self::All, Some(_)) => true,
        }
    }
}
