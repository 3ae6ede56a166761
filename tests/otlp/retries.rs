//! A request is repeated exactly when the specification says so, and what is lost is counted.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Loss, Recorder, Spans};

use crate::program::{metrics_to, spans_to, traced};
use crate::receiver::{Answer, Mock, protocols};

fn with_spans(mock: &Mock, count: usize) -> Recorder {
    let recorder = spans_to(mock, Spans::All).build().unwrap();
    traced(&recorder, || (0..count).for_each(|_| drop(info_span!("work"))));
    recorder
}

fn lost(recorder: &Recorder) -> u64 {
    recorder.snapshot().losses().get(Loss::SpanNotSent)
}

#[test]
fn an_unavailable_receiver_gets_the_same_request_again() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_next([Answer::Status(503, ""), Answer::Status(503, "")]);
        let recorder = with_spans(&mock, 5);
        recorder.flush().unwrap();
        let bodies = mock.calls(|call| call.body.clone());
        assert!(bodies.len() == 3 && bodies[0] == bodies[2]);
        assert_eq!((mock.spans().len(), lost(&recorder)), (5, 0));
    }
}

#[test]
fn a_throttled_request_waits_as_long_as_it_was_told() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_next([Answer::Throttle(1)]);
        metrics_to(&mock).build().unwrap().shutdown().unwrap();
        let times = mock.calls(|call| call.at);
        assert!(times[1] - times[0] >= Duration::from_secs(1));
        assert_eq!(mock.exports().len(), 1);
    }
}

#[test]
fn a_wait_past_the_deadline_is_obeyed_by_not_sending() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_next([Answer::Throttle(120)]);
        let recorder = with_spans(&mock, 5);
        recorder.flush().unwrap_err();
        assert_eq!(lost(&recorder), 0);
        assert!(recorder.shutdown().unwrap_err().to_string().contains("5 spans"));
        assert_eq!(mock.calls(|_| ()).len(), 1);
    }
}

#[test]
fn a_refused_request_is_not_repeated() {
    for protocol in protocols() {
        for status in [400, 401, 413, 500] {
            let mock = Mock::start(protocol);
            mock.answer_next([Answer::Status(status, "no\u{1b}[2J\nway")]);
            let recorder = with_spans(&mock, 5);
            let error = recorder.flush().unwrap_err().to_string();
            assert!(
                error.contains(r#""no\u{1b}[2J\nway""#) && error.contains("5 spans"),
                "{error}"
            );
            recorder.flush().unwrap();
            assert_eq!((mock.calls(|_| ()).len(), lost(&recorder)), (1, 5));
        }
    }
}

#[test]
fn a_partial_success_is_counted_and_not_repeated() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_next([Answer::Partly(2, "too old")]);
        let recorder = with_spans(&mock, 5);
        assert!(recorder.flush().unwrap_err().to_string().contains("too old"));
        assert_eq!((mock.calls(|_| ()).len(), lost(&recorder)), (1, 2));

        mock.answer_next([Answer::Partly(3, ""), Answer::Partly(0, "deprecated")]);
        let recorder = metrics_to(&mock).build().unwrap();
        recorder.flush().unwrap_err();
        recorder.flush().unwrap();
        assert_eq!(recorder.snapshot().losses().get(Loss::PointNotSent), 3);
    }
}

#[test]
fn a_request_that_is_never_answered_times_out_and_the_next_one_arrives() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_next([Answer::Hang]);
        let builder = spans_to(&mock, Spans::All).otel("OTEL_EXPORTER_OTLP_TIMEOUT", "1500");
        let recorder = builder.build().unwrap();
        traced(&recorder, || drop(info_span!("unanswered")));
        assert!(recorder.flush().unwrap_err().to_string().contains("no answer"));
        traced(&recorder, || drop(info_span!("answered")));
        recorder.flush().unwrap();
        assert_eq!((&*mock.spans()[0].name, lost(&recorder)), ("answered", 1));
    }
}

#[test]
fn spans_wait_for_a_receiver_that_restarts() {
    for protocol in protocols() {
        let mut mock = Mock::start(protocol);
        let recorder = with_spans(&mock, 1);
        recorder.flush().unwrap();
        mock.stop();
        traced(&recorder, || (0..3000).for_each(|_| drop(info_span!("work"))));
        recorder.flush().unwrap_err();
        mock.resume();
        mock.wait_until(|_| recorder.flush().is_ok());
        assert_eq!((mock.spans().len(), lost(&recorder)), (3001, 0));
    }
}

#[test]
fn a_receiver_that_takes_nothing_leaves_a_bounded_queue_and_an_exact_count() {
    let mock = Mock::start(protocols()[0]);
    mock.answer_always(Answer::Status(503, ""));
    let recorder = with_spans(&mock, 1_000_000);
    let queued = 1_000_000 - lost(&recorder);
    assert!((10_000..50_000).contains(&queued), "{queued}");
    mock.answer_always(Answer::Throttle(120));
    assert!(recorder.shutdown().unwrap_err().to_string().contains("1000000 spans"));
    assert_eq!(lost(&recorder), 1_000_000);
}
