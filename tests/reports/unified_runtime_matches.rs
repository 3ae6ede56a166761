//! The expected percentiles are HdrHistogram_c's for the same samples, but never above the true
//! maximum. Mean, sum, minimum and maximum are exact, where Unified Runtime takes them from buckets.

use std::time::Duration;

use tracing_latency::Format;

use crate::scene::{play, report};

/// Output number `index` of splitmix64.
fn mix(seed: u64, index: u64) -> u64 {
    let z = seed.wrapping_add((index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

#[test]
fn headings_order_columns_and_grouping() {
    let snapshot = play(|scene| {
        let record = |name, nanos| scene.recorder.record(name, Duration::from_nanos(nanos));
        for index in 0..1_000_000 {
            record("uniform", 1 + mix(1, index) % 1_000_000);
            record("heavy_tail", 100_000_000_000 / (1 + mix(2, index) % 1_000_000));
        }
        (1..=10).for_each(|power| record("ten", 7u64.pow(power)));
        (1..=1000).for_each(|nanos| record("Thousand", nanos));
    });
    assert_eq!(
        report(&snapshot, Format::UnifiedRuntime),
        "Latency histogram:
name,mean,p50,p90,p99,p99.9,p99.99,p99.999,p99.9999,count,sum,min,max,stdev,unit
Thousand,500,500,900,990,999,1'000,1'000,1'000,1'000,500'500,1,1'000,288,ns
heavy_tail,1'584'489,199'679,996'351,9'936'895,96'272'383,909'115'391,12'507'414'527,\
100'000'000'000,1'000'000,1'584'489'649'694,100'000,100'000'000'000,STDEV,ns
ten,32'955'445,16'815,40'370'175,282'475'249,282'475'249,282'475'249,282'475'249,\
282'475'249,10,329'554'456,7,282'475'249,STDEV,ns
uniform,500'163,500'479,900'095,990'207,999'423,999'935,1'000'000,1'000'000,1'000'000,\
500'163'106'221,2,1'000'000,288685,ns
"
        .replacen("STDEV", &stdev(&snapshot, "heavy_tail", 185_195_010), 1)
        .replacen("STDEV", &stdev(&snapshot, "ten", 84_020_230), 1)
    );
}

/// A name's standard deviation, after checking that it is within 0.1% of the exact one.
fn stdev(snapshot: &tracing_latency::Snapshot, name: &str, exact: u128) -> String {
    let stdev = snapshot.get(name).unwrap().wall().stdev().unwrap().as_nanos();
    assert!(stdev.abs_diff(exact) <= exact / 1000, "{name}: {stdev}");
    stdev.to_string()
}
