//! Layers that take only WARN and ERROR see the same current span with us on as with us off.

use std::collections::HashMap;
use std::pin::pin;
use std::process::Command;
use std::task::{Context, Waker};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry::{SpanId, TraceId};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{IdGenerator, SdkTracerProvider, SpanData, SpanExporter};
use otel_34::OpenTelemetrySpanExt;
use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Span, error_span, field, info_span, warn_span};
use tracing_error::{ErrorLayer, SpanTrace};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry};

/// Counts up, so that two runs can be compared.
#[derive(Debug, Default)]
struct Counting(std::sync::atomic::AtomicU64);

impl IdGenerator for Counting {
    fn new_trace_id(&self) -> TraceId {
        TraceId::from(7)
    }

    fn new_span_id(&self) -> SpanId {
        SpanId::from(self.0.fetch_add(1, std::sync::atomic::Ordering::SeqCst) + 1)
    }
}

#[derive(Debug)]
struct Print;

impl SpanExporter for Print {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        for span in spans {
            let tenant = span.attributes.iter().find(|it| it.key.as_str() == "tenant");
            let tenant = tenant.map(|it| it.value.to_string());
            println!("sent {} under {} for {tenant:?}", span.name, span.parent_span_id);
        }
        Ok(())
    }
}

fn request() {
    let _request = error_span!("request", tenant = field::Empty).entered();
    let task = info_span!("load").in_scope(|| {
        Span::current().record("tenant", "acme");
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(&Span::current().context(), &mut headers);
        println!("traceparent {:?}", headers.get("traceparent"));
        println!("span trace {}", SpanTrace::capture().to_string().replace('\n', " "));
        warn_span!("query").in_scope(|| tracing::warn!("slow"));
        async { tracing::warn!("in the task") }.in_current_span()
    });
    let poll = || pin!(task).poll(&mut Context::from_waker(Waker::noop())).is_ready();
    assert!(std::thread::scope(|threads| threads.spawn(poll).join().unwrap()));
}

/// Runs the test again in a child process for each state of the switch, in which `install` is called.
fn compare(install: fn(SdkTracerProvider)) {
    if std::env::var_os("TRACING_LATENCY").is_some() {
        let provider = SdkTracerProvider::builder().with_id_generator(Counting::default());
        install(provider.with_simple_exporter(Print).build());
        request();
        let tree = tracing_latency::Recorder::global().snapshot().tree();
        let timed = tree.find(&["request", "load", "query"]).map(|it| it.wall().count());
        return eprintln!("timed: {timed:?}");
    }
    let [(off, _), (on, on_stderr)] = ["0", "1"].map(|switch| {
        let mut child = Command::new(std::env::current_exe().unwrap());
        child.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
        let output = child.env_clear().env("TRACING_LATENCY", switch).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(output.status.success(), "{stderr}");
        (stdout.split("test result").next().unwrap().to_owned(), stderr)
    });
    assert_eq!(on, off);
    assert!(
        on_stderr.contains("timed: Some(1)") && !on_stderr.contains("tracing-latency:"),
        "{on_stderr}"
    );
    for wanted in [
        r#"traceparent Some("00-00000000000000000000000000000007-0000000000000001-01")"#,
        r#"current_span::request            with tenant="acme""#,
        r#"request{tenant="acme"}: current_span: in the task"#,
        "sent query under 0000000000000001",
        r#"sent request under 0000000000000000 for Some("acme")"#,
    ] {
        assert!(on.contains(wanted), "no {wanted} in {on}");
    }
}

macro_rules! others {
    ($stack:expr, $provider:ident) => {
        $stack
            .with(fmt::layer().without_time().with_ansi(false).with_filter(LevelFilter::WARN))
            .with(otel_34::layer().with_tracer($provider.tracer("")).with_filter(LevelFilter::WARN))
            .with(ErrorLayer::default().with_filter(LevelFilter::WARN))
    };
}

#[test]
fn with_ours_last() {
    compare(|provider| others!(registry(), provider).with(tracing_latency::layer()).init());
}

#[test]
fn with_ours_first() {
    compare(|provider| others!(registry().with(tracing_latency::layer()), provider).init());
}
