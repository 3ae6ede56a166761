//! Each signal holds one descriptor, and lets go of it if the program closes it.

use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Builder, Recorder};

use crate::program::{child, role, run, warnings};
use crate::receiver::{Answer, Mock, protocols};
use crate::takeover::Takeover;

/// Runs the current test as a child that sends both signals, when it flushes. Gives its stderr.
fn run_sending_to(mock: &Mock, role: &str, timeout_ms: &str) -> String {
    let settings = [
        ("TRACING_LATENCY_OUTPUT", "otlp"),
        ("TRACING_LATENCY_SPANS", "all"),
        ("TRACING_LATENCY_ATTACH", "off"),
        ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", timeout_ms),
    ];
    run(child(role, mock.variables()).envs(settings))
}

fn start() -> Recorder {
    let recorder = Builder::from_env().deadline(Duration::from_secs(60)).install().unwrap();
    tracing_latency::init();
    recorder.clone()
}

/// The least of a few looks, since a file in `/proc` may be open for a moment.
fn descriptors() -> usize {
    let look = |_| {
        std::thread::sleep(Duration::from_millis(10));
        std::fs::read_dir("/proc/self/fd").unwrap().count()
    };
    (0..5).map(look).min().unwrap()
}

#[test]
fn a_kept_connection_that_the_program_closes_is_made_again() {
    if let Some(kind) = role() {
        let (off, recorder) = (descriptors(), start());
        drop(info_span!("before"));
        recorder.flush().unwrap();
        assert_eq!(descriptors(), off + 2);
        let takeover = Takeover::with(&kind);
        drop(info_span!("after"));
        recorder.shutdown().unwrap();
        return takeover.assert_untouched();
    }
    for protocol in protocols() {
        for kind in Takeover::KINDS {
            let mock = Mock::start(protocol);
            let stderr = run_sending_to(&mock, kind, "30000");
            assert!(warnings(&stderr).is_empty() && !stderr.contains("panicked"), "{stderr}");
            let names = Vec::from_iter(mock.spans().into_iter().map(|span| span.name));
            assert_eq!(names, ["before", "after"]);
            assert_eq!(mock.exports().len(), 2);
        }
    }
}

#[test]
fn a_connection_that_the_program_closes_while_it_waits_for_an_answer_is_left_alone() {
    if role().is_some() {
        let (off, recorder) = (descriptors(), start());
        drop(info_span!("request"));
        let flush = std::thread::spawn(move || recorder.flush());
        while descriptors() < off + 2 && !flush.is_finished() {}
        let takeover = Takeover::with("streams");
        flush.join().unwrap().unwrap_err();
        return takeover.assert_untouched();
    }
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_always(Answer::Hang);
        let stderr = run_sending_to(&mock, "", "1500");
        assert!(!stderr.contains("panicked"), "{stderr}");
    }
}

#[test]
fn a_receiver_that_hangs_leaves_no_descriptor_behind() {
    if role().is_some() {
        let (off, recorder) = (descriptors(), start());
        for _ in 0..4 {
            drop(info_span!("request"));
            recorder.flush().unwrap_err();
        }
        return assert_eq!(descriptors(), off);
    }
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_always(Answer::Hang);
        run_sending_to(&mock, "", "100");
    }
}
