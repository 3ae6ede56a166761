//! What choosing traces needs of a span that has ended, whether our tracer made it or the SDK's.

use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanContext, SpanId, Status, TraceId};
use opentelemetry_sdk::trace::SpanData;

use super::size;
use crate::export::otlp::exemplars::CANCELLED;
use crate::snapshot::{EVENT_STREAM, REQUEST_TARGET};

pub(super) trait Finished: Clone {
    /// Whether we chose its ids, and so may give a part of its trace an id of its own.
    const HAS_OUR_IDS: bool;

    fn trace(&self) -> TraceId;

    fn id(&self) -> SpanId;

    /// `None` for a root, which may have a parent in another process.
    fn local_parent(&self) -> Option<SpanId>;

    fn name(&self) -> &str;

    fn has_target(&self, target: &str) -> bool;

    fn wall_ns(&self) -> u64;

    /// False if it failed or was cancelled.
    fn has_succeeded(&self) -> bool;

    /// False if it is known to be a part of a unit of work.
    fn may_be_a_unit(&self) -> bool;

    /// About how much memory it takes.
    fn bytes(&self) -> usize;

    fn add(&mut self, attribute: KeyValue);

    /// Puts it in another trace. As the root of that, it has a link in place of its parent.
    fn move_to(&mut self, _trace: TraceId, _as_root: bool) {}

    /// It lasts as long as its reader stays, so it is never slow itself.
    fn is_event_stream(&self) -> bool {
        self.name() == EVENT_STREAM && self.has_target(REQUEST_TARGET)
    }

    fn is_root(&self) -> bool {
        self.local_parent().is_none()
    }
}

/// Where a span that is starting hangs.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Parent {
    None,
    Remote,
    Local(SpanId),
}

impl Parent {
    pub(super) fn of(parent: &SpanContext) -> Self {
        match parent {
            _ if !parent.is_valid() => Self::None,
            _ if parent.is_remote() => Self::Remote,
            _ => Self::Local(parent.span_id()),
        }
    }
}

pub(super) fn nanos_between(start: SystemTime, end: SystemTime) -> u64 {
    end.duration_since(start).unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX)
}

impl Finished for SpanData {
    const HAS_OUR_IDS: bool = false;

    fn trace(&self) -> TraceId {
        self.span_context.trace_id()
    }

    fn id(&self) -> SpanId {
        self.span_context.span_id()
    }

    fn local_parent(&self) -> Option<SpanId> {
        Some(self.parent_span_id).filter(|&id| id != SpanId::INVALID && !self.parent_span_is_remote)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn has_target(&self, target: &str) -> bool {
        self.attributes.iter().any(|it| it.key.as_str() == "target" && it.value.as_str() == target)
    }

    fn wall_ns(&self) -> u64 {
        nanos_between(self.start_time, self.end_time)
    }

    fn has_succeeded(&self) -> bool {
        self.attributes.last().is_none_or(|last| last.key.as_str() != CANCELLED)
            && !matches!(self.status, Status::Error { .. })
    }

    fn may_be_a_unit(&self) -> bool {
        true
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
            + size::of_values(&self.name, &self.status, &self.attributes)
            + size::of_additions(&self.events, &self.links)
            + size::of_state(self.span_context.trace_state())
    }

    fn add(&mut self, attribute: KeyValue) {
        self.attributes.push(attribute);
    }
}
