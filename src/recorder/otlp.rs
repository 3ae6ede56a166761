//! Joins a recorder to OTLP export.

use std::sync::Arc;
use std::time::Duration;

use opentelemetry_sdk::trace::SpanProcessor;

use super::ledger::Ledger;
use super::worker::Report;
use super::{Builder, Recorder, exit};
use crate::config::{Output, Settings, check_otel_name};
use crate::export::otlp::{Host, Otlp, Selector};
use crate::export::warn;
use crate::instrument::{Dock, Engine, leave_thread_untimed};
use crate::{Error, Loss, OtlpMetrics, Snapshot, Spans};

/// A recorder's export, and the way into it for layers if it ships spans.
#[derive(Debug, Default)]
pub(super) struct Export {
    otlp: Option<Otlp>,
    pub(super) dock: Option<Arc<Dock>>,
}

impl Export {
    pub(super) fn start(ledger: &Arc<Ledger>, settings: &Settings) -> Self {
        let otlp = Otlp::start(settings, &ledger.process, ledger.clone(), |name, run| {
            let thread = exit::spawn(name, || {
                leave_thread_untimed();
                run();
            });
            thread.map(drop)
        });
        let tracer = otlp.as_ref().and_then(Otlp::tracer);
        Self { dock: tracer.map(|tracer| Arc::new(Dock::new(tracer.clone()))), otlp }
    }

    pub(super) fn reset(&self) {
        self.otlp.iter().for_each(Otlp::reset);
    }

    /// Flushes while `others` writes the other outputs, under the same deadline.
    pub(super) fn report(
        &self,
        report: Report,
        engine: &Engine,
        others: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(otlp) = &self.otlp else { return others() };
        if report == Report::Final {
            // Before the last snapshot, so that it holds all that the other outputs will.
            engine.stop();
        }
        let flush = otlp.flush(report == Report::Final);
        let mut failures = match others() {
            Err(Error::Outputs { failures }) => failures,
            _ => Vec::new(),
        };
        // The worker lists every output when it runs out of time.
        let name = Output::Otlp.to_string();
        failures.retain(|(output, _)| *output != name);
        failures.extend(flush.wait(warn_if_that_cannot_block).err().map(|why| (name, why)));
        if failures.is_empty() { Ok(()) } else { Err(Error::Outputs { failures }) }
    }
}

/// The closing line is written by the thread that is exiting, which a full pipe must not hold up
/// and a closed one must not kill.
fn warn_if_that_cannot_block(line: String) {
    if exit::stderr_has_room() {
        warn(line);
    }
}

impl Host for Ledger {
    fn snapshot(&self) -> Snapshot {
        Ledger::snapshot(self)
    }

    fn wait_for_gpus(&self, _patience: Duration) {
        #[cfg(feature = "cuda")]
        self.engine.gpus.wait(&self.engine, _patience);
    }

    fn lose(&self, loss: Loss, count: u64) {
        self.engine.store.lose_many(loss, count);
    }

    fn is_forked(&self) -> bool {
        self.engine.is_inherited()
    }

    fn is_orphaned(&self) -> bool {
        Arc::strong_count(&self.engine) == 1
    }
}

impl Recorder {
    /// A span processor for an OpenTelemetry pipeline of your own. It passes to `next` the traces
    /// that `keep` chooses, whole, and drops the rest. Needs the `otlp` feature.
    ///
    /// It works the same whether or not this recorder is on. If it is, its reports count the spans
    /// that there was no room to hold.
    ///
    /// ```
    /// use opentelemetry_sdk::trace::{BatchSpanProcessor, SdkTracerProvider, SpanExporter};
    /// use tracing_latency::{Recorder, Spans};
    ///
    /// fn provider(exporter: impl SpanExporter + 'static) -> SdkTracerProvider {
    ///     let batch = BatchSpanProcessor::builder(exporter).build();
    ///     let slow_traces = Recorder::global().span_processor(Spans::Slow, batch);
    ///     SdkTracerProvider::builder().with_span_processor(slow_traces).build()
    /// }
    /// ```
    pub fn span_processor<P: SpanProcessor>(
        &self,
        keep: Spans,
        next: P,
    ) -> impl SpanProcessor + use<P> {
        self.on().and_then(|on| on.otlp.dock.as_ref()).inspect(|dock| dock.expect_another_layer());
        Selector::new(next, keep, self.on().map(|on| on.worker.ledger().clone() as Arc<dyn Host>))
    }
}

impl Builder {
    /// Which spans are shipped over OTLP. The default is none. Needs the `otlp` feature.
    pub fn spans(mut self, spans: Spans) -> Self {
        self.settings.otlp.spans = spans;
        self
    }

    /// What the `otlp` output sends for each measure. Needs the `otlp` feature.
    pub fn otlp_metrics(mut self, metrics: OtlpMetrics) -> Self {
        self.settings.otlp.metrics = metrics;
        self
    }

    /// Sets one of OpenTelemetry's standard variables, for this recorder alone. Needs the `otlp`
    /// feature.
    ///
    /// ```no_run
    /// let recorder = tracing_latency::Recorder::builder()
    ///     .output("otlp")
    ///     .otel("OTEL_EXPORTER_OTLP_ENDPOINT", "http://collector:4318")
    ///     .otel("OTEL_SERVICE_NAME", "checkout")
    ///     .build()?;
    /// # Ok::<(), tracing_latency::Error>(())
    /// ```
    pub fn otel(self, variable: impl AsRef<str>, value: impl Into<String>) -> Self {
        self.set(check_otel_name(variable.as_ref()), |settings, name| {
            settings.otlp.given.insert(name, value.into());
        })
    }
}
