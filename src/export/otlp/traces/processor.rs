//! The selector as a span processor, for a pipeline of the program's own.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::Context;
use opentelemetry::trace::{Span as _, TraceContextExt};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};

use super::finished::Parent;
use super::holders::Holders;
use super::select::Selector;
use crate::Spans;
use crate::export::otlp::Host;

#[derive(Debug)]
pub(crate) struct Selecting<P> {
    next: P,
    selector: Selector<SpanData>,
}

impl<P> Selecting<P> {
    /// `host` is `None` if the recorder is off.
    pub(crate) fn new(next: P, rule: Spans, host: Option<Arc<dyn Host>>) -> Self {
        Self { next, selector: Selector::new(rule, host) }
    }
}

impl<P: SpanProcessor> SpanProcessor for Selecting<P> {
    fn on_start(&self, span: &mut Span, cx: &Context) {
        let (own, parent) = (span.span_context(), Parent::of(cx.span().span_context()));
        self.selector.start(own.trace_id(), parent);
        self.next.on_start(span, cx);
    }

    fn on_end(&self, span: SpanData) {
        self.selector.end(span, self.selector.now_ns(), |span| self.next.on_end(span));
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.selector.release(Holders::LongLived, |span| self.next.on_end(span));
        self.next.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.selector.release(Holders::All, |span| self.next.on_end(span));
        self.next.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.next.set_resource(resource);
    }
}
