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
    assert_has(
        &words(&snapshot),
        "FILTER, which is \"info\", leaves the spans out (try \"trace\")",
    );
    assert_lacks(&words(&snapshot), "global filter");
}

#[test]
fn the_level_that_is_set_is_never_advised() {
    let report = words(&play_with(Recorder::builder().filter("trace"), |_| {}));
    assert_has(&report, "Likely cause: no instrumented code ran nothing lost");
}

#[test]
fn a_level_that_is_compiled_out() {
    let json = report(&play(|_| {}), Format::Json);
    let json = json.replace(r#""filter":"info""#, r#""filter":"info","compiled_level":"warn""#);
    let report = words(&Snapshot::from_json(json).unwrap());
    assert_has(
        &report,
        "max_level_warn or release_max_level_warn feature compiles out spans below",
    );
    assert_lacks(&report, "TRACING_LATENCY_FILTER");
}

#[test]
fn the_switch() {
    let snapshot = Recorder::builder().enabled(false).build().unwrap().snapshot();
    let stored = Snapshot::from_json(report(&snapshot, Format::Json)).unwrap();
    assert_has(&words(&stored), "Likely cause: timing was switched off. Set TRACING_LATENCY=1");
}

#[test]
fn passive_with_no_other_layer() {
    let snapshot = play_with(Recorder::builder().passive(true), |_| {});
    assert_has(
        &words(&snapshot),
        "Likely cause: TRACING_LATENCY_PASSIVE is on, and no other layer asked for a span that our filter takes",
    );
}

#[test]
fn a_narrow_filter_comes_first_and_one_that_takes_nothing_alone() {
    for (filter, takes_some) in [("off", false), ("svc=off", false), ("warn", true), ("inof", true)]
    {
        for passive in [false, true] {
            let builder = Recorder::builder().filter(filter).passive(passive);
            let report = words(&play_with(builder, |_| drop(info_span!("request"))));
            assert_has(
                &report,
                &format!("cause: TRACING_LATENCY_FILTER, which is {filter:?}, leaves"),
            );
            assert_eq!(report.contains("; or "), takes_some, "{report}");
        }
    }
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
            "latency over 10.0 s\nno call ended in this interval\ncovers spans at INFO and above; set \
             TRACING_LATENCY_FILTER to time those below\nnothing lost\n"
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
