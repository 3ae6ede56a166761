use serde::Deserialize;
use tracing_latency::{Peak, Roof};

use crate::stage::Stage;

/// The bounds are those of any CPU under any load: they catch a wrong unit, not a slow machine.
#[test]
fn the_saved_file_is_a_setting_with_the_figures_that_were_shown() {
    let stage = Stage::new();
    let outcome = stage.run("peak --time 100ms --memory 2MiB --threads 2");
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
    let peak: Peak = stage.path("peak.json").to_str().unwrap().parse().unwrap();
    let saved = serde_json::to_value(peak).unwrap();
    let figures = ["one_core", "all_cores"]
        .map(|cores| Roof::deserialize(&saved[cores]).unwrap())
        .map(|roof| [roof.flops_per_second(), roof.bytes_per_second()].map(Option::unwrap));
    for (line, [flops, bytes]) in outcome.out.lines().skip(1).zip(figures) {
        assert!((1e7..2e12).contains(&flops) && (1e7..2e12).contains(&bytes), "{line}");
        assert!(line.contains(&format!("{:.1} GFLOP/s", flops / 1e9)), "{line}");
        assert!(line.ends_with(&format!("{:.1} GB/s", bytes / 1e9)), "{line}");
    }
    assert!(outcome.out.contains("TRACING_LATENCY_PEAK="));

    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("fma") {
        let widest = if is_x86_feature_detected!("avx512f") { "AVX-512" } else { "AVX and FMA" };
        assert!(outcome.out.starts_with(&format!("peak with {widest} ")), "{outcome:?}");
    }
}

#[test]
fn memory_that_cannot_work_is_refused() {
    let stage = Stage::new();
    stage.run("peak --memory 512").is_refused(&["less than 1 MiB"]);
    stage.run("peak --memory 900PB").is_refused(&["cannot allocate"]);
}
