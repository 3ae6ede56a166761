use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tracing_latency::{Error, Format, Loss, Snapshot};

use crate::scene::{VERSION_1, assert_has, fixture, play, report, words};

fn refusal(json: impl AsRef<[u8]>) -> String {
    match Snapshot::from_json(json) {
        Err(Error::Snapshot { problem, .. }) => problem,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

/// The fixture with the value at a JSON pointer replaced.
fn edited(pointer: &str, value: Value) -> String {
    let mut json: Value = serde_json::from_str(VERSION_1).unwrap();
    *json.pointer_mut(pointer).unwrap() = value;
    json.to_string()
}

#[test]
fn an_empty_file() {
    for empty in ["", " \r\n", "\u{feff}"] {
        assert_eq!(refusal(empty), "the snapshot is empty");
    }
}

#[test]
fn a_file_that_is_cut_off_anywhere() {
    for end in (1..VERSION_1.trim_end().len()).step_by(97) {
        assert_has(&refusal(&VERSION_1.as_bytes()[..end]), "cut off");
    }
}

#[test]
fn a_foreign_file() {
    for json in ["{}", "[1, 2]", "null", r#"{"format": "other", "version": 1}"#] {
        assert_has(&refusal(json), "not a tracing-latency snapshot");
    }
    assert_has(&refusal(report(&fixture(), Format::Csv)), "not a JSON snapshot");
    assert_has(&refusal([0x1f, 0x8b, 0x08, 0xff]), "not a JSON snapshot");
}

#[test]
fn a_newer_format_whatever_else_it_holds() {
    for json in [
        edited("/version", json!(4)),
        r#"{"names":7,"format":"tracing-latency","version":4}"#.into(),
    ] {
        assert_has(&refusal(json), "format version 4, newer than version 3");
    }
}

#[test]
fn numbers_that_do_not_add_up() {
    for (pointer, value, cause) in [
        ("/paths/1/cells/0/succeeded/count", json!(7), "counts do not add up"),
        ("/paths/1/cells/0/succeeded/sum_ns", json!(7), "sum does not agree"),
        ("/paths/1/cells/0/succeeded/max_ns", json!(u64::MAX), "outside its buckets"),
        ("/paths/1/cells/0/succeeded/digits", json!(9), "not 1 to 3"),
        ("/version", json!("1"), "damaged: invalid type: string"),
        ("/paths/1/name", json!(99), "a name that is not listed"),
        ("/paths/1/place", json!({"child_of": 1}), "comes before its parent"),
        (
            "/paths/1/bands",
            json!({"9999": {"calls": 1, "own_ns": 0, "waiting_ns": 0, "folded_ns": 0}}),
            "band",
        ),
    ] {
        assert_has(&refusal(edited(pointer, value)), cause);
    }
}

#[test]
fn another_run_is_not_subtracted_if_what_is_left_would_not_add_up() {
    let run = |samples: &[u64]| {
        play(|scene| {
            samples.iter().for_each(|&ns| scene.recorder.record("call", Duration::from_nanos(ns)));
        })
    };
    // The bucket that starts here is 1,024 ns wide.
    let low = 1 << 20;
    for (later, other) in [(&[low, 5_000][..], low + 400), (&[low + 400], low)] {
        assert!(matches!(run(later).subtract(&run(&[other])), Err(Error::NotEarlier)));
    }
    let added = run(&[low, 5_000]).subtract(&run(&[low])).unwrap();
    assert_eq!(Snapshot::from_json(report(&added, Format::Json)).unwrap(), added);
}

#[test]
fn an_unknown_word_is_quoted_as_text() {
    let word = "é\n\u{1b}[2J\u{202e}";
    for place in [json!(word), json!({word: 1})] {
        assert_has(&refusal(edited("/paths/1/place", place)), r"`é\n\u{1b}[2J\u{202e}`");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    // `Value` sorts keys, and so re-orders every object.
    let sorted: Value = serde_json::from_str(VERSION_1).unwrap();
    let pretty = serde_json::to_string_pretty(&sorted).unwrap();
    let with_new_field = VERSION_1.replacen('{', r#"{"added_later": [1],"#, 1);
    for json in [
        sorted.to_string(),
        pretty.replace('\n', "\r\n"),
        format!("\u{feff}{pretty}\n\n"),
        with_new_field,
        report(&fixture(), Format::Json),
    ] {
        assert_eq!(Snapshot::from_json(json).unwrap(), fixture());
    }
}

#[test]
fn serde_checks_as_much_as_from_json() {
    let json = edited("/paths/1/name", json!(99));
    let error = Snapshot::deserialize(&mut serde_json::Deserializer::from_str(&json)).unwrap_err();
    assert_has(&error.to_string(), "a name that is not listed");
}

#[test]
fn a_later_release_may_add_kinds_of_loss_and_they_still_count() {
    let json = edited("/losses", json!({"clamped": 1, "gremlins": 2, "moths": 3}));
    let snapshot = Snapshot::from_json(json).unwrap();
    let losses: Vec<_> = snapshot.losses().iter().collect();
    assert_eq!(losses, [(Loss::Clamped, 1), (Loss::Unknown, 5)]);
    assert_has(&words(&snapshot), "only a later release knows: 5");
    assert_has(&report(&snapshot, Format::Prometheus), r#"losses_total{kind="unknown"} 5"#);
    assert_eq!(Snapshot::from_json(report(&snapshot, Format::Json)).unwrap(), snapshot);
}

#[test]
fn a_later_release_may_add_ways_of_attaching() {
    let snapshot = Snapshot::from_json(edited("/setup/attached", json!("by_magic"))).unwrap();
    assert_eq!(snapshot.series(), fixture().series());
}
