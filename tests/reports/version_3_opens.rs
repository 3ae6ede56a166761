//! A file in format version 3 opens whole. Its fixtures must never be rewritten.

use serde_json::{Value, json};
use tracing_latency::{Format, Snapshot};

use crate::scene::{assert_has, report};

const VERSION_3: &str = include_str!("../fixtures/version-3.json");
/// The last seconds of a running process, with its history, CPU times and a change of settings.
const STRETCH: &str = include_str!("../fixtures/version-3-stretch.json");
/// Saved at its exit by a program built on release e693eac, with a stalled runtime, wrapped futures
/// and declared work.
const SERVICE: &str = include_str!("../fixtures/version-3-service.json");

fn stored() -> Value {
    serde_json::from_str(VERSION_3).unwrap()
}

#[test]
fn all_of_it_is_saved_again() {
    for file in [VERSION_3, STRETCH, SERVICE] {
        let saved = report(&Snapshot::from_json(file).unwrap(), Format::Json);
        let [saved, file] = [&*saved, file].map(|it| serde_json::from_str::<Value>(it).unwrap());
        assert_eq!(saved, file);
    }
}

#[test]
fn a_file_of_the_release_has_its_outcomes_waits_work_and_stall() {
    let snapshot = Snapshot::from_json(SERVICE).unwrap();
    let request = snapshot.get("request").unwrap();
    let counts = [request.succeeded(), request.failed(), request.cancelled(), request.scheduled()];
    assert_eq!(counts.map(|calls| calls.count()), [118, 1, 1, 120]);
    assert_eq!(snapshot.get("listener").unwrap().in_flight(), 1);
    assert_has(&report(&snapshot, Format::Text), "221 MB/s");
    assert!(snapshot.findings().iter().any(|finding| finding.subject() == Some("refresh")));
}

#[test]
fn a_stretch_shows_its_past() {
    let text = report(&Snapshot::from_json(STRETCH).unwrap(), Format::Text);
    assert_has(&text, "up from 12ms");
    assert_has(&text, "settings changed at 11:42:16Z");
}

#[test]
fn its_findings_and_timelines_show() {
    let snapshot = Snapshot::from_json(VERSION_3).unwrap();
    let findings = snapshot.findings();
    assert_eq!(Vec::from_iter(findings.iter().flat_map(|it| it.subject())), ["tenant=88", "query"]);
    assert_has(&report(&snapshot, Format::Markdown), "█");
}

#[test]
fn a_timeline_that_makes_no_sense_is_refused() {
    for (place, value, cause) in [
        ("/steps", json!([]), "has no steps"),
        ("/steps/1/parent", json!(1), "comes before its parent"),
        ("/steps/1/start_ns", json!(u64::MAX), "ends before it starts"),
    ] {
        let mut file = stored();
        let names = file["names"].as_array_mut().unwrap();
        let request = names.iter_mut().find(|it| it["name"] == "request").unwrap();
        *request["slowest"][0]["timeline"].pointer_mut(place).unwrap() = value;
        assert_has(&Snapshot::from_json(file.to_string()).unwrap_err().to_string(), cause);
    }
}
