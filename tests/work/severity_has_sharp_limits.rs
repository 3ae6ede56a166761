use tracing_latency::Work;
use tracing_latency::work::Severity::{Critical, Moderate, Severe};
use tracing_latency::work::{Bound, Finding};

use crate::rig::{Rig, assert_near};

const PEAK: &str = "100GFLOP/s,10GB/s";

fn judge(calls: impl IntoIterator<Item = (u64, Work<'static>)>) -> Finding {
    let rig = Rig::with_peak(PEAK);
    calls.into_iter().for_each(|(ns, work)| rig.call("k", ns, work));
    let [finding] = rig.snapshot().bottlenecks().findings.try_into().unwrap();
    finding
}

#[test]
fn each_limit_belongs_to_the_better_side_under_both_parts_of_the_roof() {
    let limits = [
        (25, Some(Critical), Some(Severe)),
        (50, Some(Severe), Some(Moderate)),
        (75, Some(Moderate), None),
    ];
    for (percent, below, at) in limits {
        for (less, expected) in [(1, below), (0, at)] {
            let compute =
                judge([(1_000_000, Work::new().flops(percent * 1_000_000 - less).bytes(8))]);
            let memory = judge([(1_000_000, Work::new().bytes(percent * 100_000 - less).flops(8))]);
            assert_eq!((compute.severity, compute.bound), (expected, Some(Bound::Compute)));
            assert_eq!((memory.severity, memory.bound), (expected, Some(Bound::Memory)));
        }
    }
}

#[test]
fn unstable_starts_above_fifteen_percent() {
    for (off, unstable) in [(149_900, false), (150_000, false), (150_100, true)] {
        let times = [1_000_000 - off, 1_000_000 + off].repeat(50);
        let finding = judge(times.into_iter().map(|ns| (ns, Work::new().flops(90_000_000))));
        assert_near(finding.cv.unwrap(), off as f64 / 1e6, 1e-9);
        assert_eq!((finding.unstable, finding.severity), (unstable, None));
    }
}

#[test]
fn outliers_and_different_sizes_at_one_pace_are_not_instability() {
    let calls =
        (1024..2048).map(|n| (if n % 50 == 0 { 900 * n } else { 9 * n }, Work::new().elements(n)));
    assert_eq!(judge(calls).cv, Some(0.0));
    assert_eq!(judge([(1, Work::new().elements(1)), (9, Work::new().elements(1))]).cv, None);
}

#[test]
fn the_summary_counts_and_the_worst_comes_first() {
    let rig = Rig::with_peak(PEAK);
    for (name, percent) in
        [("fine", 80), ("cached", 150), ("bad", 10), ("poor", 40), ("fair", 60), ("awful", 2)]
    {
        rig.call(name, 1_000, Work::new().flops(percent * 1_000));
    }
    [1, 2].repeat(5).into_iter().for_each(|ns| rig.call("unjudged", ns, Work::new().elements(1)));
    let found = rig.snapshot().bottlenecks();
    let names: Vec<_> = found.findings.iter().map(|finding| finding.name.as_str()).collect();
    assert_eq!(names, ["awful", "bad", "poor", "fair", "fine", "cached", "unjudged"]);
    let all = found.summary;
    assert_eq!([all.judged, all.critical, all.severe, all.moderate, all.unstable], [6, 2, 1, 1, 1]);
    assert_eq!([all.least_efficiency, all.best_efficiency], [Some(0.02), Some(1.5)]);
    assert_near(all.mean_efficiency.unwrap(), 0.57, 1e-9);
}
