//! Gives the span of a request the name and the kind that OpenTelemetry's conventions ask for.
//!
//! This comes last. Until then the span is called `request`, as its series is, since percentiles,
//! findings and exemplars all go by that name.

use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::trace::SpanData;

use crate::snapshot::{OTHER_METHOD, REQUEST, REQUEST_TARGET};

/// Leaves any other span as it is.
pub(super) fn follow_conventions(span: &mut SpanData) {
    if let Some(name) = conventional_name(span) {
        span.span_kind = SpanKind::Server;
        // The program may have chosen a name of its own.
        if span.name == REQUEST {
            span.name = name.into();
        }
    }
}

fn conventional_name(span: &SpanData) -> Option<String> {
    let text =
        |key| Some(span.attributes.iter().rfind(|it| it.key.as_str() == key)?.value.as_str());
    text("target").filter(|target| target == REQUEST_TARGET)?;
    if let Some(system) = text("rpc.system.name") {
        return Some(
            text("rpc.method").filter(|it| it != OTHER_METHOD).unwrap_or(system).into_owned(),
        );
    }
    let method = text("http.request.method")?;
    let method = if method == OTHER_METHOD { "HTTP".into() } else { method };
    Some(match text("http.route") {
        Some(route) => format!("{method} {route}"),
        None => method.into_owned(),
    })
}
