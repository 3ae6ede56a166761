use serde_json::{Value, json};
use tracing_latency::{Format, Snapshot, Work};

use crate::rig::{
    Dice, Rig, SIZES, assert_has, cells, cpu_ns, edited, gpu_ns, markdown, report, words,
};

fn run(rig: &Rig, seed: u64) -> Snapshot {
    let mut dice = Dice(seed);
    rig.sweep("cpu", &SIZES, 12, |n| dice.disturb(cpu_ns(n)));
    rig.sweep("gpu", &SIZES, 12, |n| dice.disturb(gpu_ns(n)));
    rig.call("product", 1_000 + seed, Work::new().flops(20_000));
    rig.snapshot()
}

#[test]
fn json_rebuilds_every_report_with_its_peak() {
    let snapshot = run(&Rig::with_peak("123.456789GFLOP/s,10GB/s"), 1);
    let read = Snapshot::from_json(report(&snapshot, Format::Json)).unwrap();
    assert_eq!(read, snapshot);
    assert_has(&markdown(&read), "Peaks: cpu, 123 GFLOP/s and 10.0 GB/s");
}

#[test]
fn merging_subtracting_and_resetting_agree_with_recording() {
    let rig = || Rig::with_peak("100GFLOP/s,10GB/s");
    let results = |it: &Snapshot| (it.throughput(), it.comparisons(), it.bottlenecks());
    let (both, second) = (rig(), run(&rig(), 2));
    let (first, total) = (run(&both, 1), run(&both, 2));

    let mut merged = Snapshot::default();
    [&first, &second].into_iter().for_each(|part| merged.merge(part));
    assert_eq!(results(&merged), results(&total));
    assert_eq!(results(&total.subtract(&first).unwrap()), results(&second));
    both.recorder.reset();
    assert_eq!(results(&run(&both, 2)), results(&second));
}

#[test]
fn snapshots_with_different_peaks_merge_into_one_with_none() {
    let mut merged = run(&Rig::with_peak("100GFLOP/s"), 1);
    merged.merge(&run(&Rig::with_peak("200GFLOP/s"), 1));
    let found = merged.bottlenecks();
    assert!(found.findings.iter().all(|finding| finding.roof_source.is_none()));
    assert_eq!(found.summary.judged, 0);
    assert_has(&words(&merged), "The merged snapshots had different ones");
}

#[test]
fn damaged_work_is_refused_by_name() {
    let snapshot = run(&Rig::new(), 1);
    let damage: [(&str, Value, &str); 5] = [
        ("/kind/size_bits", json!(65), "has a size class that does not exist"),
        ("/kind/units", json!(["flops", "bytes"]), "has units that are out of order"),
        ("/kind/units", json!(["bytes"]), "has an amount that its calls did not declare"),
        (
            "/paces",
            json!({"9999": {"calls": 1, "ns": 1, "amounts": [1, 0, 0]}}),
            "has a pace that does not exist",
        ),
        ("/kind", json!({"units": ["elements"], "device": 0}), "does not add up"),
    ];
    for (place, value, cause) in damage {
        let read = edited(&snapshot, |json| {
            *cells(json).next().unwrap().pointer_mut(place).unwrap() = value
        });
        assert_has(&read.unwrap_err().to_string(), &format!("the work of \"saxpy\" {cause}"));
    }
}
