//! `why` prints the findings, and a call that shows them.

use serde_json::{Value, json};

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
        inner.starts_with("query: p99 is ") && inner.matches("\nquery: ").count() == 5,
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
