//! A file in format version 2 opens whole. Its fixture must never be rewritten.

use serde_json::Value;
use tracing_latency::{Format, Snapshot};

use crate::scene::{assert_has, fixture, report};

const VERSION_2: &str = include_str!("../fixtures/version-2.json");

fn opened() -> Snapshot {
    Snapshot::from_json(VERSION_2).unwrap()
}

#[test]
fn all_of_it_is_saved_again() {
    let json = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let mut saved = json(&report(&opened(), Format::Json));
    saved["version"] = 2.into();
    assert_eq!(saved, json(VERSION_2));
}

#[test]
fn its_figures_and_its_tail_show() {
    let request = opened().get("request").unwrap();
    assert_eq!((request.completed(), request.failed().count()), (200, 1));
    let table = report(&opened(), Format::Text);
    assert_has(&table, "the slowest 1% of request spend 100% of their extra 39ms in query");
    assert_has(&table, "1 span still open (oldest: connection, 10.0 µs)");
}

#[test]
fn it_merges_with_a_file_in_version_1() {
    let completed =
        |all: &Snapshot| all.series().iter().map(|each| each.wall().count()).sum::<u64>();
    let mut both = fixture();
    both.merge(&opened());
    assert_eq!(completed(&both), completed(&fixture()) + 401);
}
