//! Whatever a receiver does, the program ends, its other outputs are written, and it is told once.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Recorder, Spans};

use crate::decode::wall;
use crate::program::{child, role, run, spans_to, traced, warnings};
use crate::receiver::{Answer, Mock, Protocol, protocols};

const BOTH: [(&str, &str); 2] =
    [("TRACING_LATENCY_OUTPUT", "otlp,stderr"), ("TRACING_LATENCY_SPANS", "all")];

/// Makes three spans, and flushes after each if its role says so.
fn program(role: &str) {
    tracing_latency::init();
    for _ in 0..3 {
        drop(info_span!("request").entered());
        if role == "flush" {
            Recorder::global().flush().unwrap_err();
        }
    }
}

fn shut_down_in_a_runtime(mock: &Mock, seconds: u64) -> Result<(), tracing_latency::Error> {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let recorder = spans_to(mock, Spans::All)
            .output("otlp")
            .deadline(Duration::from_secs(seconds))
            .build()
            .unwrap();
        traced(&recorder, || drop(info_span!("request").entered()));
        recorder.shutdown()
    })
}

#[test]
fn shutdown_delivers_from_inside_a_single_threaded_runtime() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        shut_down_in_a_runtime(&mock, 60).unwrap();
        assert_eq!((mock.spans().len(), wall(&mock.exports()[0], "request").count), (1, 1));
    }
}

#[test]
fn shutdown_gives_up_on_a_silent_receiver_and_says_what_was_lost() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_always(Answer::Hang);
        let error = shut_down_in_a_runtime(&mock, 3).unwrap_err().to_string();
        let said = ["no answer", "1 span", "metric points"].map(|words| error.contains(words));
        assert_eq!(said, [true; 3], "{error}");
    }
}

#[test]
fn a_silent_receiver_holds_up_neither_interval_files_nor_the_exit() {
    if let Some(file) = role() {
        program("");
        for name in ["first", "second", "third"] {
            Recorder::global().record(name, Duration::ZERO);
            while !std::fs::read_to_string(&file).is_ok_and(|text| text.contains(name)) {
                std::thread::sleep(Duration::from_millis(20));
            }
        }
        return Recorder::global().record("last", Duration::ZERO);
    }
    let mock = Mock::start(Protocol::Http);
    mock.answer_always(Answer::Hang);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("latency.csv").display().to_string();
    let stderr = run(child(&file, mock.variables()).envs([
        ("TRACING_LATENCY_OUTPUT", &*format!("otlp,{file}")),
        ("TRACING_LATENCY_SPANS", "all"),
        ("TRACING_LATENCY_INTERVAL", "20ms"),
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
    ]));
    assert!(std::fs::read_to_string(&file).unwrap().contains("last"));
    assert!(matches!(warnings(&stderr)[..], [only] if only.contains("3 spans")), "{stderr}");
}

#[test]
fn a_dead_receiver_gets_one_warning_and_a_count() {
    if let Some(role) = role() {
        return program(&role);
    }
    for protocol in protocols() {
        let mut mock = Mock::start(protocol);
        mock.stop();
        let stderr = run(child("", mock.variables()).envs(BOTH));
        let [only] = warnings(&stderr)[..] else { panic!("{stderr}") };
        assert!(only.contains("refused") && only.contains("3 spans"), "{only}");
        assert!(stderr.find("request") < stderr.find(only), "the table comes first: {stderr}");
        assert!(stderr.contains("\nnothing lost before the last OTLP export\n"), "{stderr}");

        let stderr = run(child("flush", mock.variables()).envs(BOTH));
        let [warning, count] = warnings(&stderr)[..] else { panic!("{stderr}") };
        assert!(warning.contains("refused") && !count.contains("refused"), "{stderr}");
        assert!(count.contains("3 spans"), "{count}");
    }
}

#[test]
fn the_closing_line_does_not_wait_for_a_full_stderr() {
    if role().is_some() {
        program("");
        std::thread::spawn(|| std::io::stderr().write_all(&vec![b'.'; 1 << 24]));
        return std::thread::sleep(Duration::from_millis(200));
    }
    let mut mock = Mock::start(Protocol::Http);
    mock.stop();
    let (_never_read, stderr) = std::io::pipe().unwrap();
    let mut command = child("", mock.variables());
    command.env("TRACING_LATENCY_OUTPUT", "otlp").stderr(stderr).stdout(Stdio::null());
    assert!(command.status().unwrap().success());
}

#[test]
fn a_receiver_of_traces_alone_is_named_once_and_spans_keep_going() {
    if let Some(role) = role() {
        return program(&role);
    }
    for protocol in protocols() {
        for role in ["", "flush"] {
            let mock = Mock::start(protocol);
            mock.take_only_traces();
            let stderr = run(child(role, mock.variables()).envs(BOTH));
            assert!(
                matches!(warnings(&stderr)[..], [only] if only.contains("only traces")),
                "{stderr}"
            );
            assert_eq!(mock.spans().len(), 3);
        }
    }
}

#[test]
fn credentials_never_appear_even_if_the_receiver_repeats_them() {
    if let Some(role) = role() {
        program(&role);
        return eprintln!("{:?} {:?}", Recorder::global(), Recorder::global().shutdown());
    }
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        mock.answer_always(Answer::Status(401, "hunter2 is not a valid token"));
        let [(name, url), protocol] = mock.variables();
        let url = url.replace("//", "//me:hunter2@") + "?key=hunter2";
        let mut command = child("flush", [(name, url), protocol]);
        let header = ("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20hunter2");
        let stderr = run(command.envs(BOTH).envs([header]));
        assert!(stderr.contains("is not a valid token") && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn credentials_never_appear_escaped_or_in_part() {
    let mock = Mock::start(Protocol::Http);
    let reply = r"refused: hunter2\/sesame\u003d, hunter2%2Fsesame%3D, sesame, Basic bWU6b3Blbg==";
    mock.answer_always(Answer::Status(401, reply));
    let [(name, url), _] = mock.variables();
    let builder = spans_to(&mock, Spans::All).otel(name, url.replace("//", "//me:open@"));
    let recorder =
        builder.otel("OTEL_EXPORTER_OTLP_HEADERS", "key=hunter2/sesame=").build().unwrap();
    traced(&recorder, || drop(info_span!("request")));
    let error = recorder.flush().unwrap_err().to_string();
    let said = ["refused", "hunter2", "sesame", "bWU6"].map(|word| error.contains(word));
    assert_eq!(said, [true, false, false, false], "{error}");
}
