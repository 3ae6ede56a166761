//! A shipped span and its histogram agree on outcome, name and duration.

use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;

use opentelemetry::trace::{Status, TraceContextExt};
use tracing::field::Empty;
use tracing::{Instrument, error, info_span, instrument};
use tracing_latency::{Builder, ManualClock, Recorder, Spans, scope, timed};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::decode::attribute;
use crate::program::{spans_to, traced};
use crate::receiver::{Mock, Protocol};
use crate::slow_traces::ONLY_FAILED;

/// Runs `work`, and gives each shipped span as `name outcome`, which its histogram must say too.
fn shipped(
    rule: Spans,
    settings: fn(Builder) -> Builder,
    work: impl Fn(&Recorder, &ManualClock),
) -> (Vec<String>, Mock) {
    let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
    let recorder = settings(spans_to(&mock, rule)).clock(clock.clone()).build().unwrap();
    traced(&recorder, || work(&recorder, &clock));
    recorder.flush().unwrap();
    let snapshot = recorder.snapshot();
    let lines = mock.spans().into_iter().map(|span| {
        let calls = snapshot.get(&span.name).unwrap_or_else(|| panic!("no {}", span.name));
        let (outcome, counted) = match attribute(&span.attributes, "tracing_latency.cancelled") {
            _ if span.status.is_some_and(|status| status.code == 2) => ("failed", calls.failed()),
            Some(_) => ("cancelled", calls.cancelled()),
            None => ("ok", calls.succeeded()),
        };
        assert_eq!(counted.count(), 1, "{} is shipped as {outcome}", span.name);
        format!("{} {outcome}", span.name)
    });
    (lines.collect(), mock)
}

fn millis_of_last(mock: &Mock) -> u64 {
    let span = mock.spans().pop().unwrap();
    (span.end_time_unix_nano - span.start_time_unix_nano) / 1_000_000
}

#[instrument]
async fn query() {
    pending().await
}

fn poll_once(future: std::pin::Pin<&mut impl Future>) {
    _ = future.poll(&mut Context::from_waker(Waker::noop()));
}

#[test]
fn they_agree_on_failure_whichever_is_told_of_it() {
    #[instrument(err(level = "warn"))]
    fn lowered() -> Result<(), &'static str> {
        Err("no")
    }
    let (spans, _) = shipped(
        Spans::All,
        |it| it,
        |recorder, _| {
            info_span!("status").set_status(Status::error("refused"));
            drop(info_span!("description", otel.status_description = "refused"));
            info_span!("overruled", otel.status_code = "ok").in_scope(|| error!("no"));
            info_span!("retried", otel.status_code = "error").record("otel.status_code", "ok");
            lowered().unwrap_err();
            info_span!("around_a_scope").in_scope(|| {
                scope!(recorder, "scope");
                error!("no");
            });
        },
    );
    let expected = [
        "status failed",
        "description failed",
        "overruled failed",
        "retried ok",
        "lowered failed",
        "around_a_scope ok",
    ];
    assert_eq!(spans, expected);
}

#[test]
fn they_agree_on_a_name_whenever_and_however_it_is_given() {
    let (spans, _) = shipped(
        Spans::All,
        |it| it,
        |_, _| {
            let late = info_span!("request", otel.name = Empty).entered();
            drop(info_span!("child"));
            late.exit().record("otel.name", "GET /late");
            info_span!("request", otel.name = "first").context().span().update_name("GET /updated");
            drop(info_span!("blank", otel.name = ""));
        },
    );
    assert_eq!(spans, ["child ok", "GET /late ok", "GET /updated ok", "blank ok"]);
}

#[test]
fn a_cancelled_request_is_shipped_with_its_true_duration_though_it_is_not_slow() {
    let (spans, mock) = shipped(
        ONLY_FAILED,
        |it| it,
        |_, clock| {
            let mut request = Box::pin(timed(info_span!("request"), query()));
            poll_once(request.as_mut());
            clock.advance(Duration::from_millis(300));
        },
    );
    assert_eq!(
        (spans, millis_of_last(&mock)),
        (vec!["query cancelled".into(), "request cancelled".to_owned()], 300)
    );
}

#[test]
fn so_is_one_whose_cancellation_is_inferred() {
    let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
    let recorder = spans_to(&mock, ONLY_FAILED).clock(clock.clone()).build().unwrap();
    traced(&recorder, || {
        let (request, mut handler) = (info_span!("request"), Box::pin(query()));
        request.in_scope(|| poll_once(handler.as_mut()));
        clock.advance(Duration::from_millis(300));
        drop((handler, request));
    });
    recorder.flush().unwrap();
    let [query, request] = &mock.spans()[..] else { panic!("{:?}", mock.spans()) };
    assert_eq!((&query.parent_span_id, millis_of_last(&mock)), (&request.span_id, 300));
    assert!(attribute(&request.attributes, "tracing_latency.cancelled").is_some());
}

#[test]
fn a_task_in_a_wrapped_span_does_not_lengthen_its_trace() {
    let (_, mock) = shipped(
        Spans::All,
        |it| it,
        |_, clock| {
            let span = info_span!("request");
            poll_once(std::pin::pin!(timed(span.clone(), async {
                clock.advance(Duration::from_millis(3))
            })));
            clock.advance(Duration::from_secs(2));
            poll_once(std::pin::pin!(async {}.instrument(span)));
        },
    );
    assert_eq!(millis_of_last(&mock), 3);
}

#[test]
fn a_span_ends_at_its_last_exit_and_has_the_times_of_its_histogram() {
    let (_, mock) = shipped(
        Spans::All,
        |it| it,
        |_, clock| {
            let span = info_span!("request");
            clock.advance(Duration::from_millis(3));
            span.in_scope(|| clock.advance(Duration::from_millis(4)));
            // Its start is by the system's clock, so this puts its last exit long before that.
            clock.advance(Duration::from_secs(86_400));
        },
    );
    let span = &mock.spans()[0];
    let times = ["idle_ns", "busy_ns"].map(|key| attribute(&span.attributes, key).unwrap());
    assert_eq!(times, ["3000000", "4000000"]);
    assert_eq!(span.end_time_unix_nano, span.start_time_unix_nano);
}

#[test]
fn a_kept_span_is_not_shipped_and_takes_no_call_into_the_trace_that_made_it() {
    let (spans, mock) = shipped(
        Spans::All,
        |it| it.per_entry("[linear]"),
        |_, _| {
            let linear = info_span!("load").in_scope(|| info_span!("linear"));
            info_span!("forward").in_scope(|| linear.in_scope(|| drop(info_span!("matmul"))));
        },
    );
    assert_eq!(spans, ["matmul ok", "forward ok", "load ok"]);
    assert_ne!(mock.spans()[0].trace_id, mock.spans()[2].trace_id);
}
