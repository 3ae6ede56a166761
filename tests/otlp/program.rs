//! Stands in for a user's program: a recorder pointed at a mock, or a whole child process.

use std::process::Command;
use std::time::Duration;

use tracing_latency::{Builder, Recorder, Spans};
use tracing_subscriber::prelude::*;

use crate::receiver::Mock;

const ROLE: &str = "OTLP_TEST_ROLE";

/// Sends nothing until it is flushed.
fn builder(mock: &Mock) -> Builder {
    let hour = || "3600000".to_owned();
    let quiet = [("OTEL_METRIC_EXPORT_INTERVAL", hour()), ("OTEL_BSP_SCHEDULE_DELAY", hour())];
    let variables = mock.variables().into_iter().chain(quiet);
    let patient = Recorder::builder().output("").deadline(Duration::from_secs(60));
    variables.fold(patient, |builder, (name, value)| builder.otel(name, value))
}

pub fn metrics_to(mock: &Mock) -> Builder {
    builder(mock).output("otlp")
}

pub fn spans_to(mock: &Mock, spans: Spans) -> Builder {
    builder(mock).spans(spans)
}

pub fn traced<T>(recorder: &Recorder, work: impl FnOnce() -> T) -> T {
    tracing::subscriber::with_default(tracing_subscriber::registry().with(recorder.layer()), work)
}

/// In a process that `child` started, the role that it was given.
pub fn role() -> Option<String> {
    std::env::var(ROLE).ok()
}

/// A process that runs the current test again, with the switch on and none of our own settings.
pub fn child(role: &str, variables: impl IntoIterator<Item = (&'static str, String)>) -> Command {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    command.env_clear().env(ROLE, role).env("TRACING_LATENCY", "1").envs(variables);
    command
}

/// Runs a child to a successful end, and returns its stderr.
pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{command:?}: {stderr}");
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"));
    stderr
}

pub fn warnings(stderr: &str) -> Vec<&str> {
    stderr.lines().filter(|line| line.starts_with("tracing-latency:")).collect()
}
