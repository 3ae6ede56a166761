use std::time::Duration;

use serde_json::json;
use tracing::info_span;
use tracing_latency::{Format, Snapshot};

use crate::scene::{assert_has, assert_lacks, play, report, with_fields, words};

fn calls(count: u64) -> Snapshot {
    play(|scene| {
        for _ in 0..count {
            info_span!("request").in_scope(|| scene.pass_us(22));
            info_span!("upload").in_scope(|| scene.pass_us(22));
        }
    })
}

fn with_gaps(snapshot: &Snapshot, name: &str, millis: &[u64]) -> Snapshot {
    let gaps = play(|scene| {
        millis.iter().for_each(|&gap| scene.recorder.record("gap", Duration::from_millis(gap)));
    });
    with_fields(snapshot, name, json!({ "late_closes": gaps.get("gap").unwrap().wall() }))
}

#[test]
fn the_line_has_the_count_the_gap_both_meanings_and_the_remedy() {
    let table = words(&with_gaps(&calls(300), "request", &[40, 300, 9000]));
    assert_has(
        &table,
        "3 of 300 calls of request closed late, typically 300ms after their last poll. Either the \
         future was dropped while it waited, and a cancelled call is counted as a short success, \
         or a clone of the span was kept. To know, wrap the future in tracing_latency::timed, or \
         use the tower feature's RequestLayer",
    );
}

#[test]
fn under_one_in_a_hundred_nothing_is_said() {
    for snapshot in [calls(301), with_gaps(&calls(301), "request", &[40, 300, 9000])] {
        assert_lacks(&words(&snapshot), "closed late");
        assert_lacks(&report(&snapshot, Format::Markdown), "Late closes");
    }
}

#[test]
fn several_names_share_one_line_and_each_has_a_row_on_a_page() {
    let snapshot = with_gaps(&with_gaps(&calls(100), "request", &[50]), "upload", &[20, 70]);
    let table = words(&snapshot);
    assert_has(
        &table,
        "of upload closed late, typically 20ms after their last poll (so did calls of request).",
    );
    assert_eq!(table.matches("closed late").count(), 1);
    let page = report(&snapshot, Format::Markdown);
    assert_has(&page, "| upload | 100 | 2 | 20ms | 70ms |\n| request | 100 | 1 | 50ms | 50ms |");
}
