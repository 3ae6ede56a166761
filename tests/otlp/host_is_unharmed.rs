//! Shipping spans brings a program no abort, no deadlock and no growth without bound.

use opentelemetry::Context;
use tracing::{Span, error, info_span};
use tracing_latency::{Loss, Recorder, Spans};
use tracing_opentelemetry::{OpenTelemetrySpanExt, SetParentError};

use crate::program::{child, role, run, spans_to, traced};
use crate::receiver::{Mock, Protocol};

#[test]
fn a_span_that_keeps_growing_comes_under_the_limits_while_it_is_open() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, Spans::All).build().unwrap();
    let ways: [fn(&Span); 3] = [
        |span| span.in_scope(|| error!("again")),
        |span| _ = span.record("progress", 1),
        |span| _ = span.follows_from(info_span!("job").id()),
    ];
    traced(&recorder, || {
        for add in ways {
            let span = info_span!("worker", progress = 0);
            add(&span);
            span.set_parent(Context::new()).unwrap();
            (1..200).for_each(|_| add(&span));
            // The limits hold for a span that has started.
            assert!(matches!(span.set_parent(Context::new()), Err(SetParentError::AlreadyStarted)));
        }
    });
    recorder.flush().unwrap();
    let first = &mock.spans()[0];
    assert_eq!((first.events.len(), first.dropped_events_count), (128, 72));
}

#[test]
fn a_span_may_follow_from_itself() {
    let mock = Mock::start(Protocol::Http);
    let recorder = spans_to(&mock, Spans::All).build().unwrap();
    traced(&recorder, || {
        let span = info_span!("job");
        span.follows_from(span.id());
    });
    recorder.flush().unwrap();
    assert_eq!(mock.spans()[0].links, []);
}

#[cfg(target_os = "linux")]
#[test]
fn a_span_in_a_late_thread_local_destructor_is_counted_as_lost() {
    struct Connection;
    impl Drop for Connection {
        fn drop(&mut self) {
            info_span!("disconnect").in_scope(|| error!("already closed"));
        }
    }
    thread_local!(static CONNECTION: Connection = const { Connection });

    if role().is_some() {
        tracing_latency::init();
        let work = || CONNECTION.with(|_| drop(info_span!("request").entered()));
        std::thread::spawn(work).join().unwrap();
        return assert_eq!(Recorder::global().snapshot().losses().get(Loss::ThreadEnding), 1);
    }
    let mock = Mock::start(Protocol::Http);
    run(child("", mock.variables()).env("TRACING_LATENCY_SPANS", "all"));
    assert_eq!(mock.spans().into_iter().map(|span| span.name).collect::<Vec<_>>(), ["request"]);
}
