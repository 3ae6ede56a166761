//! What every detector is given, and what they fill in together.

use std::collections::HashSet;

use super::earlier::Rise;
use super::lead::{FindingKind, Lead, Rank};
use super::places::Places;
use super::sample::Sample;
use super::shape::Change;
use crate::Snapshot;
use crate::analysis::stacks::OwnCode;
use crate::analysis::tail::{Handler, Paths, Tail};
use crate::analysis::thresholds::{FAR_SLOWER, MOST, PLACE_SHARE, SLOWER, TIMES};
use crate::snapshot::{Course, Path, SpanName};

/// The calls of one path, with all the evidence about them.
pub(super) struct Case<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) paths: &'a Paths<'a>,
    pub(super) own_code: &'a OwnCode,
    pub(super) uses_a_gpu: bool,
    /// The index of the unit of work: this path, or the one that it is a part of.
    pub(super) unit: usize,
    /// Whether no other unit of work has more calls.
    pub(super) is_busiest: bool,
    /// The targets and names of its span and of those below it.
    pub(super) spans: HashSet<(&'a str, &'a str)>,
    pub(super) tail: &'a Tail,
    /// The same slow calls, against usual calls of the same handlers.
    pub(super) fair: &'a Tail,
    pub(super) handlers: &'a [Handler],
    /// These two are of `fair`.
    pub(super) places: Places<'a>,
    pub(super) sample: Sample<'a>,
    pub(super) rise: Option<&'a Rise>,
    pub(super) change: Option<&'a (&'a Course, Change)>,
}

impl Case<'_> {
    pub(super) fn path(&self) -> &Path {
        &self.snapshot.paths[self.tail.index]
    }

    pub(super) fn span(&self) -> SpanName {
        self.snapshot.span_at(self.tail.index)
    }

    pub(super) fn is_a_unit(&self) -> bool {
        self.unit == self.tail.index
    }

    /// A part has the examples of its unit, and what they say of other spans is not about it.
    pub(super) fn has(&self, (target, name): &SpanName) -> bool {
        self.spans.contains(&(&**target, &**name))
    }

    /// Whether the slowest calls are slow enough to need a reason.
    pub(super) fn has_a_tail(&self) -> bool {
        self.fair.is_slower_by(SLOWER)
    }

    /// Whether they are evidence enough to say more than where the time went.
    pub(super) fn may_name_a_cause(&self) -> bool {
        let Tail { slow_calls, slow_ns, typical_ns, .. } = *self.fair;
        self.has_a_tail() && (slow_calls >= TIMES as u64 || slow_ns / FAR_SLOWER >= typical_ns)
    }
}

/// A call that is made from an event is called by its target.
pub(super) fn is_from_an_event((target, name): (&str, &str)) -> bool {
    target == name
}

/// The leads so far. A detector adds its own, and takes away those that it explains.
#[derive(Debug, Default)]
pub(super) struct Found {
    pub(super) leads: Vec<Lead>,
    /// The share of the extra time in which the slow calls could not have gone on.
    held_up: f64,
}

impl Found {
    pub(super) fn has(&self, kind: FindingKind) -> bool {
        self.leads.iter().any(|lead| lead.kind == kind)
    }

    /// Takes away the leads that only point to these spans, if this share of the extra time is most of theirs.
    pub(super) fn explain_in(&mut self, spans: &[&SpanName], share: f64) {
        let is_there =
            |it: &Lead| it.rank == Rank::Place && it.span().is_some_and(|it| spans.contains(&it));
        if share
            >= MOST
                * self.leads.iter().filter(|it| is_there(it)).flat_map(|it| it.share).sum::<f64>()
        {
            self.leads.retain(|it| !is_there(it));
        }
    }

    /// Notes that the slow calls were held up for this share of their extra time. The spans that
    /// happened to be waiting then are not to blame for that, nor are other calls that were slow too.
    pub(super) fn explain_waiting(&mut self, share: f64) {
        self.held_up += share;
        self.leads.retain(|lead| match (lead.rank, lead.kind) {
            (Rank::Place, _) => lead.share.is_some_and(|own| own - self.held_up >= PLACE_SHARE),
            (rank, kind) => (rank, kind) != (Rank::Aside, FindingKind::Overlap),
        });
    }
}
