//! Small snapshots to start from, made by a real recorder so that they follow the stored format.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tracing::info_span;
use tracing_latency::{Direction, ManualClock, Recorder, Work};
use tracing_subscriber::prelude::*;

use crate::mutate::Json;

pub fn random(dice: &mut Rng) -> Json {
    let clock = ManualClock::new();
    let mut builder =
        Recorder::builder().output("").clock(clock.clone()).group_by(["route", "unused"]);
    if dice.bool() {
        builder = builder.peak("100GFLOP/s,20GB/s,metal:1TFLOP/s".parse().unwrap());
    }
    let builder =
        builder.precision(dice.u8(1..=3)).max_series(if dice.u8(..4) == 0 { 2 } else { 99 });
    let recorder = builder.build().unwrap();
    let _default = tracing_subscriber::registry().with(recorder.layer()).set_default();

    let _open = dice.bool().then(|| info_span!("accept"));
    match dice.u8(..3) {
        0 => requests(&clock, dice),
        1 => kernels(&recorder, dice),
        _ => transfers(&recorder, dice),
    }
    let mut json = serde_json::to_value(recorder.snapshot()).unwrap();
    json["span_cost_ns"] = json!(80);
    if dice.bool() {
        json["setup"]["compiled_level"] = json!("warn");
        json["setup"]["global_filter"] = json!({ "level": "INFO", "span": "load" });
        json["setup"]["forks"] = json!(2);
    }
    json["losses"]["clamped"] = json!(dice.u8(..2));
    for name in json["names"].as_array_mut().unwrap() {
        name["recent"].as_array_mut().unwrap().truncate(2);
        name["slowest"].as_array_mut().unwrap().truncate(1);
    }
    if dice.bool() {
        add_a_device(&mut json);
    }
    Json::parse(&json.to_string()).unwrap()
}

/// A call tree with labels, failures, waiting, long polls and a tail.
fn requests(clock: &ManualClock, dice: &mut Rng) {
    let (unit, stall) = (10u64.pow(dice.u32(1..7)), dice.usize(..4));
    for call in 0..dice.choice([3, 200]).unwrap() {
        let spend = |place| {
            let slow = call % 100 == 1 && place == stall;
            clock.advance(Duration::from_nanos(if slow { 50 * unit } else { unit }));
        };
        let request = info_span!("request", route = ["/a", "/b", "/c"][call % 3]);
        request.in_scope(|| spend(0));
        spend(1);
        let _request = request.entered();
        let _query = info_span!("query", work.bytes = if call == 0 { -1 } else { 8 }).entered();
        spend(2);
        info_span!("lock").in_scope(|| spend(3));
        if call == 2 {
            tracing::error!("failed");
        }
    }
}

/// One kernel on two backends at several sizes, which may cross over.
fn kernels(recorder: &Recorder, dice: &mut Rng) {
    let (repeats, flops) = (dice.choice([1, 6, 12]).unwrap(), dice.choice([0, 2, 500]).unwrap());
    for backend in
        [dice.choice(["cpu", "rayon"]), dice.choice(["gpu", "metal"])].map(Option::unwrap)
    {
        let (fixed, per_thousand, noise) = (dice.u64(..200_000), dice.u64(..4_000), dice.u64(..3));
        let copies = dice.u8(..4) == 0;
        for size in (0..dice.u32(1..5)).map(|step| 1_000 << (3 * step)) {
            for call in 0..repeats {
                let ns = (fixed + per_thousand * size / 1_000) * (8 + call % 2 * noise.pow(3)) / 8;
                let work = Work::new().elements(size).bytes(8 * size).flops(flops * size);
                let work = if copies { work.with_copies() } else { work }.backend(backend);
                recorder.sample("saxpy", Duration::from_nanos(ns)).work(work).record();
            }
        }
    }
}

fn transfers(recorder: &Recorder, dice: &mut Rng) {
    for direction in [Direction::HostToDevice, Direction::DeviceToHost, Direction::DeviceToDevice] {
        let work = Work::new().bytes(1 << dice.u32(..30)).transfer(direction);
        let time = Duration::from_micros(dice.u64(..900));
        (0..dice.u8(..20)).for_each(|_| recorder.sample("copy", time).work(work).record());
    }
    let work = Work::new().flops(1 << dice.u32(..40)).backend("gpu");
    recorder.sample("kernel", Duration::from_micros(dice.u64(..900))).work(work).record();
}

/// What a `GpuTimer` would have added.
fn add_a_device(json: &mut Value) {
    json["gpus"] = json!({"pending": 1, "problem": "too old", "devices": [{
        "ordinal": 0, "name": "H100", "compute_capability": [9, 0], "multiprocessors": 132,
        "warp_size": 32, "max_threads_per_block": 1024, "max_block": [1024, 1024, 64],
        "clock_khz": 1_980_000, "memory_clock_khz": 2_619_000, "memory_bus_bits": 5120,
        "total_bytes": 1u64 << 36,
        "memory": {"free_bytes": 1 << 30, "peak_used_bytes": 1 << 20, "pool_peak_bytes": 1 << 10},
    }]});
    if let Some(cell) = json["paths"].as_array_mut().unwrap().last_mut()
        && let Some(cell) = cell.pointer_mut("/cells/0")
        && let Some(times) = cell.get("succeeded").cloned()
    {
        cell["gpu"] = json!({"0": times});
    }
    let names = json["names"].as_array_mut().unwrap().iter_mut();
    let cells = names.filter_map(|name| name.pointer_mut("/work/cells")?.as_array_mut()).flatten();
    for cell in cells.filter(|cell| cell["kind"]["backend"] == "gpu") {
        cell["kind"]["device"] = json!(0);
        if cell["kind"].get("transfer").is_some() {
            cell["kind"]["pinned"] = json!(false);
        }
        cell["longer"] = cell["paces"].clone();
    }
}
