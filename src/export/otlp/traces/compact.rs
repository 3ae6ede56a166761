//! A span as our tracer keeps it. Only one that is sent becomes the SDK's, on the export thread.

use std::borrow::Cow;
use std::time::SystemTime;

use opentelemetry::trace::{
    Link, SpanContext, SpanId, SpanKind, Status, TraceFlags, TraceId, TraceState,
};
use opentelemetry::{InstrumentationScope, KeyValue};
use opentelemetry_sdk::trace::{SpanData, SpanEvents, SpanLinks};

use super::finished::{Finished, nanos_between};
use super::origin::Origin;
use super::size;
use crate::track::Times;

/// A span is moved several times on its way.
pub(super) type BoxedSpan = Box<CompactSpan>;

#[derive(Debug, Clone)]
pub(super) struct CompactSpan {
    pub(super) trace: TraceId,
    pub(super) id: SpanId,
    /// Invalid if it has none.
    pub(super) parent: SpanId,
    pub(super) parent_is_remote: bool,
    pub(super) flags: TraceFlags,
    pub(super) kind: SpanKind,
    pub(super) name: Cow<'static, str>,
    /// Whether it has ever had another name than that of its call site.
    pub(super) was_named: bool,
    pub(super) start: SystemTime,
    pub(super) end: SystemTime,
    pub(super) status: Status,
    pub(super) origin: Option<Origin>,
    /// How many of the origin's attributes are within the limit on attributes.
    pub(super) origin_attributes: u8,
    /// Its own values.
    pub(super) attributes: Vec<KeyValue>,
    pub(super) dropped_attributes: u32,
    /// As its histogram has them. `None` if it was not timed.
    pub(super) times: Option<Times>,
    /// How many of `busy_ns` and `idle_ns` are within the limit on attributes.
    pub(super) time_attributes: u8,
    pub(super) is_cancelled: bool,
    /// Whether all the spans above it hold work.
    pub(super) is_top: bool,
    pub(super) rare: Option<Box<Rare>>,
}

/// What most spans have none of.
#[derive(Debug, Clone, Default)]
pub(super) struct Rare {
    pub(super) events: SpanEvents,
    pub(super) links: SpanLinks,
    pub(super) trace_state: TraceState,
}

impl CompactSpan {
    pub(super) fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    pub(super) fn attribute_count(&self) -> usize {
        self.attributes.len() + usize::from(self.origin_attributes)
    }

    pub(super) fn has_attribute(&self, key: &str) -> bool {
        self.attributes.iter().any(|own| own.key.as_str() == key)
            || self.origin.iter().flat_map(Origin::keys).any(|own| own == key)
    }

    /// About how much memory it takes.
    pub(super) fn held_bytes(&self) -> usize {
        let rare = self.rare.as_deref();
        size_of::<Self>()
            + size::of_values(&self.name, &self.status, &self.attributes)
            + rare.map_or(0, |it| {
                size_of_val(it)
                    + size::of_additions(&it.events, &it.links)
                    + size::of_state(&it.trace_state)
            })
    }

    /// At least what it takes in memory, and at least what it takes in a request.
    pub(super) fn queued_bytes(&self) -> usize {
        self.held_bytes() + self.origin.as_ref().map_or(0, Origin::encoded_bytes)
    }

    pub(super) fn expand(self, scope: &InstrumentationScope) -> SpanData {
        let mut attributes = Vec::with_capacity(self.attribute_count() + 2);
        let origin = self.origin.iter().flat_map(Origin::attributes);
        attributes.extend(origin.take(self.origin_attributes.into()).chain(self.attributes));
        let times = self.times.into_iter().flat_map(|Times { wall_ns, busy_ns }| {
            [("busy_ns", busy_ns), ("idle_ns", wall_ns.saturating_sub(busy_ns))]
        });
        let times = times.map(|(key, ns)| KeyValue::new(key, ns.try_into().unwrap_or(i64::MAX)));
        attributes.extend(times.take(self.time_attributes.into()));
        let Rare { events, links, trace_state } = self.rare.map(|it| *it).unwrap_or_default();
        SpanData {
            span_context: SpanContext::new(self.trace, self.id, self.flags, false, trace_state),
            parent_span_id: self.parent,
            parent_span_is_remote: self.parent_is_remote,
            span_kind: self.kind,
            name: self.name,
            start_time: self.start,
            end_time: self.end,
            attributes,
            dropped_attributes_count: self.dropped_attributes,
            events,
            links,
            status: self.status,
            instrumentation_scope: scope.clone(),
        }
    }
}

impl Finished for BoxedSpan {
    const HAS_OUR_IDS: bool = true;

    fn trace(&self) -> TraceId {
        self.trace
    }

    fn id(&self) -> SpanId {
        self.id
    }

    fn local_parent(&self) -> Option<SpanId> {
        Some(self.parent).filter(|&id| id != SpanId::INVALID && !self.parent_is_remote)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn has_target(&self, target: &str) -> bool {
        self.origin.as_ref().is_some_and(|it| it.site.target() == target)
    }

    fn wall_ns(&self) -> u64 {
        self.times.map_or_else(|| nanos_between(self.start, self.end), |times| times.wall_ns)
    }

    fn has_succeeded(&self) -> bool {
        !self.is_cancelled && !matches!(self.status, Status::Error { .. })
    }

    fn may_be_a_unit(&self) -> bool {
        self.is_top
    }

    fn bytes(&self) -> usize {
        self.held_bytes()
    }

    fn add(&mut self, attribute: KeyValue) {
        self.attributes.push(attribute);
    }

    fn move_to(&mut self, trace: TraceId, as_root: bool) {
        if as_root {
            let parent = std::mem::replace(&mut self.parent, SpanId::INVALID);
            let parent = SpanContext::new(self.trace, parent, self.flags, false, TraceState::NONE);
            self.rare().links.links.push(Link::with_context(parent));
        }
        self.trace = trace;
    }
}
