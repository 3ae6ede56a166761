//! Whatever `Snapshot::from_json` accepts can be queried, merged, subtracted and reported.

#![no_main]

use std::hint::black_box;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use tracing_latency::{Distribution, Format, Snapshot};

const FORMATS: [Format; 9] = [
    Format::Text,
    Format::Csv,
    Format::Json,
    Format::Markdown,
    Format::Html,
    Format::Hlog,
    Format::Prometheus,
    Format::Folded,
    Format::UnifiedRuntime,
];

fuzz_target!(|json: &[u8]| {
    let Ok(snapshot) = Snapshot::from_json(json) else { return };
    let mut doubled = snapshot.clone();
    doubled.merge(&snapshot);
    let differences = [doubled.subtract(&snapshot), snapshot.subtract(&doubled)];
    for snapshot in [&snapshot, &doubled].into_iter().chain(differences.iter().flatten()) {
        query(snapshot);
        for format in FORMATS {
            snapshot.write(format, std::io::sink()).unwrap();
        }
    }
    let mut saved = Vec::new();
    snapshot.write(Format::Json, &mut saved).unwrap();
    Snapshot::from_json(saved).unwrap();
});

fn query(snapshot: &Snapshot) {
    black_box((snapshot.elapsed(), snapshot.losses().iter().count(), snapshot.tree()));
    black_box((snapshot.throughput(), snapshot.transfers()));
    black_box((snapshot.comparisons(), snapshot.bottlenecks()));
    for device in snapshot.devices() {
        black_box((device.peak_flops_per_second(), device.peak_bytes_per_second()));
    }
    for name in snapshot.summaries() {
        black_box((name.started(), name.success_rate(), name.self_time(), name.oldest_open()));
        black_box((name.recent_median(), name.slowest().iter().map(|call| call.ended()).max()));
    }
    for series in snapshot.series() {
        let measures = [series.wall(), series.failed(), series.busy(), series.entry()];
        measures.into_iter().chain(series.gpu().map(|(_, times)| times)).for_each(check);
    }
}

fn check(times: &Distribution) {
    black_box((times.sum(), times.mean(), times.stdev()));
    for percentile in [0.001, 50.0, 100.0] {
        assert!((times.min()..=times.max()).contains(&times.percentile(percentile)));
    }
}

// Most changes to bytes only break the JSON, so two times in three a number gets an edge value.
fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    const EDGES: [u128; 8] =
        [0, 1, 2, u32::MAX as _, i64::MAX as _, u64::MAX as _, u128::MAX / 2, u128::MAX];
    let seed = seed as usize;
    let follows_punctuation = |&at: &usize| b":,[".contains(&data[at - 1]);
    let numbers: Vec<_> =
        (1..size).filter(follows_punctuation).filter(|&at| data[at].is_ascii_digit()).collect();
    if numbers.is_empty() || seed.is_multiple_of(3) {
        return fuzzer_mutate(data, size, max_size);
    }
    let start = numbers[seed / EDGES.len() % numbers.len()];
    let end = (start..size).find(|&at| !data[at].is_ascii_digit()).unwrap_or(size);
    let edge = EDGES[seed % EDGES.len()].to_string();
    let changed = [&data[..start], edge.as_bytes(), &data[end..size]].concat();
    let size = changed.len().min(max_size).min(data.len());
    data[..size].copy_from_slice(&changed[..size]);
    size
});
