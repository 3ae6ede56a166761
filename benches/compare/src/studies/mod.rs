//! Measurements that are not a cost per call. Each runs in its own process and prints its figures.

mod h2_pipe;
mod memory;
mod pauses;
#[cfg(feature = "otlp")]
mod shipping;
mod start_up;

use crate::this_program;

/// A name, and a function that gets no arguments at first and may run itself again with some.
pub type Study = (&'static str, fn(&[&str]));

pub const STUDIES: &[Study] = &[
    ("h2", h2_pipe::run),
    ("pauses", pauses::run),
    ("start-up", start_up::run),
    ("memory", memory::under_budget),
    ("snapshots", memory::snapshots),
    #[cfg(feature = "otlp")]
    ("shipping", shipping::run),
];

/// Runs a study again in a fresh process, and gives the numbers that it prints.
fn rerun(study: &str, argument: &str) -> Vec<f64> {
    let output = this_program(["--study", study, argument]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_whitespace().map(|number| number.parse().unwrap()).collect()
}
