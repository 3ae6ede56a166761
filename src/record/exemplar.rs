//! A single call that is kept, where all others are only counted.
//!
//! A call is kept as one of its path's slowest, or as a random example of the calls that take about
//! as long. What we know of it comes in two halves, in either order. The [`Evidence`] is copied when
//! it closes, while its children are still in their slots. The [`Completion`] comes from its sample,
//! when its thread's buffer is added up. A [`ExemplarKey`] tells that two halves are of one call.

use std::sync::Arc;

use super::evidence::{Content, Evidence};
use super::{Outcome, SeriesId};
use crate::snapshot::{self, Example, Labels, class_of, values_of};

/// The class of the slowest calls. It sorts after all classes of examples.
pub(super) const SLOWEST: u16 = u16::MAX;

#[derive(Debug, Clone)]
pub(super) struct Exemplar {
    pub(super) key: ExemplarKey,
    /// Only the slowest calls have this. Until it has come, a report does not list the call.
    pub(super) completion: Option<Completion>,
    /// A slow call has none if its timeline would be one plain step, or if memory was short.
    pub(super) evidence: Option<Arc<Evidence>>,
}

/// Identifies a call, and sorts it before the calls of its class that are less worth keeping.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ExemplarKey {
    /// Calls compete only with those of their own class.
    pub(super) class: u16,
    /// An example's random priority, or the complement of a slow call's wall time.
    pub(super) rank: u64,
    /// The call's last tick. Of two calls that are equally slow, the earlier is kept.
    pub(super) end: u64,
}

/// How a call was counted.
#[derive(Debug, Clone)]
pub(super) struct Completion {
    pub(super) end_unix_us: u64,
    pub(super) thread: Arc<str>,
    /// The series that has its labels.
    pub(super) series: SeriesId,
    pub(super) outcome: Outcome,
}

impl ExemplarKey {
    pub(super) fn slowest(wall_ns: u64, end: u64) -> Self {
        Self { class: SLOWEST, rank: !wall_ns, end }
    }

    pub(super) fn example(wall_ns: u64, cancelled: bool, priority: u32, end: u64) -> Self {
        Self { class: class_of(wall_ns, cancelled), rank: priority.into(), end }
    }

    /// The wall time of a call in the class [`SLOWEST`].
    pub(super) fn wall_ns(self) -> u64 {
        !self.rank
    }
}

impl Exemplar {
    pub(super) fn content(&self) -> Option<&Content> {
        Some(&self.evidence.as_ref()?.content)
    }

    pub(super) fn evidence_bytes(&self) -> usize {
        self.evidence.as_ref().map_or(0, |evidence| evidence.bytes)
    }

    pub(super) fn as_example(&self) -> Option<&Example> {
        match self.content()? {
            Content::Example(example) => Some(example),
            Content::Closed(_) | Content::Timeline(_) => None,
        }
    }

    pub(super) fn to_slow_call(
        &self,
        labels: impl Fn(SeriesId) -> Labels,
    ) -> Option<snapshot::Call> {
        let completion = self.completion.as_ref()?;
        let timeline = match self.content() {
            Some(Content::Timeline(timeline)) => Some(timeline),
            _ => None,
        };
        let steps = timeline.iter().flat_map(|timeline| &timeline.steps);
        Some(snapshot::Call {
            wall_ns: self.key.wall_ns(),
            end_unix_us: completion.end_unix_us,
            thread: completion.thread.to_string(),
            labels: labels(completion.series),
            failed: completion.outcome == Outcome::Failed,
            cancelled: completion.outcome == Outcome::Cancelled,
            fields: values_of(steps.map(|it| (&it.span, (it.start_ns, it.wall_ns), &it.fields))),
            timeline: timeline.cloned(),
        })
    }

    /// `heir` gives the series that has taken the place of a label set, if any has.
    pub(super) fn relabel(&mut self, heir: impl Fn(SeriesId) -> Option<SeriesId>) {
        if let Some(Completion { series, .. }) = &mut self.completion {
            *series = heir(*series).unwrap_or(*series);
        }
    }

    /// Forgets the values of all other fields.
    pub(super) fn keep_only_values(&mut self, fields: &[String]) {
        if let Some(evidence) = &mut self.evidence
            && evidence.content.has_other_values(fields)
        {
            let Evidence { bytes, content } = Arc::make_mut(evidence);
            *bytes = bytes.saturating_sub(content.keep_only_values(fields));
        }
    }
}
