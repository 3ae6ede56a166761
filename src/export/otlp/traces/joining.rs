//! Joins a caller's trace by a root's `traceparent` field, which no version of a crate has to match.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanBuilder, TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;

/// The context that a span's fields name, unless it has a parent already.
pub(super) fn caller_in(span: &SpanBuilder, around: &Context) -> Option<Context> {
    let fields = || span.attributes.iter().flatten();
    if around.span().span_context().is_valid()
        || fields().all(|it| it.key.as_str() != "traceparent")
    {
        return None;
    }
    // A header that was recorded with `?` comes in quotes.
    let headers: HashMap<_, _> = fields()
        .filter(|it| ["traceparent", "tracestate"].contains(&it.key.as_str()))
        .map(|it| (it.key.to_string(), it.value.as_str().trim_matches('"').to_owned()))
        .collect();
    Some(TraceContextPropagator::new().extract_with_context(around, &headers))
}
