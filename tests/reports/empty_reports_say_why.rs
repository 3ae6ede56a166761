use tracing::{debug_span, info_span};
use tracing_latency::{Format, Recorder, Snapshot};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::prelude::*;

use crate::scene::{TEXT_FORMATS, assert_has, assert_lacks, play, report, words};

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
