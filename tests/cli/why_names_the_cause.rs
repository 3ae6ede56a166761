//! `why` prints the findings, and a call that shows them.

use std::time::Duration;

use serde_json::{Value, json};
use tracing_latency::{ManualClock, Recorder};

use crate::shop::{shop, with_fields};
use crate::stage::{Stage, run_of};

fn stage() -> Stage {
    let stage = Stage::new();
    stage.save("shop.json", &shop(with_fields()));
    stage
}

fn without_times_of_day(text: &str) -> String {
    let hide = |word| if humantime::parse_rfc3339(word).is_ok() { "(time)" } else { word };
    let parts = text.split(", ").map(|it| Vec::from_iter(it.split(' ').map(hide)).join(" "));
    Vec::from_iter(parts).join(", ")
}

#[test]
fn findings_come_first_and_then_a_waterfall() {
    insta::assert_snapshot!(without_times_of_day(&stage().run("why shop.json").exits(0)));
}

#[test]
fn json_has_the_documented_fields() {
    let mut all: Value =
        serde_json::from_str(&stage().run("why shop.json -f json").exits(0)).unwrap();
    for finding in all["findings"].as_array_mut().unwrap() {
        let text = finding.as_object_mut().unwrap().remove("text").unwrap();
        assert!(text.as_str().unwrap().contains("slowest 1% of request"), "{text}");
    }
    let finding = |kind, subject| json!({ "kind": kind, "span": "request", "subject": subject, "share": 1.0 });
    assert_eq!(
        all,
        json!({ "findings": [finding("field", "tenant=88"), finding("child", "query")] })
    );
}

#[test]
fn a_name_gets_each_of_its_slowest_calls() {
    let stage = stage();
    assert_eq!(stage.run("why shop.json --name request").exits(0).matches("├ query").count(), 5);
    let inner = stage.run("why shop.json --name qu*").exits(0);
    assert!(
        inner.starts_with("request > query: p99 is ") && inner.matches("\nquery: ").count() == 5,
        "{inner}"
    );
    stage.run("why shop.json --name nobody").is_refused(&["nobody"]);
    stage.run("why shop.json -o why.csv").is_refused(&["txt", "json"]);
}

#[test]
fn with_nothing_to_explain_it_says_so() {
    let stage = Stage::new();
    stage.save("few.json", &crate::stage::recorder().snapshot());
    stage.save("recorded.json", &run_of(&[("wait", 500, 100)]));
    for file in ["few.json", "recorded.json"] {
        assert_eq!(stage.run(&format!("why {file}")).exits(0).lines().count(), 1);
        let findings = stage.run(&format!("why {file} -f json")).exits(0);
        assert_eq!(serde_json::from_str::<Value>(&findings).unwrap(), json!({ "findings": [] }));
    }
}

/// Requests whose query takes a millisecond, or `slow_ms` in one of 50.
fn service(slow_ms: u64) -> tracing_latency::Snapshot {
    let clock = ManualClock::new();
    let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
    for (root, calls, slow_ms) in [("request", 1000, slow_ms), ("job", 200, 2)] {
        for call in 0..calls {
            let _default = tracing::dispatcher::set_default(&recorder.dispatch());
            let _root = tracing::info_span!("root", otel.name = root).entered();
            let _query = tracing::info_span!("query").entered();
            clock.advance(Duration::from_millis(if call % 50 == 0 { slow_ms } else { 1 }));
        }
    }
    recorder.snapshot()
}

#[test]
fn a_healthy_service_is_told_so_and_a_minor_root_is_left_to_all() {
    let stage = Stage::new();
    stage.save("well.json", &service(4));
    assert!(stage.run("why well.json").exits(0).starts_with("Nothing stands out"));
    stage.save("ill.json", &service(90));
    let [main, all] = ["why ill.json", "why ill.json --all"].map(|it| stage.run(it).exits(0));
    assert!(main.starts_with("request: ") && main.contains("not shown: job; --all"), "{main}");
    assert!(all.contains("\njob: p99 is 2.0ms") && !main.contains("job: "), "{all}");
}

#[test]
fn the_one_slow_process_of_several_is_named_and_none_if_all_are_alike() {
    let stage = Stage::new();
    for (pid, slow_ms) in [(1, 1), (3, 90), (4, 90), (5, 90)] {
        let mut file = serde_json::to_value(service(slow_ms)).unwrap();
        file["processes"][0]["pid"] = pid.into();
        stage.save(&format!("{pid}.json"), &serde_json::from_value(file).unwrap());
    }
    let first = |files: &str| {
        let all: Value =
            serde_json::from_str(&stage.run(&format!("why {files} -f json")).exits(0)).unwrap();
        ["kind", "subject"].map(|key| all["findings"][0][key].as_str().unwrap().to_owned())
    };
    let [kind, subject] = first("1.json 3.json");
    assert!(kind == "process" && subject.ends_with(":3"), "{kind} {subject}");
    assert_eq!(first("3.json 4.json 5.json"), ["child", "query"]);
}
