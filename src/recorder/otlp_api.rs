//! The methods that the `otlp` feature adds to the recorder and its builder.

use std::sync::Arc;

use opentelemetry_sdk::trace::SpanProcessor;

use super::{Builder, Recorder};
use crate::config::check_otel_name;
use crate::export::otlp::{Explaining, Host, Selecting};
use crate::{OtlpMetrics, Spans};

impl Recorder {
    /// A span processor for an OpenTelemetry pipeline of your own. It passes to `next` the traces
    /// that `keep` chooses, whole, and drops the rest. Needs the `otlp` feature.
    ///
    /// It works the same whether or not this recorder is on. If it is, its reports count the spans
    /// that there was no room to hold, and slow traces carry its findings.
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
        self.on()
            .and_then(|on| on.otlp.tracer.as_ref())
            .inspect(|tracer| tracer.expect_another_layer());
        let host = self.on().map(|on| on.snapshotter.clone() as Arc<dyn Host>);
        Selecting::new(
            Explaining::new(next, host.clone(), super::spawning::spawn_untimed),
            keep,
            host,
        )
    }
}

impl Builder {
    /// The most buckets in an exponential histogram. One that would have more is sent coarser.
    pub fn otlp_max_buckets(self, buckets: u32) -> Self {
        let most = crate::config::parse_max_buckets(&buckets.to_string());
        self.set(most, |settings, most| settings.otlp.max_buckets = most)
    }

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
