//! The floors, and the other tools, each set up as its own documentation says.

use std::cell::RefCell;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use hdrhistogram::Histogram;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tracing::span::{Attributes, Id};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use super::functions::{empty, long, names_in_turn, span, ten_polls, tree};
use super::{Case, Subject, calls, case};

/// The spans that reached a peer's reporter.
static REPORTED: AtomicU64 = AtomicU64::new(0);

pub fn cases() -> Vec<Case> {
    vec![
        case("empty", "an empty function", || Subject::new(calls!(empty))),
        case("counter", "two reads of the CPU counter", || Subject::new(calls!(two_reads))),
        case("classic", "two `Instant::now()`, a thread-local hdrhistogram", || {
            Subject::new(calls!(classic)).counted(|| DENSE.with_borrow(Histogram::len))
        }),
        case("registry", "a registry with a layer that does nothing", || bare(calls!(span))),
        case("registry-reads", "the same, reading the counter at open, enter and exit", || {
            tracing_subscriber::registry().with(ThreeReads).init();
            Subject::new(calls!(span))
        }),
        case("registry-x2", "on two threads", || bare(calls!(span))).on_two_threads(),
        case("long", "a microsecond of work, with no subscriber", || Subject::new(calls!(long))),
        case("registry-long", "a microsecond of work", || bare(calls!(long))),
        case("registry-tree", "three nested spans", || bare(calls!(tree))),
        case("registry-async", "a future of ten polls", || bare(calls!(ten_polls))),
        case("registry-1", "one name, from a table", || bare(names_in_turn::<1>)),
        case("registry-1000", "1,000 names in turn", || bare(names_in_turn::<1000>)),
        case("hotpath", "hotpath 0.30 `#[measure]`", hotpath),
        case("fastrace", "fastrace 0.7 `#[trace]`, 1,000 to a root", fastrace),
        case("metrics", "metrics 0.25 histogram, Prometheus recorder", metrics),
        case("tracing-timing", "tracing-timing 0.7, on span close", tracing_timing),
        case("tracing-opentelemetry", "0.34, batched to a null exporter", tracing_opentelemetry),
    ]
}

#[inline(never)]
fn two_reads() {
    let start = counter();
    black_box(counter().wrapping_sub(start));
}

#[cfg(target_arch = "x86_64")]
fn counter() -> u64 {
    // SAFETY: every x86-64 CPU has this instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}

#[cfg(target_arch = "aarch64")]
fn counter() -> u64 {
    let ticks;
    // SAFETY: user code may read the virtual counter, and doing so touches no memory.
    unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
    ticks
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

pub fn with_bare_registry() {
    struct Idle;
    impl<S: tracing::Subscriber> Layer<S> for Idle {}
    tracing_subscriber::registry().with(Idle).init();
}

/// The least that any layer could do to know both when a span began and when it was entered.
struct ThreeReads;

impl<S: tracing::Subscriber> Layer<S> for ThreeReads {
    fn on_new_span(&self, _: &Attributes<'_>, _: &Id, _: Context<'_, S>) {
        black_box(counter());
    }

    fn on_enter(&self, _: &Id, _: Context<'_, S>) {
        black_box(counter());
    }

    fn on_exit(&self, _: &Id, _: Context<'_, S>) {
        black_box(counter());
    }
}

fn bare(run: fn(u64)) -> Subject {
    with_bare_registry();
    Subject::new(run)
}

fn hotpath() -> Subject {
    #[inline(never)]
    #[hotpath::measure]
    fn measured() {
        black_box(());
    }

    let report = tempfile::NamedTempFile::new().unwrap();
    let builder = hotpath::HotpathGuardBuilder::new("main").format(hotpath::Format::Json);
    let guard = builder.output_path(report.path()).build();
    Subject::new(calls!(measured)).counted(move || {
        drop(guard);
        let json = std::fs::read(report.path()).unwrap();
        let json: serde_json::Value = serde_json::from_slice(&json).unwrap();
        let functions = json["functions_timing"]["data"].as_array().unwrap();
        functions.iter().filter_map(|function| function["calls"].as_u64()).max().unwrap()
    })
}

fn fastrace() -> Subject {
    use fastrace::collector::{Config, Reporter};
    use fastrace::prelude::*;

    struct Count;
    impl Reporter for Count {
        fn report(&mut self, spans: Vec<SpanRecord>) {
            REPORTED.fetch_add(spans.iter().filter(|s| s.name != "root").count() as u64, Relaxed);
        }
    }

    #[inline(never)]
    #[fastrace::trace]
    fn traced() {
        black_box(());
    }

    fastrace::set_reporter(Count, Config::default());
    let run = |calls| {
        for _ in 0..calls / 1000 {
            let root = Span::root("root", SpanContext::random());
            let _parent = root.set_local_parent();
            (0..1000).for_each(|_| traced());
        }
    };
    Subject::new(run).settled(fastrace::flush).counted(|| REPORTED.load(Relaxed))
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
    Subject::new(calls!(observed)).settled(move || upkeep.run_upkeep()).counted(move || {
        let text = handle.render();
        text.lines().find_map(|line| line.strip_prefix("call_count ")).unwrap().parse().unwrap()
    })
}

fn tracing_timing() -> Subject {
    let layer = tracing_timing::Builder::default().span_close_events().layer(dense);
    let downcaster = layer.downcaster();
    let dispatch = tracing::Dispatch::new(tracing_subscriber::registry().with(layer));
    tracing::dispatcher::set_global_default(dispatch.clone()).unwrap();
    Subject::new(calls!(span)).counted(move || {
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
    Subject::new(calls!(span)).settled(move || drop(provider.force_flush()))
}
