//! These tests also leave the pages that `.ci/browser` opens in Chromium.

use serde_json::{Value, json};

use crate::stage::{Stage, recorder, run_of, spread};

const MARKUP: &str = "</script><img src=x>";

/// The page, and the data of its charts.
fn page(stage: &Stage, name: &str, limits: &str, status: i32) -> (String, Value) {
    stage.run(&format!("diff a.json b.json -o diff.html{limits}")).exits(status);
    let page = stage.read_page("diff.html", name);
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
fn html_has_a_check_and_a_curve_for_spans_that_a_terminal_has_no_room_for() {
    let stage = Stage::new();
    let names: Vec<_> = (0..300).map(|number| format!("span_{number}")).collect();
    let run = run_of(&names.iter().map(|name| (name.as_str(), 100, 100)).collect::<Vec<_>>());
    stage.save("a.json", &run);
    stage.save("b.json", &run);
    let (page, data) = page(&stage, "diff-long", " --fail-over mean=5%", 0);
    assert!(page.contains("verdict passed\"><p>PASS: 300 checks held"));
    assert_eq!(data["pairs"].as_array().unwrap().len(), 300);
    assert_eq!(page.matches("scope=\"row\"").count(), 300);
}

#[test]
fn html_says_which_checks_of_a_curve_fail() {
    let stage = Stage::new();
    let run = |fast_us, middle_us, outlier_us| {
        let recorder = recorder();
        for (name, count, median_us) in [
            ("median", 9000, fast_us),
            ("median", 1000, 50_000),
            ("odd", 9000, 900),
            ("odd", 500, middle_us),
            ("odd", 500, 900_000),
            ("mean", 9950, 1000),
            ("mean", 50, outlier_us),
            ("steady", 10_000, 20),
        ] {
            spread(&recorder, name, count, median_us);
        }
        recorder.snapshot()
    };
    stage.save("a.json", &run(1000, 5000, 5000));
    stage.save("b.json", &run(1300, 9000, 500_000));
    let limits = ["p50", "p92.5", "p99", "mean"].map(|metric| format!(" --fail-over {metric}=10%"));
    let (_, data) = page(&stage, "diff-metrics", &limits.concat(), 1);
    for (span, expected) in [("median", "p50"), ("odd", "p92.5"), ("mean", "mean")] {
        let pair = data["pairs"].as_array().unwrap().iter().find(|pair| pair["title"] == span);
        let checks = pair.unwrap()["checks"].as_array().unwrap().iter();
        let failed = checks.filter(|check| !check["failure"].is_null());
        assert_eq!(failed.map(|check| &check["metric"]).collect::<Vec<_>>(), [expected]);
    }
}
