//! Each table says which spans it covers, and which entries of settings have matched nothing.

use std::time::Duration;

use tracing::{debug_span, info_span};
use tracing_latency::{Builder, Format, Recorder, Snapshot};

use crate::scene::{VERSION_1, assert_has, assert_lacks, play_with, report, words};

const INFO: &str = "covers spans at INFO and above; set TRACING_LATENCY_FILTER to time those below";

/// A request whose own span is DEBUG, as that of tower-http's `TraceLayer` is, read from its file.
fn request(builder: Builder) -> Snapshot {
    let snapshot = play_with(builder, |scene| {
        debug_span!("request").in_scope(|| drop(info_span!("handler", route = "/a")));
        scene.recorder.record("queue", Duration::from_millis(1));
    });
    Snapshot::from_json(report(&snapshot, Format::Json)).unwrap()
}

fn with_filter(filter: &str) -> Snapshot {
    request(Recorder::builder().filter(filter))
}

#[test]
fn in_one_line_of_each_format_for_people() {
    let snapshot = request(Recorder::builder());
    assert!(snapshot.get("request").is_none());
    assert!(report(&snapshot, Format::Text).ends_with(&format!("\n{INFO}\nnothing lost\n")));
    assert_has(&report(&snapshot, Format::Markdown), &format!("\nThis report {INFO}.\n"));
    #[cfg(feature = "html")]
    assert_has(&report(&snapshot, Format::Html), INFO);
}

#[test]
fn the_line_follows_the_settings() {
    let lines = [
        (with_filter("debug"), "covers spans at DEBUG and above;"),
        (with_filter("trace"), "covers spans of every level nothing lost"),
        (with_filter("off"), "covers no spans, as TRACING_LATENCY_FILTER is \"off\""),
        (with_filter("debug,[handler]=off"), "in TRACING_LATENCY_FILTER=\"[handler]=off,debug\""),
        (request(Recorder::builder().passive(true)), "another layer asked for, as PASSIVE is on"),
    ];
    lines.iter().for_each(|(snapshot, line)| assert_has(&words(snapshot), line));
}

#[test]
fn a_name_in_the_filter_is_the_call_sites() {
    let calls = |filter| {
        let span = |_: &_| drop(info_span!("unnamed", otel.name = "GET /"));
        play_with(Recorder::builder().filter(filter), span).series().len()
    };
    assert_eq!(["[unnamed]=off", "[GET /]=off"].map(calls), [0, 1]);
}

#[test]
fn a_merge_says_when_its_runs_cover_different_spans() {
    let merged = |mut first: Snapshot, second: Snapshot| {
        first.merge(&second);
        words(&first)
    };
    let no_subscriber = || {
        let recorder = Recorder::builder().filter("warn").build().unwrap();
        recorder.record("queue", Duration::from_millis(1));
        recorder.snapshot()
    };
    assert_has(&words(&no_subscriber()), "covers no spans: those need tracing_latency::init()");
    assert_has(&merged(with_filter("info"), with_filter("info")), INFO);
    assert_has(&merged(no_subscriber(), with_filter("info")), INFO);
    assert_has(&merged(with_filter("info"), no_subscriber()), INFO);
    assert_has(&merged(Snapshot::default(), with_filter("info")), INFO);
    for other in [with_filter("debug"), request(Recorder::builder().passive(true))] {
        assert_has(&merged(with_filter("info"), other), "covers different spans in different runs");
    }
}

#[test]
fn an_entry_is_named_until_some_run_has_matched_it() {
    let builder = || Recorder::builder().filter("info,[only_here]").group_by(["route", "status"]);
    let mut snapshot = request(builder());
    snapshot.merge(&request(builder()));
    for report in [words(&snapshot), report(&snapshot, Format::Markdown).replace('\\', "")] {
        assert_has(&report, "TRACING_LATENCY_FILTER: \"[only_here]\" has matched no span");
        assert_has(&report, "TRACING_LATENCY_GROUP_BY: \"status\" has labelled no call");
        assert_lacks(&report, "\"route\" has");
    }
    snapshot.merge(&play_with(builder(), |_| drop(debug_span!("only_here", status = 200))));
    assert_lacks(&words(&snapshot), "\" has ");
}

#[test]
fn a_label_is_no_news_before_a_call_has_ended_or_after_it_was_seen() {
    play_with(Recorder::builder().group_by(["route"]), |scene| {
        assert_lacks(&words(&scene.recorder.snapshot()), "labelled");
        drop(info_span!("request", route = "/a"));
        scene.recorder.reset();
        drop(info_span!("tidy"));
        assert_lacks(&words(&scene.recorder.snapshot()), "labelled");
    });
}

#[test]
fn the_unseen_labels_of_an_older_file_are_named() {
    let json = VERSION_1.replacen('{', r#"{"unseen_labels":["tenant"],"#, 1);
    let report = words(&Snapshot::from_json(json).unwrap());
    assert_has(&report, "TRACING_LATENCY_GROUP_BY: \"tenant\" has labelled no call");
}

#[test]
fn an_older_merge_that_has_spans_is_not_said_to_have_none() {
    let mut json: serde_json::Value = serde_json::from_str(VERSION_1).unwrap();
    json["setup"]["attached"] = "nowhere".into();
    assert_has(&words(&Snapshot::from_json(json.to_string()).unwrap()), INFO);
}

#[test]
fn text_from_a_setting_stays_text() {
    let snapshot = with_filter("info,[<b>*\u{1b}]");
    for format in [Format::Text, Format::Markdown] {
        assert_lacks(&report(&snapshot, format), "\u{1b}");
    }
    assert_lacks(&report(&snapshot, Format::Markdown), "<b>");
}
