//! The span processor that decides which traces go on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry::trace::{Span as _, SpanId, Status, TraceContextExt, TraceId};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Span, SpanData, SpanProcessor};

use super::held::{Held, SHARDS};
use super::norms::Norms;
use super::size;
use crate::export::otlp::Host;
use crate::export::otlp::exemplars::CANCELLED;
use crate::sync::lock_std;
use crate::{Loss, Spans};

/// Whether it is the first span of its trace in this process.
pub(super) fn is_root(span: &SpanData) -> bool {
    span.parent_span_id == SpanId::INVALID || span.parent_span_is_remote
}

pub(super) fn wall_ns(span: &SpanData) -> u64 {
    let wall = span.end_time.duration_since(span.start_time).unwrap_or_default();
    wall.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Passes to `next` the whole of each trace whose local root was slow, failed or was cancelled.
#[derive(Debug)]
pub(crate) struct Selector<P> {
    next: P,
    rule: Spans,
    /// `None` if the recorder is off.
    host: Option<Arc<dyn Host>>,
    pub(super) norms: Arc<Norms>,
    held: [Mutex<Held>; SHARDS],
}

impl<P: SpanProcessor> Selector<P> {
    pub(crate) fn new(next: P, rule: Spans, host: Option<Arc<dyn Host>>) -> Self {
        Self { next, rule, host, norms: Arc::default(), held: Default::default() }
    }

    /// The low bytes of a trace id are its random ones.
    fn shard(&self, id: TraceId) -> &Mutex<Held> {
        &self.held[usize::from(id.to_bytes()[15]) % SHARDS]
    }

    /// Whether to keep the trace of this root. If so, the root is told how unusual it is.
    fn judge(&self, root: &mut SpanData) -> bool {
        let nanos = wall_ns(root);
        let norm = self.norms.add(&root.name, nanos);
        let slow = match self.rule {
            Spans::SlowerThan(limit) => Duration::from_nanos(nanos) > limit,
            // Nothing says that the first call is ordinary, and it may be the only one.
            Spans::Slow => nanos > norm.p99_ns || norm.calls == 0,
            Spans::All | Spans::Off => true,
        };
        let cancelled = root.attributes.last().is_some_and(|last| last.key.as_str() == CANCELLED);
        let keep = slow || cancelled || matches!(root.status, Status::Error { .. });
        if keep {
            root.attributes.extend([
                KeyValue::new("tracing_latency.p50_ms", norm.p50_ns as f64 / 1e6),
                KeyValue::new("tracing_latency.p99_ms", norm.p99_ns as f64 / 1e6),
                KeyValue::new("tracing_latency.calls", norm.calls as i64),
            ]);
        }
        keep
    }

    fn holds(&self) -> bool {
        matches!(self.rule, Spans::Slow | Spans::SlowerThan(_))
    }

    fn lose(&self, spans: u64) {
        if let Some(host) = self.host.as_ref().filter(|_| spans > 0) {
            host.lose(Loss::SpanNotHeld, spans);
        }
    }

    fn is_forked(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_forked())
    }
}

impl<P: SpanProcessor> SpanProcessor for Selector<P> {
    fn on_start(&self, span: &mut Span, cx: &Context) {
        if self.holds() && !self.is_forked() {
            let parent = cx.span();
            let is_root = !parent.span_context().is_valid() || parent.span_context().is_remote();
            let id = span.span_context().trace_id();
            let lost = lock_std(self.shard(id)).start(id, is_root);
            self.lose(lost);
        }
        self.next.on_start(span, cx);
    }

    fn on_end(&self, mut span: SpanData) {
        if self.rule == Spans::Off || self.is_forked() {
            return;
        }
        let verdict = is_root(&span).then(|| self.judge(&mut span));
        if !self.holds() {
            return self.next.on_end(span);
        }
        let (shard, bytes) = (self.shard(span.span_context.trace_id()), size::bytes(&span));
        let mut release = lock_std(shard).end(span, bytes, verdict);
        self.lose(release.lost);
        if let Some(root) = release.ship.last_mut().filter(|_| release.missing > 0) {
            root.attributes
                .push(KeyValue::new("tracing_latency.missing_spans", release.missing as i64));
        }
        release.ship.into_iter().for_each(|span| self.next.on_end(span));
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.next.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.next.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.next.set_resource(resource);
    }
}
