//! On random programs, our tracer ships what the SDK's does under tracing-opentelemetry.
//!
//! Release e693eac shipped with that pair. It also made a span's status and name agree with its
//! histogram, which `traces_agree` checks, so these programs give the two no reason to differ.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanContext, Status, TraceContextExt, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_proto::tonic::common::v1::KeyValue as Attribute;
use opentelemetry_proto::tonic::trace::v1::Span as Shipped;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::field::Empty;
use tracing::{Span, error, info_span};
use tracing_latency::Spans;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

use crate::program::{child, role, run, spans_to, traced};
use crate::receiver::{Mock, Protocol};
use crate::slow_traces::Collected;

fn remote(random: &mut Rng) -> Context {
    let header = format!("00-{:032x}-{:016x}-01", random.u128(1..), random.u64(1..));
    let state = random.bool().then(|| ("tracestate".to_owned(), "shop=1,bank=2".to_owned()));
    let headers =
        HashMap::<_, _>::from_iter(state.into_iter().chain([("traceparent".into(), header)]));
    TraceContextPropagator::new().extract(&headers)
}

fn some_attributes(random: &mut Rng) -> Vec<KeyValue> {
    let count = [0, 1, 3, 140][random.usize(..4)];
    (0..count).map(|at| KeyValue::new(format!("key{at}"), random.i64(..))).collect()
}

fn open(random: &mut Rng, around: Option<&Span>) -> Span {
    let (number, text) = (random.i64(..), "é".repeat(random.usize(..40)));
    let span = match random.u8(..6) {
        0 => info_span!("bare"),
        1 => info_span!("fields", number, text, ratio = 0.5, yes = true, late = Empty),
        2 => info_span!(target: "shop", "served", otel.kind = "server", debug = ?[number]),
        3 => info_span!("renamed", otel.name = format!("GET /{}", number % 3), late = Empty),
        4 => info_span!(parent: None, "root", target = "its own", late = 0),
        _ => info_span!(parent: around.and_then(Span::id), "explicit", late = Empty),
    };
    if random.u8(..6) == 0 {
        span.set_parent(remote(random)).unwrap();
    }
    span
}

fn change(random: &mut Rng, span: &Span, around: Option<&Span>) {
    let link = |random: &mut Rng| -> SpanContext { remote(random).span().span_context().clone() };
    let at = SystemTime::UNIX_EPOCH + Duration::from_nanos(random.u64(1..1000));
    match random.u8(..14) {
        0 => _ = span.record("late", random.u32(..)),
        1 => span.set_attribute("set", random.i64(..)),
        2 => {
            some_attributes(random).into_iter().for_each(|it| span.set_attribute(it.key, it.value))
        }
        3 => span.set_status(Status::error("refused")),
        4 => span.add_event("added", some_attributes(random)),
        5 => (0..[1, 130][random.usize(..2)])
            .for_each(|_| span.add_event_with_timestamp("dated", at, vec![])),
        6 => (0..[1, 130][random.usize(..2)]).for_each(|_| span.add_link(link(random))),
        7 => span.add_link_with_attributes(link(random), some_attributes(random)),
        8 => _ = span.follows_from(around.and_then(Span::id)),
        9 => error!(parent: span, code = random.i64(..), "broken"),
        10 => span.context().span().update_name("updated"),
        11 => span.context().span().record_error(&std::fmt::Error),
        12 => span.set_attribute("recording", span.context().span().is_recording()),
        _ => span.set_attribute("parent_was_set", span.set_parent(remote(random)).is_ok()),
    }
}

fn call(random: &mut Rng, around: Option<&Span>, depth: u32) {
    let span = open(random, around);
    for _ in 0..random.u8(..6) {
        match random.u8(..12) {
            0..7 => change(random, &span, around),
            _ if depth == 3 => {}
            7..11 => span.in_scope(|| call(random, Some(&span), depth + 1)),
            _ => {
                let dispatch = tracing::dispatcher::get_default(Clone::clone);
                let name = random.bool().then(|| "helper".to_owned());
                let thread =
                    name.into_iter().fold(std::thread::Builder::new(), |it, name| it.name(name));
                let work = || span.in_scope(|| call(random, Some(&span), depth + 1));
                let work = || tracing::dispatcher::with_default(&dispatch, work);
                std::thread::scope(|scope| {
                    thread.spawn_scoped(scope, work).unwrap().join().unwrap()
                });
            }
        }
    }
    match random.u8(..12) {
        0 => span.context().span().end(),
        1 => drop(info_span!(parent: &span, "fine", otel.status_code = "ok")),
        _ => {}
    }
}

/// Takes out what differs from run to run. Ids and threads are numbered in order of appearance.
fn comparable(mut spans: Vec<Shipped>) -> Vec<Shipped> {
    let mut seen = HashMap::<Vec<u8>, usize>::new();
    let mut number = |id: &mut Vec<u8>| {
        let next = seen.len();
        let is_none = id.is_empty();
        *id = seen.entry(std::mem::take(id)).or_insert(next).to_be_bytes().to_vec();
        id.push(is_none.into());
    };
    // As a receiver reads them: the last value of a key counts.
    let by_key = |all: &mut Vec<Attribute>| {
        *all = BTreeMap::from_iter(all.drain(..).map(|it| (it.key.clone(), it)))
            .into_values()
            .collect()
    };
    for span in &mut spans {
        assert!(
            0 < span.start_time_unix_nano && span.start_time_unix_nano <= span.end_time_unix_nano
        );
        (span.start_time_unix_nano, span.end_time_unix_nano) = (0, 0);
        [&mut span.trace_id, &mut span.span_id, &mut span.parent_span_id]
            .into_iter()
            .for_each(&mut number);
        for link in &mut span.links {
            [&mut link.trace_id, &mut link.span_id].into_iter().for_each(&mut number);
        }
        span.events.iter_mut().filter(|it| it.name != "dated").for_each(|it| it.time_unix_nano = 0);
        span.attributes.retain(|it| !it.key.starts_with("tracing_latency."));
        by_key(&mut span.attributes);
        for attribute in &mut span.attributes {
            if attribute.key == "thread.id" {
                let mut id = format!("{:?}", attribute.value.take()).into_bytes();
                number(&mut id);
                attribute.key = format!("thread.id {id:?}");
            } else if attribute.key.ends_with("_ns") {
                attribute.value = None;
            }
        }
    }
    spans
}

fn compare(seeds: std::ops::Range<u64>) {
    // The second holds every span before it keeps it.
    for rule in [Spans::All, Spans::SlowerThan(Duration::ZERO)] {
        let (mock, collected) = (Mock::start(Protocol::Http), Collected::default());
        let recorder = spans_to(&mock, rule.clone()).build().unwrap();
        let sdk = SdkTracerProvider::builder();
        let sdk = match rule {
            Spans::All => sdk.with_span_processor(collected.clone()),
            _ => sdk.with_span_processor(recorder.span_processor(rule, collected.clone())),
        };
        let layer = tracing_opentelemetry::layer().with_tracer(sdk.build().tracer(""));
        let stack = tracing_subscriber::registry().with(layer.with_context_activation(false));
        let programs = || seeds.clone().for_each(|seed| call(&mut Rng::with_seed(seed), None, 0));
        tracing::subscriber::with_default(stack, programs);
        traced(&recorder, programs);
        recorder.flush().unwrap();

        let expected = comparable(collected.0.lock().unwrap().drain(..).map(Into::into).collect());
        let ours = comparable(mock.spans());
        assert!(expected.len() > 2 * seeds.clone().count());
        ours.iter().zip(&expected).for_each(|(ours, expected)| assert_eq!(ours, expected));
        assert_eq!(ours.len(), expected.len());
    }
}

#[test]
fn with_the_default_limits() {
    compare(0..150);
}

#[test]
fn with_the_limits_of_the_sdks_variables() {
    if role().is_some() {
        return compare(1000..1040);
    }
    for limit in ["2", "7"] {
        let limits = [
            "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT",
            "OTEL_SPAN_EVENT_COUNT_LIMIT",
            "OTEL_SPAN_LINK_COUNT_LIMIT",
        ];
        run(&mut child("", limits.map(|name| (name, limit.to_owned()))));
    }
}
