//! Puts a request in the trace that its headers name.

use std::collections::HashMap;

use http::HeaderMap;
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::instrument::outgoing::current_span_context;
use crate::instrument::timing::OurPipeline;

/// How much of a `tracestate` the W3C asks us to pass on. Each span of the trace holds a copy.
const MAX_STATE_BYTES: usize = 512;

/// The span that sent a request.
#[derive(Debug, Clone)]
pub(super) struct Caller(SpanContext);

impl Caller {
    pub(super) fn find(headers: &HeaderMap) -> Option<Self> {
        let mut parents = headers.get_all("traceparent").iter();
        let parent = parents.next().filter(|_| parents.next().is_none())?.to_str().ok()?;
        let both = [("traceparent", parent.to_owned()), ("tracestate", state(headers))];
        let both: HashMap<_, _> = both.map(|(name, value)| (name.to_owned(), value)).into();
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &both);
        Some(Self(context.span().span_context().clone())).filter(|it| it.0.is_valid())
    }

    /// For a span that has just been made, and has not been entered.
    pub(super) fn adopt(&self, span: &Span) {
        // An outer layer has joined the trace already, and its span is the nearer parent.
        if current_span_context().is_some_and(|outer| outer.trace_id() == self.0.trace_id()) {
            return;
        }
        // The SDK's default sampler drops what its caller did not sample, however slow it is.
        let is_ours = || span.with_subscriber(|(_, it)| it.is::<OurPipeline>()) == Some(true);
        if self.0.is_sampled() || is_ours() {
            _ = span.set_parent(Context::current().with_remote_span_context(self.0.clone()));
        } else {
            span.add_link(self.0.clone());
        }
    }
}

/// The first entries that fit, from however many lines of the header.
fn state(headers: &HeaderMap) -> String {
    let lines = headers.get_all("tracestate").iter().filter_map(|line| line.to_str().ok());
    let entries = lines.flat_map(|line| line.split(',')).map(str::trim).filter(|it| !it.is_empty());
    let mut bytes = 0;
    let fitting = entries.take_while(|entry| {
        bytes += entry.len() + 1;
        bytes <= MAX_STATE_BYTES + 1
    });
    Vec::from_iter(fitting).join(",")
}
