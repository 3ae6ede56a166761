use serde_json::json;
use tracing::{Span, info_span};
use tracing_latency::{Builder, Format, Recorder, Snapshot};

use crate::scene::{assert_has, assert_lacks, named, play, play_with, report, with_fields, words};

/// A second, for the first `life_ms` of which the spans are open. Each is entered twice.
fn run(builder: Builder, life_ms: u64, spans: impl FnOnce() -> Vec<Span>) -> Snapshot {
    play_with(builder, |scene| {
        let spans = spans();
        spans.iter().for_each(|span| span.in_scope(|| {}));
        scene.pass_ms(life_ms);
        spans.iter().for_each(|span| span.in_scope(|| {}));
        drop(spans);
        scene.pass_ms(1000 - life_ms);
    })
}

fn reused(snapshot: &Snapshot, names: &[&str], reuses: u64) -> Snapshot {
    let fields = || json!({ "reuses": reuses, "reentries": reuses });
    names.iter().fold(snapshot.clone(), |snapshot, name| with_fields(&snapshot, name, fields()))
}

/// The value that the report advises for the setting, which must accept it.
fn advice(snapshot: &Snapshot) -> Option<String> {
    let page = report(snapshot, Format::Markdown).replace('\\', "");
    let value = page.split_once("set TRACING_LATENCY_PER_ENTRY=")?.1.lines().next()?;
    Recorder::builder().per_entry(value.trim_matches('\'')).build().unwrap();
    Some(value.to_owned())
}

fn advice_for(kept: &[&str], spans: impl FnOnce() -> Vec<Span>) -> String {
    advice(&reused(&run(Recorder::builder(), 900, spans), kept, 50)).unwrap()
}

fn linear(count: usize) -> Vec<Span> {
    (0..count).map(|_| info_span!(target: "net::layers", "linear")).collect()
}

fn layers() -> Vec<Span> {
    let mut spans = linear(1);
    spans.push(info_span!(target: "net::layers", "norm"));
    spans.push(info_span!(target: "net::layers", "relu"));
    spans.push(info_span!(target: "net::model", "model"));
    spans
}

const LAYERS: [&str; 4] = ["linear", "norm", "relu", "model"];

#[test]
fn the_line_names_the_first_spans_and_the_setting() {
    assert_has(
        &words(&reused(&run(Recorder::builder(), 900, layers), &LAYERS, 50)),
        "spans of linear, norm, relu and 1 other name are kept and entered again for other \
         callers, so the table has their lifetimes, under where they were made. If one is given to \
         .instrument(), make a span for each use instead, since PER_ENTRY would make each poll a \
         call. Otherwise, to time each use under its caller, set TRACING_LATENCY_PER_ENTRY=net ",
    );
}

#[test]
fn following_the_advice_gives_the_true_tree_and_ends_the_advice() {
    let program = |builder| {
        play_with(builder, |scene| {
            let layer = linear(1).remove(0);
            for _ in 0..20 {
                info_span!("forward").in_scope(|| layer.in_scope(|| scene.pass_ms(1)));
            }
        })
    };
    let value = advice(&program(Recorder::builder())).unwrap();
    let advised = program(Recorder::builder().per_entry(&value));
    assert_eq!(advised.tree().find(&["forward", "linear"]).unwrap().wall().count(), 20);
    assert_eq!(advice(&advised), None);
}

#[test]
fn it_takes_many_reuses_and_a_long_life() {
    for (spans, life_ms, reuses, is_named) in [
        (1, 900, 10, true),
        (1, 900, 9, false),
        (8, 900, 16, true),
        (8, 900, 15, false),
        (1, 100, 50, true),
        (1, 99, 50, false),
    ] {
        let snapshot = run(Recorder::builder(), life_ms, || linear(spans));
        let found = advice(&reused(&snapshot, &["linear"], reuses));
        assert_eq!(found.as_deref(), is_named.then_some("[linear]"), "{spans} {life_ms} {reuses}");
    }
}

#[test]
fn spans_that_are_still_open_are_named_in_an_interval_too() {
    play(|scene| {
        let _kept = linear(6);
        scene.pass_ms(60_000);
        let before = reused(&scene.recorder.snapshot(), &["linear"], 100);
        assert_eq!(advice(&before).unwrap(), "[linear]");
        scene.pass_ms(1000);
        let interval = |reuses| {
            reused(&scene.recorder.snapshot(), &["linear"], reuses).subtract(&before).unwrap()
        };
        assert_eq!(advice(&interval(112)).unwrap(), "[linear]");
        assert_lacks(&words(&interval(111)), "PER_ENTRY");
    });
}

#[test]
fn a_merge_of_many_runs_still_names_them() {
    let mut all = Snapshot::default();
    for _ in 0..20 {
        all.merge(&reused(&run(Recorder::builder(), 900, || linear(1)), &["linear"], 50));
    }
    assert_eq!(advice(&all).unwrap(), "[linear]");
}

#[test]
fn the_value_takes_in_no_other_span_that_is_entered_repeatedly() {
    let beside = |other: fn() -> Span| move || [layers(), vec![other()]].concat();
    let in_crate = beside(|| info_span!(target: "net::server", "request"));
    assert_eq!(advice_for(&LAYERS, in_crate), "net::layers,[model]");
    let in_module = beside(|| info_span!(target: "net::layers", "load"));
    assert_eq!(advice_for(&LAYERS, in_module), "[linear],[norm],[relu],[model]");

    let twins = || vec![linear(1).remove(0), info_span!(target: "search", "linear")];
    let mut stored = serde_json::to_value(run(Recorder::builder(), 900, twins)).unwrap();
    stored["names"][0]["reuses"] = 50.into();
    assert_eq!(advice(&serde_json::from_value(stored).unwrap()).unwrap(), "net::layers[linear]");
}

#[test]
fn the_value_keeps_what_the_setting_takes_already() {
    let spans = || [linear(1), vec![info_span!(target: "candle_nn::conv", "conv")]].concat();
    assert_eq!(advice_for(&["linear"], spans), "candle_nn,[linear]");
    let snapshot = run(Recorder::builder().per_entry("[conv],unused"), 900, spans);
    assert_eq!(advice(&reused(&snapshot, &["linear"], 50)).unwrap(), "[conv],[linear]");
}

#[test]
fn a_name_that_a_filter_cannot_match_gives_way_to_its_target_and_a_shell_gets_text() {
    assert_eq!(advice_for(&["a", "b"], || vec![named("a"), named("b")]), "reports::scene");
    assert_eq!(advice_for(&["a,b"], || vec![info_span!(target: "net", "a,b")]), "net");
    assert_eq!(advice_for(&["$(a b)"], || vec![info_span!("$(a b)")]), "'[$(a b)]'");
}
