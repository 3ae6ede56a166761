//! Reports as text, and what is asserted of it.

// Each suite that includes this file uses a part of it.
#![allow(dead_code)]

use tracing_latency::{Format, Snapshot};

pub fn report(snapshot: &Snapshot, format: Format) -> String {
    let mut bytes = Vec::new();
    snapshot.write(format, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

/// The terminal report with each run of spaces and line breaks as one space.
pub fn words(snapshot: &Snapshot) -> String {
    report(snapshot, Format::Text).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_has(report: &str, part: &str) {
    assert!(report.contains(part), "{part:?} is not in:\n{report}");
}

#[track_caller]
pub fn assert_lacks(report: &str, part: &str) {
    assert!(!report.contains(part), "{part:?} is in:\n{report}");
}
