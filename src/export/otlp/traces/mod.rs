//! Ships spans: trimmed, selected, queued, then encoded and sent on the export thread.

mod agree;
mod encode;
mod findings;
mod held;
mod norms;
mod queue;
mod select;
mod server_span;
mod size;

use std::sync::Arc;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, InstrumentationScope};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span, SpanData, SpanProcessor};

pub(super) use agree::{Ours, end_in_agreement};
use encode::Encoder;
use findings::Explainer;
pub(crate) use findings::Explaining;
use norms::Norms;
use queue::Enqueue;
pub(super) use queue::Queue;
pub(crate) use select::Selector;

use super::Host;
use super::courier::Turn;
use super::exemplars::Exemplars;
use super::resource::{Resource, SCOPE_NAME, SCOPE_VERSION};
use super::transport::{Outcome, Parcel, Sender};
use super::warnings::Topic;
use crate::{Loss, Spans};

/// The part of our own pipeline that runs on the program's threads.
#[derive(Debug)]
pub(super) struct Pipeline {
    pub(super) tracer: SdkTracer,
    norms: Arc<Norms>,
}

impl Pipeline {
    pub(super) fn new(queue: Arc<Queue>, rule: Spans, host: Arc<dyn Host>) -> Self {
        let next = Selector::new(Enqueue(queue), rule, Some(host.clone()));
        let norms = next.norms.clone();
        let provider =
            SdkTracerProvider::builder().with_span_processor(Trim { next, host }).build();
        let scope = InstrumentationScope::builder(SCOPE_NAME).with_version(SCOPE_VERSION).build();
        Self { tracer: provider.tracer_with_scope(scope), norms }
    }

    pub(super) fn reset(&self) {
        self.norms.clear();
    }
}

/// Settles what a span says, and cuts long text before it takes up room anywhere.
#[derive(Debug)]
struct Trim {
    next: Selector<Enqueue>,
    host: Arc<dyn Host>,
}

impl SpanProcessor for Trim {
    fn on_start(&self, span: &mut Span, cx: &Context) {
        self.next.on_start(span, cx);
    }

    fn on_end(&self, mut span: SpanData) {
        agree::settle(&mut span);
        match size::trim(&mut span) {
            0 => {}
            cuts => self.host.lose(Loss::SpanTextCut, cuts),
        }
        self.next.on_end(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.next.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.next.shutdown_with_timeout(timeout)
    }
}

/// The work of the spans thread.
pub(super) struct Traces {
    queue: Arc<Queue>,
    encoder: Result<Encoder, String>,
    sender: Sender,
    explainer: Explainer,
    metrics_want_exemplars: bool,
    /// The request that a receiver that was away still has to get.
    deferred: Option<(Parcel, Exemplars)>,
}

impl Traces {
    pub(super) fn new(
        queue: Arc<Queue>,
        resource: &Resource,
        metrics_want_exemplars: bool,
    ) -> Self {
        let encoder = Encoder::new(&queue.state.receiver, resource);
        let sender = Sender::new(queue.state.clone());
        Self {
            queue,
            encoder,
            sender,
            explainer: Explainer::default(),
            metrics_want_exemplars,
            deferred: None,
        }
    }

    pub(super) fn take_turn(&mut self, turn: &Turn) -> Result<(), String> {
        // Only what is there now, or a busy program would never let the turn end.
        let batches = self.queue.count(turn.last);
        if let Some((parcel, exemplars)) = self.deferred.take() {
            self.send(parcel, exemplars, turn)?;
        }
        if batches > 0 && (turn.last || self.explainer.is_stale()) {
            self.explainer = Explainer::up_to_date(&*self.queue.state.host);
        }
        let labels = self.metrics_want_exemplars.then(|| self.queue.state.host.label_names());
        for _ in 0..batches {
            let Some(mut spans) = self.queue.pop() else { break };
            spans.iter_mut().for_each(|span| self.explainer.see(span));
            let exemplars = labels.as_ref().map(|fields| Exemplars::among(&spans, fields));
            let count = spans.len() as u64;
            match self.encoder.as_ref().map_err(String::clone).and_then(|e| e.encode(spans)) {
                Ok(parcel) => self.send(parcel, exemplars.unwrap_or_default(), turn)?,
                Err(cause) => {
                    self.queue.state.warn(Topic::Failure, &cause, turn);
                    self.queue.state.deliveries.lose_pending(count, &cause);
                }
            }
        }
        if self.queue.has_overflowed() {
            self.queue.state.warn(Topic::Failure, &self.queue.state.too_slow(), turn);
        }
        Ok(())
    }

    fn send(&mut self, parcel: Parcel, exemplars: Exemplars, turn: &Turn) -> Result<(), String> {
        match self.sender.send(&parcel, turn) {
            Outcome::Delivered => self.queue.add_exemplars(exemplars),
            Outcome::Refused => {}
            Outcome::Unanswered(cause) => return Err(cause),
            Outcome::Deferred(cause) => {
                self.deferred = Some((parcel, exemplars));
                return Err(cause);
            }
        }
        Ok(())
    }
}
