use std::time::Duration;

use serde_json::Value;
use tracing_latency::{Snapshot, Work};

use crate::stage::{Stage, recorder, spread};

/// Calls of `size` to twice that many elements, each of 8 bytes, at `ns` an element give or take half.
fn run(calls: u64, size: u64, ns: u64) -> Snapshot {
    let recorder = recorder();
    for call in 0..calls {
        let elements = size + size * (call % 2);
        let time = Duration::from_nanos(elements * ns * (50 + call / 2 % 101) / 100);
        recorder
            .sample("scan", time)
            .work(Work::new().elements(elements).bytes(8 * elements))
            .record();
    }
    spread(&recorder, "idle", 10, 10);
    recorder.snapshot()
}

fn stage() -> Stage {
    let stage = Stage::new();
    stage.save("a.json", &run(2020, 1000, 8));
    stage.save("slower.json", &run(2020, 1000, 10));
    stage.save("larger.json", &run(2020, 50_000, 8));
    stage.save("few.json", &run(10, 1000, 80));
    stage
}

#[test]
fn work_over_time_is_judged_and_not_time_alone() {
    let stage = stage();
    let table = stage.run("diff a.json slower.json --fail-over throughput=10%").exits(1);
    assert!(table.contains("elements/s of scan went from 125 M/s to 100 M/s (-20.0%)"), "{table}");
    for (line, status) in [
        ("a.json slower.json --fail-over throughput=21%", 0),
        ("a.json slower.json --fail-over bytes/s=19%", 1),
        ("a.json slower.json --fail-over throughput=1%,scan:throughput=off", 0),
        ("slower.json a.json --fail-over throughput=1%", 0),
        ("a.json larger.json --fail-over throughput=1%", 0),
        ("a.json larger.json --fail-over p50=1%", 1),
        ("a.json few.json --fail-over throughput=1%", 0),
    ] {
        stage.run(&format!("diff {line}")).exits(status);
    }
}

#[test]
fn its_noise_comes_from_the_scatter_of_time_per_unit() {
    let report = stage().run("diff slower.json a.json --fail-over throughput=1% -f json").exits(0);
    let report: Value = serde_json::from_str(&report).unwrap();
    let mut checks = report["checks"].as_array().unwrap().iter();
    let scan = checks.find(|check| check["name"] == "scan").unwrap();
    // Paces have a CV of 0.2915, and sizes of 1 and 2 a root mean square of 1.054 times their mean.
    let expected = (2.576 * 0.2915 * 1.054 * (2.0f64 / 2020.0).sqrt()).exp_m1();
    assert!((scan["noise"].as_f64().unwrap() / expected - 1.0).abs() < 0.01, "{scan}");
}

#[test]
fn a_floor_picks_its_unit() {
    let stage = stage();
    for (floor, status) in [("790MB/s", 0), ("0.81GB/s", 1), ("99M/s", 0), ("1.01e8/s", 1)] {
        stage.run(&format!("diff a.json slower.json --fail-over throughput={floor}")).exits(status);
    }
    for (limit, cause) in [
        ("throughput=1GFLOP/s", "no span has samples for FLOP/s"),
        ("idle:throughput=5%", "declares work"),
        ("throughput=100", "a floor such as"),
        ("throughput=100%", "could never fail"),
        ("bytes/s=1GFLOP/s", "a floor such as"),
    ] {
        stage.run(&format!("diff a.json slower.json --fail-over {limit}")).is_refused(&[cause]);
    }
}

#[test]
fn a_report_can_judge_old_work_against_new_peaks() {
    let stage = stage();
    let page = stage.run("report a.json -f md --peak 10GFLOP/s,2.5GB/s").exits(0);
    assert!(page.contains("40.0%"), "{page}");
    stage.write("peak.json", "");
    stage.run("report a.json --peak peak.json").is_refused(&["--peak", "peak.json"]);
}
