use std::time::Duration;

use serde_json::Value;

use crate::stage::{Stage, recorder, spread};

/// 200 calls of `handle`, some of which are cancelled, and more and longer calls of `batch`.
fn save(stage: &Stage, file: &str, cancelled: u64) {
    let recorder = recorder();
    spread(&recorder, "batch", 300, 900_000);
    spread(&recorder, "handle", 200 - cancelled, 10_000);
    for _ in 0..cancelled {
        recorder.sample("handle", Duration::from_millis(3)).cancelled().record();
    }
    stage.save(file, &recorder.snapshot());
}

#[test]
fn they_are_merged_sorted_by_and_filtered() {
    let stage = Stage::new();
    save(&stage, "a.json", 5);
    save(&stage, "b.json", 7);
    stage.run("merge a.json b.json -o all.json").exits(0);
    let csv = stage.run("report all.json --sort cancelled --top 1 -f csv").exits(0);
    let rows = csv.lines().skip(1).map(|row| row.split(',').take(6).collect::<Vec<_>>().join(","));
    assert_eq!(rows.collect::<Vec<_>>(), ["handle,,,wall,400,0", "handle,,,cancelled,12,0"]);
    let table = stage.run("report all.json --filter batch").exits(0);
    assert!(!table.contains("cancelled"), "{table}");
}

#[test]
fn a_diff_says_that_the_faster_side_gave_up_more_often() {
    let stage = Stage::new();
    save(&stage, "a.json", 0);
    save(&stage, "b.json", 120);
    let page = stage.run("diff a.json b.json -f md").exits(0);
    let note = "count with their time until then: handle (0% before, 60.00% after).";
    assert!(page.contains("faster") && page.contains(note), "{page}");
    assert!(!stage.run("diff a.json a.json").exits(0).contains("cancelled"));

    let json: Value =
        serde_json::from_str(&stage.run("diff a.json b.json -f json").exits(0)).unwrap();
    for check in json["checks"].as_array().unwrap() {
        assert_eq!(check["after_cancelled"].as_u64(), (check["name"] == "handle").then_some(120));
        assert_eq!(check.get("before_cancelled"), None);
    }
}
