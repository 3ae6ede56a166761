//! `@site`, `@thread` and `@parent` are no names for a metric's label, nor for a spreadsheet's cell.

use serde_json::json;
use tracing::info_span;
use tracing_latency::{Format, Snapshot};

use crate::hlog_reads_back;
use crate::scene::{assert_has, play, report};

/// One call with our labels, and with fields whose names are much like theirs.
fn labelled() -> Snapshot {
    let snapshot = play(|scene| info_span!(target: "shop", "run").in_scope(|| scene.pass_ms(1)));
    let mut stored = serde_json::to_value(snapshot).unwrap();
    stored["paths"][0]["cells"][0]["labels"] = json!({
        "@parent": "main", "@site": "src/a.rs:7", "@thread": "pool 1",
        "_site": "a", "site": "b", "tracing_latency.site": "c",
    });
    serde_json::from_value(stored).unwrap()
}

#[test]
fn prometheus_has_fixed_names_that_no_field_can_take() {
    assert_has(
        &report(&labelled(), Format::Prometheus),
        "calls_total{name=\"run\",target=\"shop\",tracing_latency_parent=\"main\",\
         tracing_latency_site=\"src/a.rs:7\",tracing_latency_thread=\"pool 1\",field__site=\"a\",\
         site=\"b\",field_tracing_latency_site=\"c\"} 1\n",
    );
}

#[test]
fn a_cell_is_no_formula_and_a_tag_reads_back() {
    let labels =
        "@parent=main;@site=src/a.rs:7;@thread=pool 1;_site=a;site=b;tracing_latency.site=c";
    assert_has(&report(&labelled(), Format::Csv), &format!("\nrun,shop,'{labels},wall,1,"));
    let log = hlog_reads_back::read(&report(&labelled(), Format::Hlog));
    let tag = format!("run|shop|{}|wall", labels.replace(' ', "%20"));
    assert!(log.iter().any(|line| line.0 == tag), "{log:?}");
}
