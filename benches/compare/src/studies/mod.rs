//! Measurements that are not a cost per call. Each runs in its own process and prints its figures.

#[cfg(feature = "otlp")]
mod shipping;
mod start_up;

use crate::builds::Build;

/// A name, and a function that gets no arguments at first and may run itself again with some.
pub type Study = (&'static str, fn(&[&str]));

pub const STUDIES: &[Study] = &[
    ("start-up", start_up::run),
    #[cfg(feature = "otlp")]
    ("shipping", shipping::run),
];

/// Runs a study again in a fresh process, and gives the numbers that it prints.
fn rerun(study: &str, argument: &str) -> Vec<f64> {
    let output = Build::Ours.command().args(["--study", study, argument]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    text.split_whitespace().map(|number| number.parse().unwrap()).collect()
}
