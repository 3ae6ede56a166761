//! The `trace` format has each kept call once, on tracks whose slices nest.

use std::collections::BTreeMap;

use serde_json::Value;
use tracing_latency::{Format, Snapshot};

use crate::scene::{fixture, report};
use crate::shop::{shop, with_fields};

fn events(snapshot: &Snapshot, phase: &str) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&report(snapshot, Format::Trace)).unwrap();
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["ph"] == phase)
        .cloned()
        .collect()
}

fn micros(event: &Value, key: &str) -> u64 {
    event[key].as_f64().unwrap() as u64
}

#[test]
fn the_slowest_calls_are_there_once_with_their_children_and_fields() {
    let slices = events(&shop(with_fields()), "X");
    let lengths = |name: &str| {
        let all = slices.iter().filter(|it| it["name"] == name);
        Vec::from_iter(all.map(|it| micros(it, "dur") / 1000))
    };
    assert_eq!(lengths("request"), [65, 66, 67, 68, 69]);
    assert_eq!(lengths("query"), [59, 60, 61, 62, 63]);
    let request = slices.iter().find(|it| it["name"] == "request").unwrap();
    assert_eq!(request["args"]["fields"]["tenant"], "88");
}

#[test]
fn slices_of_one_track_never_cross_and_each_track_has_a_name() {
    for (snapshot, least_tracks) in [(shop(with_fields()), 2), (fixture(), 1)] {
        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        for slice in events(&snapshot, "X") {
            let start = micros(&slice, "ts");
            tracks
                .entry(micros(&slice, "tid"))
                .or_default()
                .push(start..start + micros(&slice, "dur"));
        }
        let names = events(&snapshot, "M").into_iter().filter(|it| it["name"] == "thread_name");
        assert!(names.map(|it| micros(&it, "tid")).eq(tracks.keys().copied()));
        assert!(tracks.len() >= least_tracks);
        for slices in tracks.values() {
            for (at, outer) in slices.iter().enumerate() {
                let fits = |it: &std::ops::Range<u64>| it.start >= outer.end || it.end <= outer.end;
                assert!(slices[at + 1..].iter().all(fits), "{slices:?}");
            }
        }
    }
}
