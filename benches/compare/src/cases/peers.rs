//! The tools that are timed only on the empty function, each set up as its own documentation says.

use std::cell::RefCell;
use std::hint::black_box;
use std::time::Instant;

use hdrhistogram::Histogram;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing_subscriber::prelude::*;

use super::{Case, Subject, case};
use crate::shapes::calls;
use crate::shapes::functions::span;

pub fn cases() -> Vec<Case> {
    vec![
        case("classic", "Two `Instant::now()` and an hdrhistogram", || {
            Subject::calling(calls!(classic)).counted(|| DENSE.with_borrow(Histogram::len))
        }),
        case("metrics", "metrics 0.25 with Prometheus", metrics),
        case("tracing-timing", "tracing-timing 0.7", tracing_timing),
        case("tracing-opentelemetry", "tracing-opentelemetry 0.34", tracing_opentelemetry),
    ]
}

fn dense() -> Histogram<u64> {
    Histogram::new_with_max(100_000_000_000, 3).unwrap()
}

thread_local! {
    static DENSE: RefCell<Histogram<u64>> = RefCell::new(dense());
}

#[inline(never)]
fn classic() {
    let start = Instant::now();
    black_box(());
    let ns = (Instant::now() - start).as_nanos() as u64;
    DENSE.with_borrow_mut(|histogram| histogram.saturating_record(ns));
}

fn metrics() -> Subject {
    #[inline(never)]
    fn observed() {
        let start = Instant::now();
        black_box(());
        metrics::histogram!("call").record(start.elapsed());
    }

    let handle = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder().unwrap();
    let upkeep = handle.clone();
    Subject::calling(calls!(observed)).settled(move || upkeep.run_upkeep()).counted(move || {
        let text = handle.render();
        text.lines().find_map(|line| line.strip_prefix("call_count ")).unwrap().parse().unwrap()
    })
}

fn tracing_timing() -> Subject {
    let layer = tracing_timing::Builder::default().span_close_events().layer(dense);
    let downcaster = layer.downcaster();
    let dispatch = tracing::Dispatch::new(tracing_subscriber::registry().with(layer));
    tracing::dispatcher::set_global_default(dispatch.clone()).unwrap();
    Subject::calling(calls!(span)).counted(move || {
        let layer = downcaster.downcast(&dispatch).unwrap();
        layer.force_synchronize();
        layer.with_histograms(|all| all.values().flat_map(|of| of.values()).map(|h| h.len()).sum())
    })
}

/// Its queue drops what the exporter's thread does not keep up with, so there is no count to check.
fn tracing_opentelemetry() -> Subject {
    #[derive(Debug)]
    struct Null;
    impl SpanExporter for Null {
        async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
            Ok(())
        }
    }

    let provider = SdkTracerProvider::builder().with_batch_exporter(Null).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("compare"));
    tracing_subscriber::registry().with(layer).init();
    Subject::calling(calls!(span)).settled(move || drop(provider.force_flush()))
}
