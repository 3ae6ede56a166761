//! Beside the user's own tracing-opentelemetry layer, ours stays out and says so once.

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::info_span;
use tracing::level_filters::LevelFilter;
use tracing_latency::{Recorder, Spans, layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{Registry, fmt, registry, reload};

use crate::program::{child, role, run, spans_to, warnings};
use crate::receiver::{Mock, Protocol};
use crate::shipped_spans::with_remote_parent;
use crate::slow_traces::Collected;

#[test]
fn theirs_ships_and_ours_only_counts() {
    if let Some(stack) = role() {
        let shipped = Collected::default();
        let provider = match &*stack {
            "processor" => SdkTracerProvider::builder().with_span_processor(
                Recorder::global().span_processor(Spans::All, shipped.clone()),
            ),
            _ => SdkTracerProvider::builder().with_span_processor(shipped.clone()),
        };
        let tracer = provider.build().tracer("theirs");
        macro_rules! theirs {
            () => {
                tracing_opentelemetry::layer().with_tracer(tracer)
            };
        }
        match &*stack {
            "before" | "processor" => registry().with(theirs!()).with(layer()).init(),
            "after" => registry().with(layer()).with(theirs!()).init(),
            "filtered" => {
                registry().with(layer()).with(theirs!().with_filter(LevelFilter::INFO)).init()
            }
            "vec before" => registry().with(vec![theirs!().boxed(), layer().boxed()]).init(),
            "vec after" => registry().with(vec![layer().boxed(), theirs!().boxed()]).init(),
            "chain before" => registry().with(theirs!().and_then(layer())).init(),
            "chain after" => registry().with(layer().and_then(theirs!())).init(),
            "ours in reload" => {
                registry().with(reload::Layer::new(layer()).0).with(theirs!()).init()
            }
            "reload" => registry().with(reload::Layer::new(theirs!()).0).with(layer()).init(),
            _ => unreachable!(),
        }
        // Looking for their layer must not start the first span, which would refuse a parent.
        let first = info_span!("first");
        drop(if stack == "reload" { first } else { with_remote_parent(first) }.entered());
        drop(info_span!("second").entered());
        assert_eq!(shipped.names(), ["first", "second"]);
        return assert_eq!(Recorder::global().snapshot().summaries().len(), 2);
    }
    let mock = Mock::start(Protocol::Http);
    for stack in [
        "before",
        "after",
        "filtered",
        "vec before",
        "vec after",
        "chain before",
        "chain after",
        "ours in reload",
        "reload",
        "processor",
    ] {
        let stderr = run(child(stack, mock.variables()).env("TRACING_LATENCY_SPANS", "all"));
        match warnings(&stderr)[..] {
            [] if stack == "processor" => {}
            [only] if stack != "processor" => assert!(only.contains("span_processor"), "{only}"),
            _ => panic!("{stack}: {stderr}"),
        }
    }
    assert_eq!(mock.spans(), []);
}

#[test]
fn ours_ships_where_there_is_no_other() {
    let mock = Mock::start(Protocol::Http);
    let [first, second] = [(); 2].map(|()| spans_to(&mock, Spans::All).build().unwrap());
    let absent = None::<
        tracing_opentelemetry::OpenTelemetryLayer<Registry, opentelemetry_sdk::trace::SdkTracer>,
    >;
    let log = || fmt::layer().with_writer(std::io::sink);
    let stacks: [tracing::Dispatch; 4] = [
        registry().with(absent).with(first.layer()).into(),
        fmt().with_writer(std::io::sink).finish().with(first.layer()).into(),
        registry().with(vec![log().boxed(), first.layer().boxed()]).into(),
        registry().with(first.layer()).with(second.layer()).into(),
    ];
    for (stack, expected) in stacks.iter().zip(1..) {
        tracing::dispatcher::with_default(stack, || {
            drop(with_remote_parent(info_span!("a")).entered())
        });
        first.flush().and(second.flush()).unwrap();
        assert_eq!(mock.spans().len(), expected);
    }
}

#[test]
fn a_shipped_span_that_only_we_ask_for_stays_current_and_warns() {
    if role().is_some() {
        let log = fmt::layer().with_writer(std::io::sink).with_filter(LevelFilter::WARN);
        registry().with(log).with(layer()).init();
        let _request = tracing::error_span!("request").entered();
        return info_span!("load").in_scope(|| drop(info_span!("query")));
    }
    let mock = Mock::start(Protocol::Http);
    let stderr = run(child("", mock.variables()).env("TRACING_LATENCY_SPANS", "all"));
    let said = warnings(&stderr);
    assert!(matches!(said[..], [only] if only.contains("because it is shipped")), "{stderr}");
    let spans = mock.spans();
    let [query, load] =
        ["query", "load"].map(|name| spans.iter().find(|it| it.name == name).unwrap());
    assert_eq!(query.parent_span_id, load.span_id);
}
