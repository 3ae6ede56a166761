use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing_latency::{Direction, Format, Snapshot, Work};

use crate::rig::{Rig, on_a_device, report};

/// serde_json writes a figure that is not finite as null, so its `Debug` form is searched too.
fn check_result<T: Serialize + DeserializeOwned + std::fmt::Debug>(result: &T) {
    check_text(&format!("{result:?}"));
    serde_json::from_str::<T>(&serde_json::to_string(result).unwrap()).unwrap();
}

fn check_text(text: &str) {
    let mut words = text.split(|c: char| !c.is_ascii_alphabetic());
    assert!(
        !words.any(|word| word.starts_with("NaN") || word == "inf" || word.starts_with("infn")),
        "{text}"
    );
}

fn check(snapshot: &Snapshot) {
    check_result(&snapshot.throughput());
    check_result(&snapshot.transfers());
    check_result(&snapshot.comparisons());
    check_result(&snapshot.bottlenecks());
    for format in [Format::Text, Format::Markdown, Format::Json, Format::Csv, Format::Prometheus] {
        check_text(&report(snapshot, format));
    }
}

#[test]
fn zero_time_or_zero_work() {
    for (ns, amounts) in [(0, [0, 0]), (0, [8, 800]), (50, [0, 0])] {
        let rig = Rig::with_peak("1GFLOP/s,1GB/s");
        for n in amounts.repeat(10) {
            let work = Work::new().elements(n).bytes(n).flops(n);
            for work in [work, work.backend("gpu"), work.transfer(Direction::DeviceToDevice)] {
                rig.call("k", ns, work);
            }
        }
        check(&rig.snapshot());
        assert_eq!(rig.snapshot().bottlenecks().summary.judged, 0);
    }
}

fn extreme() -> impl Strategy<Value = u64> {
    prop_oneof![
        Just(0),
        Just(1),
        Just(u64::MAX),
        0..5_000u64,
        (0..64u32).prop_map(|bits| 1 << bits)
    ]
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_mix_of_extremes(calls in prop::collection::vec(([extreme(), extreme(), extreme(), extreme()], any::<bool>(), 1..12usize), 1..16)) {
        let rig = Rig::with_peak("1GFLOP/s,1GB/s");
        let threshold = rig.recorder.gpu_threshold("k", 1);
        for ([ns, elements, bytes, flops], on_gpu, repeats) in calls {
            let work = Work::new().elements(elements).bytes(bytes).flops(flops);
            (0..repeats).for_each(|_| rig.call("k", ns, work.backend(if on_gpu { "gpu" } else { "cpu" })));
        }
        check(&rig.snapshot());
        prop_assert!(threshold.get().is_none_or(|least| threshold.use_gpu(least)));
    }
}

#[test]
fn a_device_whose_calls_took_no_time() {
    let rig = Rig::new();
    rig.call("k", 0, Work::new().flops(5).backend("gpu"));
    check(&on_a_device(&rig.snapshot(), 1));
}
