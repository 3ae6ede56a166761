//! The tracer under tracing-opentelemetry's layer. Its spans behave as the SDK's do, and record less.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::trace::{
    self as otel, Event, Link, SpanBuilder, SpanContext, SpanKind, Status, TraceContextExt,
    TraceFlags, TraceId, TraceState,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::{
    Config, IdGenerator, RandomIdGenerator, SamplingDecision, ShouldSample, SpanLimits,
};

use super::agree;
use super::compact::{BoxedSpan, CompactSpan};
use super::finished::Parent;
use super::held::Start;
use super::holders::Holders;
use super::joining::caller_in;
use super::origin::Origin;
use super::queue::Queue;
use super::select::Selector;
use super::trim::trim;
use crate::{Loss, Spans};

#[derive(Debug, Clone)]
pub(crate) struct Tracer(Arc<Pipeline>);

#[derive(Debug)]
struct Pipeline {
    /// `None` unless the user has chosen one. All is sampled then, whatever a caller has decided.
    sampler: Option<Box<dyn ShouldSample>>,
    limits: SpanLimits,
    selector: Selector<BoxedSpan>,
    queue: Arc<Queue>,
}

impl Tracer {
    pub(in crate::export::otlp) fn new(queue: Arc<Queue>, rule: Spans) -> Self {
        // This reads the SDK's variables.
        let Config { sampler, span_limits: limits, .. } = Config::default();
        let sampler = crate::config::has_sampler().then_some(sampler);
        let selector = Selector::new(rule, Some(queue.state.host.clone()));
        Self(Arc::new(Pipeline { sampler, limits, selector, queue }))
    }

    /// Forgets how long roots usually take.
    pub(in crate::export::otlp) fn reset(&self) {
        self.0.selector.reset();
    }

    /// Queues the slow units of work that wait under these open spans.
    pub(super) fn release(&self, holders: Holders) {
        self.0.selector.release(holders, |span| self.0.queue.push(span));
    }

    fn is_sampled(&self, span: &SpanBuilder, parent: &Context, trace: TraceId) -> bool {
        self.0.sampler.as_ref().is_none_or(|sampler| {
            let kind = span.span_kind.as_ref().unwrap_or(&SpanKind::Internal);
            // None of the samplers that a variable can name looks at attributes or links.
            let result = sampler.should_sample(Some(parent), trace, &span.name, kind, &[], &[]);
            result.decision == SamplingDecision::RecordAndSample
        })
    }

    fn open(&self, mut builder: SpanBuilder, context: SpanContext, parent: &SpanContext) -> Span {
        let mut attributes = builder.attributes.take().unwrap_or_default();
        let origin = Origin::unpack(&mut attributes);
        let limit = self.0.limits.max_attributes_per_span as usize;
        let of_origin = origin.as_ref().map_or(0, |origin| origin.keys().count());
        let dropped = (of_origin + attributes.len()).saturating_sub(limit);
        attributes.truncate(limit.saturating_sub(of_origin));
        let start = builder.start_time.unwrap_or_else(SystemTime::now);
        let mut data = Box::new(CompactSpan {
            trace: context.trace_id(),
            id: context.span_id(),
            parent: parent.span_id(),
            parent_is_remote: parent.is_remote(),
            flags: context.trace_flags(),
            kind: builder.span_kind.unwrap_or(SpanKind::Internal),
            was_named: matches!(builder.name, Cow::Owned(_)),
            name: builder.name,
            start,
            end: start,
            status: Status::Unset,
            origin,
            origin_attributes: of_origin.min(limit) as u8,
            attributes: if attributes.is_empty() { Vec::new() } else { attributes },
            dropped_attributes: dropped as u32,
            times: None,
            time_attributes: 0,
            is_cancelled: false,
            is_top: false,
            rare: None,
        });
        if *context.trace_state() != TraceState::NONE {
            data.rare().trace_state = context.trace_state().clone();
        }
        let mut span = Span { context, recording: Some((data, self.0.clone())) };
        for event in builder.events.unwrap_or_default() {
            otel::Span::add_event_with_timestamp(
                &mut span,
                event.name,
                event.timestamp,
                event.attributes,
            );
        }
        for link in builder.links.unwrap_or_default() {
            otel::Span::add_link(&mut span, link.span_context, link.attributes);
        }
        span
    }
}

impl otel::Tracer for Tracer {
    type Span = Span;

    fn span_builder<T: Into<Cow<'static, str>>>(&self, name: T) -> SpanBuilder {
        SpanBuilder { attributes: Origin::packed(), ..SpanBuilder::from_name(name) }
    }

    fn build_with_context(&self, mut builder: SpanBuilder, around: &Context) -> Span {
        if around.is_telemetry_suppressed() {
            return Span { context: SpanContext::NONE, recording: None };
        }
        let caller = caller_in(&builder, around);
        let around = caller.as_ref().unwrap_or(around);
        let (above, none, ids) = (around.span(), SpanContext::NONE, RandomIdGenerator::default());
        let (parent, trace) = match above.span_context() {
            parent if parent.is_valid() => (parent, parent.trace_id()),
            _ => (&none, ids.new_trace_id()),
        };
        let (id, state) = (ids.new_span_id(), parent.trace_state().clone());
        if !self.is_sampled(&builder, around, trace) {
            let context = SpanContext::new(trace, id, TraceFlags::default(), false, state);
            return Span { context, recording: None };
        }
        if self.0.selector.start(trace, Parent::of(parent)) == Start::OwnTrace {
            builder.links.get_or_insert_default().push(Link::with_context(parent.clone()));
            return self.build_with_context(builder, &Context::new());
        }
        let flags = parent.trace_flags().with_sampled(true);
        self.open(builder, SpanContext::new(trace, id, flags, false, state), parent)
    }
}

#[derive(Debug)]
pub(crate) struct Span {
    context: SpanContext,
    /// `None` once it has ended, or if it is not sampled.
    recording: Option<(BoxedSpan, Arc<Pipeline>)>,
}

/// Leaves the first `limit` attributes, and gives how many more there were.
fn keep_first(attributes: &mut Vec<KeyValue>, limit: u32) -> u32 {
    let dropped = attributes.len().saturating_sub(limit as usize);
    attributes.truncate(limit as usize);
    dropped as u32
}

impl otel::Span for Span {
    fn span_context(&self) -> &SpanContext {
        &self.context
    }

    fn is_recording(&self) -> bool {
        self.recording.is_some()
    }

    fn set_attribute(&mut self, attribute: KeyValue) {
        let Some((data, pipeline)) = &mut self.recording else { return };
        if data.attribute_count() < pipeline.limits.max_attributes_per_span as usize {
            data.attributes.push(attribute);
        } else {
            data.dropped_attributes = data.dropped_attributes.saturating_add(1);
        }
    }

    fn add_event_with_timestamp<T: Into<Cow<'static, str>>>(
        &mut self,
        name: T,
        timestamp: SystemTime,
        mut attributes: Vec<KeyValue>,
    ) {
        let Some((data, pipeline)) = &mut self.recording else { return };
        let (all, limits) = (&mut data.rare().events, &pipeline.limits);
        if all.events.len() < limits.max_events_per_span as usize {
            let dropped = keep_first(&mut attributes, limits.max_attributes_per_event);
            all.events.push(Event::new(name, timestamp, attributes, dropped));
        } else {
            all.dropped_count = all.dropped_count.saturating_add(1);
        }
    }

    fn add_link(&mut self, to: SpanContext, mut attributes: Vec<KeyValue>) {
        let Some((data, pipeline)) = &mut self.recording else { return };
        let (all, limits) = (&mut data.rare().links, &pipeline.limits);
        if all.links.len() < limits.max_links_per_span as usize {
            let dropped = keep_first(&mut attributes, limits.max_attributes_per_link);
            all.links.push(Link::new(to, attributes, dropped));
        } else {
            all.dropped_count = all.dropped_count.saturating_add(1);
        }
    }

    /// By the specification, `Ok` overrules `Error`, and that overrules `Unset`.
    fn set_status(&mut self, status: Status) {
        if let Some((data, _)) = self.recording.as_mut().filter(|(data, _)| status > data.status) {
            data.status = status;
        }
    }

    fn update_name<T: Into<Cow<'static, str>>>(&mut self, name: T) {
        if let Some((data, _)) = &mut self.recording {
            (data.name, data.was_named) = (name.into(), true);
        }
    }

    fn end(&mut self) {
        self.finish(SystemTime::now);
    }

    fn end_with_timestamp(&mut self, end: SystemTime) {
        self.finish(|| end);
    }
}

impl Span {
    /// `end` counts only for a span that we have not timed, or that the program ends ahead of its close.
    fn finish(&mut self, end: impl FnOnce() -> SystemTime) {
        let Some((mut data, pipeline)) = self.recording.take() else { return };
        let (host, limit) = (&*pipeline.queue.state.host, pipeline.limits.max_attributes_per_span);
        let now_ns = agree::settle(&mut data, limit as usize, host, |it| {
            pipeline.selector.trace_of_a_unit(it)
        })
        .unwrap_or_else(|| {
            data.end = end();
            host.now_ns()
        });
        // Long text is cut before it takes up room anywhere.
        if let cuts @ 1.. = trim(&mut data) {
            host.lose(Loss::SpanTextCut, cuts);
        }
        pipeline.selector.end(data, now_ns, |span| pipeline.queue.push(span));
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.finish(SystemTime::now);
    }
}
