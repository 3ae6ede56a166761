use tracing::{debug_span, info_span};
use tracing_latency::{Format, Recorder, Snapshot};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::prelude::*;

use crate::scene::{TEXT_FORMATS, assert_has, assert_lacks, play, play_with, report, words};

#[test]
fn no_subscriber() {
    let snapshot = Recorder::builder().build().unwrap().snapshot();
    assert_has(&words(&snapshot), "no subscriber sends us spans. Call tracing_latency::init()");
}

#[test]
fn a_global_filter() {
    let recorder = Recorder::builder().build().unwrap();
    let stack = tracing_subscriber::registry().with(EnvFilter::new("error")).with(recorder.layer());
    tracing::subscriber::with_default(stack, || info_span!("request").in_scope(|| {}));
    let snapshot = recorder.snapshot();
    assert_has(&words(&snapshot), "a global filter, such as an EnvFilter that reads RUST_LOG");
    assert_has(&report(&snapshot, Format::Markdown), "a global filter");
}

#[test]
fn a_level_below_our_filter() {
    let snapshot = play(|_| debug_span!("request").in_scope(|| {}));
    assert_has(&words(&snapshot), "below the level of TRACING_LATENCY_FILTER, which is \"info\"");
}

#[test]
fn no_span_closed_yet() {
    play(|scene| {
        let _hung = info_span!("request").entered();
        scene.pass_ms(2000);
        let report = words(&scene.recorder.snapshot());
        assert_has(&report, "no span has closed yet");
        assert_has(&report, "(oldest: request, 2.0 s)");
        assert_lacks(&report, "filter");
    });
}

#[test]
fn a_quiet_interval_blames_no_filter_and_shows_no_percentile() {
    play(|scene| {
        info_span!("request").in_scope(|| scene.pass_ms(1));
        let before = scene.recorder.snapshot();
        scene.pass_ms(10_000);
        let interval = scene.recorder.snapshot().subtract(&before).unwrap();
        assert_eq!(
            report(&interval, Format::Text),
            "latency over 10.0 s\nno call ended in this interval\nnothing lost\n"
        );
    });
}

#[test]
fn every_format_keeps_its_heading() {
    let lines = TEXT_FORMATS.map(|format| report(&Snapshot::default(), format));
    let [_, csv, markdown, prometheus, folded, unified_runtime] = lines;
    assert_eq!([&csv, &folded, &unified_runtime].map(|text| text.lines().count()), [1, 0, 2]);
    assert!(markdown.starts_with("# Latency\n"));
    assert_has(&prometheus, "tracing_latency_uptime_seconds 0\n");
}

#[test]
fn a_field_to_group_by_that_no_span_has() {
    let run = |span: fn() -> tracing::Span| {
        play_with(Recorder::builder().group_by(["route", "status"]), |_| drop(span()))
    };
    let mut snapshot = run(|| info_span!("request", route = "/a", Status = 200));
    let stored = Snapshot::from_json(report(&snapshot, Format::Json)).unwrap();
    assert_has(&words(&stored), "no series has the label \"status\": TRACING_LATENCY_GROUP_BY");
    assert_has(&report(&stored, Format::Markdown), "no series has the label");
    assert_lacks(&words(&run(tracing::Span::none)), "no series has");

    snapshot.merge(&run(|| info_span!("request", status = 200)));
    assert_lacks(&words(&snapshot), "no series has");
}

#[test]
fn a_label_that_only_this_interval_lacks_is_no_news() {
    play_with(Recorder::builder().group_by(["route"]), |scene| {
        drop(info_span!("request", route = "/a"));
        scene.recorder.reset();
        drop(info_span!("tidy"));
        assert_lacks(&words(&scene.recorder.snapshot()), "no series has");
    });
}
