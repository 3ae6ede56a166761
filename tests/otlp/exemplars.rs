//! An exemplar names a trace only if the receiver has it.

use std::time::Duration;

use tracing::{error, info_span};
use tracing_latency::{ManualClock, Spans};

use crate::decode::{attribute, histograms, wall};
use crate::polled;
use crate::program::{spans_to, traced};
use crate::receiver::{Answer, Mock, Protocol, protocols};
use crate::slow_traces::ONLY_FAILED;

#[test]
fn the_exemplar_names_the_slowest_shipped_trace() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        let recorder = spans_to(&mock, Spans::Slow).output("otlp").build().unwrap();
        traced(&recorder, || {
            // Open from before the others until after them, it is the slowest on any machine.
            let slow = info_span!("request", slow = "yes");
            (0..999).for_each(|_| drop(info_span!("request").entered()));
            slow.in_scope(|| {
                info_span!("query").in_scope(|| std::thread::sleep(Duration::from_millis(5)))
            });
        });
        recorder.flush().unwrap();

        let (spans, export) = (mock.spans(), &mock.exports()[0]);
        let slow = spans.iter().find(|span| attribute(&span.attributes, "slow").is_some()).unwrap();
        let [exemplar] = &wall(export, "request").exemplars[..] else { panic!() };
        assert_eq!((&exemplar.trace_id, &exemplar.span_id), (&slow.trace_id, &slow.span_id));
        assert_eq!(exemplar.time_unix_nano, slow.end_time_unix_nano);
        assert_eq!(wall(export, "query").exemplars[0].trace_id, slow.trace_id);
        assert_eq!(histograms(export, "busy")[0].exemplars[0].trace_id, slow.trace_id);
        assert_eq!(wall(export, "request").count, 1000);
        assert!(spans.len() < 100, "{}", spans.len());

        recorder.flush().unwrap();
        assert_eq!(wall(&mock.exports()[1], "request").exemplars, []);
    }
}

#[test]
fn an_exemplar_goes_to_the_series_with_its_labels() {
    let mock = Mock::start(Protocol::Http);
    let builder = spans_to(&mock, ONLY_FAILED).output("otlp").group_by(["status"]);
    let recorder = builder.build().unwrap();
    traced(&recorder, || {
        drop(info_span!("request", status = 200u16).entered());
        let span = info_span!("request", status = 200u16).entered();
        span.record("status", 500u16);
        error!("broken");
    });
    recorder.flush().unwrap();
    let points = histograms(&mock.exports()[0], "wall").into_iter();
    let found = points
        .map(|point| (attribute(&point.attributes, "status").unwrap(), point.exemplars.len()));
    assert_eq!(found.collect::<Vec<_>>(), [("200".to_owned(), 0), ("500".to_owned(), 1)]);
}

/// For each wall series of `query`, how many exemplars it has. Each must name a span that was
/// given the series' `route` as `under`.
fn exemplars_of_queries(mock: &Mock) -> Vec<usize> {
    let (spans, mut points) = (mock.spans(), histograms(mock.exports().last().unwrap(), "wall"));
    points.retain(|point| attribute(&point.attributes, "name").unwrap() == "query");
    for point in &points {
        for exemplar in &point.exemplars {
            let span = spans.iter().find(|span| span.span_id == exemplar.span_id).unwrap();
            assert_eq!(attribute(&span.attributes, "under"), attribute(&point.attributes, "route"));
        }
    }
    points.iter().map(|point| point.exemplars.len()).collect()
}

#[test]
fn an_exemplar_goes_to_the_series_with_its_inherited_labels_and_our_own() {
    for own in [&[][..], &["@site"], &["@thread"], &["@parent"]] {
        let mock = Mock::start(Protocol::Http);
        let builder = spans_to(&mock, Spans::All).output("otlp").inherit(["route"]);
        let recorder = builder.group_by(own).build().unwrap();
        let program = || {
            for route in [Some("/a"), Some("/b"), None] {
                let _request = info_span!("request", route).entered();
                let _handler = info_span!("handler").entered();
                drop(info_span!("query", under = route).entered());
            }
        };
        std::thread::scope(|scope| scope.spawn(|| traced(&recorder, program)).join().unwrap());
        recorder.flush().unwrap();
        assert_eq!(exemplars_of_queries(&mock), [1, 1, 1], "{own:?}");
    }
}

#[test]
fn a_span_that_is_sent_before_its_parent_still_has_its_labels() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, Spans::All).output("otlp").inherit(["route"]).build().unwrap();
    traced(&recorder, || {
        drop(info_span!("query").entered());
        recorder.flush().unwrap();
        let _request = info_span!("request", route = "/a").entered();
        drop(info_span!("query", under = "/a").entered());
        recorder.flush().unwrap();
    });
    assert_eq!(exemplars_of_queries(&mock), [0, 1]);
}

#[test]
fn a_span_that_moves_goes_to_the_series_of_the_thread_that_ran_it() {
    let mock = Mock::start(Protocol::Http);
    let builder = spans_to(&mock, Spans::All).output("otlp").group_by(["@thread"]);
    let recorder = builder.build().unwrap();
    traced(&recorder, || {
        let span = info_span!("query");
        let worker = std::thread::Builder::new().name("worker".into());
        std::thread::scope(|scope| drop(worker.spawn_scoped(scope, || span.in_scope(|| {}))));
    });
    recorder.flush().unwrap();
    let point = wall(&mock.exports()[0], "query");
    assert_eq!(attribute(&point.attributes, "tracing_latency.thread").unwrap(), "worker");
    assert_eq!(point.exemplars.len(), 1);
}

#[test]
fn the_cancelled_histogram_names_a_cancelled_span_even_if_another_was_slower() {
    let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
    let recorder = spans_to(&mock, Spans::All).output("otlp").clock(clock.clone()).build().unwrap();
    traced(&recorder, || {
        polled::request(&clock, info_span!("request", ends = "well"), Some(500));
        polled::request(&clock, info_span!("request", ends = "early"), None);
    });
    recorder.flush().unwrap();
    let (spans, export) = (mock.spans(), &mock.exports()[0]);
    for (measure, ends) in [("wall", "well"), ("cancelled", "early")] {
        let named = &histograms(export, measure)[0].exemplars[0].span_id;
        let span = spans.iter().find(|span| span.span_id == *named).unwrap();
        assert_eq!(attribute(&span.attributes, "ends").unwrap(), ends);
    }
}

#[test]
fn a_trace_that_may_not_have_arrived_is_not_named() {
    for answer in [Answer::Status(400, ""), Answer::Partly(1, ""), Answer::Throttle(120)] {
        let mock = Mock::start(Protocol::Http);
        let builder = spans_to(&mock, Spans::All).output("otlp");
        let recorder = builder.otel("OTEL_BSP_SCHEDULE_DELAY", "10").build().unwrap();
        mock.answer_next([answer]);
        traced(&recorder, || drop(info_span!("request").entered()));
        mock.wait_until(|mock| !mock.calls(|_| ()).is_empty());
        recorder.flush().unwrap_err();
        assert_eq!(wall(&mock.exports()[0], "request").exemplars, []);
    }
}
