//! These tests also leave the pages that `.ci/browser` opens in Chromium.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::stage::{Stage, run_of};

const MARKUP: &str = "</script><img src=x>";

/// The page, and the data of its charts.
fn page(stage: &Stage, name: &str, limits: &str, status: i32) -> (String, Value) {
    stage.run(&format!("diff a.json b.json -o diff.html{limits}")).exits(status);
    let page = stage.read("diff.html");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(name).with_extension("html"), &page).unwrap();
    let (_, rest) = page.split_once("type=\"application/json\">").unwrap();
    let data = serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap();
    (page, data)
}

#[test]
fn html_leads_with_the_verdict_and_what_failed() {
    let stage = Stage::new();
    let run = |handle, only| {
        run_of(&[
            ("handle", 2000, handle),
            (MARKUP, 2000, 100),
            ("a_parse", 50, 7),
            (only, 2000, 9),
        ])
    };
    stage.save("a.json", &run(10_000, "old"));
    stage.save("b.json", &run(12_000, "recent"));
    let (page, data) = page(&stage, "diff", " --fail-over p99=10%", 1);

    assert!(page.contains("verdict failed\"><p class=\"warning\">FAIL: 2 of 5 checks failed"));
    assert!(!page.contains("<img"));
    let outline = |pair: &Value| {
        json!([pair["title"], pair["fails"], pair["before"]["max"], pair["after"]["max"]])
    };
    let pairs: Vec<_> = data["pairs"].as_array().unwrap().iter().map(outline).collect();
    let expected = [
        json!(["handle", true, 15_000_000, 18_000_000]),
        json!(["old", true, 13_500, null]),
        json!(["a_parse", false, 10_500, 10_500]),
        json!(["recent", false, null, 13_500]),
        json!([MARKUP, false, 150_000, 150_000]),
    ];
    assert_eq!(pairs, expected);
}

#[test]
fn html_has_a_curve_for_a_span_that_its_table_has_no_room_for() {
    let stage = Stage::new();
    let names: Vec<_> = (0..300).map(|number| format!("span_{number}")).collect();
    let run = run_of(&names.iter().map(|name| (name.as_str(), 100, 100)).collect::<Vec<_>>());
    stage.save("a.json", &run);
    stage.save("b.json", &run);
    let (page, data) = page(&stage, "diff-long", " --fail-over mean=5%", 0);
    assert!(page.contains("verdict passed\"><p>PASS: 300 checks held"));
    assert_eq!(data["pairs"].as_array().unwrap().len(), 300);
}
