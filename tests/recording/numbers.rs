//! Counts, sums and percentiles, against reference figures, a sorted vector and hdrhistogram.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hdrhistogram::Histogram;
use proptest::collection::vec;
use proptest::prelude::*;
use tracing_latency::{Distribution, Loss, Recorder, Snapshot};

use crate::rig::builder;
use crate::seeded;

const PERCENTILES: [f64; 7] = [50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];
const DAY: u64 = 86_400_000_000_000;

fn ns(duration: Option<Duration>) -> u64 {
    duration.unwrap().as_nanos().try_into().unwrap()
}

fn record(recorder: &Recorder, samples: impl IntoIterator<Item = u64>) -> Snapshot {
    samples.into_iter().for_each(|sample| recorder.record("x", Duration::from_nanos(sample)));
    recorder.snapshot()
}

fn snapshot_of(digits: u8, samples: &[u64]) -> Snapshot {
    record(&builder().precision(digits).build().unwrap(), samples.iter().copied())
}

fn wall(snapshot: &Snapshot) -> Distribution {
    snapshot.get("x").unwrap().wall().clone()
}

/// The `index`th output of splitmix64.
fn mix(seed: u64, index: u64) -> u64 {
    let z = seed.wrapping_add((index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ (z >> 31)
}

/// Records a set from four threads. `stdev` and `tops`, the tops of the buckets of the samples at
/// the nearest ranks, are from HdrHistogram_c 0.11.10. The other figures are exact.
fn check_reference(value: fn(u64) -> u64, [count, min, max, sum, stdev]: [u64; 5], tops: [u64; 7]) {
    let recorder = &builder().build().unwrap();
    std::thread::scope(|scope| {
        for thread in 0..4 {
            scope.spawn(move || record(recorder, (thread..count).step_by(4).map(value)));
        }
    });
    let wall = wall(&recorder.snapshot());
    let exact = [wall.count(), ns(wall.min()), ns(wall.max()), ns(Some(wall.sum()))];
    assert_eq!(exact, [count, min, max, sum]);
    assert_eq!(ns(wall.mean()), sum / count);
    assert_eq!(PERCENTILES.map(|p| ns(wall.percentile(p))), tops.map(|top| top.min(max)));
    assert!(ns(wall.stdev()).abs_diff(stdev) <= stdev / 1000, "{:?}", wall.stdev());
}

#[test]
fn a_uniform_million_gives_the_reference_figures() {
    check_reference(
        |i| 1 + mix(1, i) % 1_000_000,
        [1_000_000, 2, 1_000_000, 500_163_106_221, 288_685],
        [500_479, 900_095, 990_207, 999_423, 999_935, 1_000_447, 1_000_447],
    );
}

#[test]
fn a_heavy_tailed_million_gives_the_reference_figures() {
    check_reference(
        |i| 100_000_000_000 / (1 + mix(2, i) % 1_000_000),
        [1_000_000, 100_000, 100_000_000_000, 1_584_489_649_694, 185_237_226],
        [199_679, 996_351, 9_936_895, 96_272_383, 909_115_391, 12_507_414_527, 100_059_316_223],
    );
}

#[test]
fn small_sets_where_rounding_moves_a_rank_give_the_reference_figures() {
    let top = 282_591_231;
    check_reference(
        |i| 7u64.pow(i as u32 + 1),
        [10, 7, 282_475_249, 329_554_456, 84_015_739],
        [16_815, 40_370_175, top, top, top, top, top],
    );
    check_reference(
        |i| 1000 * (i + 1),
        [16, 1000, 16_000, 136_000, 4611],
        [8003, 15_007, 16_007, 16_007, 16_007, 16_007, 16_007],
    );
    check_reference(
        |i| i + 1,
        [1000, 1, 1000, 500_500, 288],
        [500, 900, 990, 999, 1000, 1000, 1000],
    );
}

#[test]
fn one_sample_is_every_figure() {
    let edges =
        [0, 1, 1023, 1024, 2047, 2048, 1_080_123, (1 << 44) - 1, 1 << 44, 30 * DAY + 1, u64::MAX];
    for (digits, sample) in (1..=3).flat_map(|digits| edges.map(|sample| (digits, sample))) {
        let wall = wall(&snapshot_of(digits, &[sample]));
        assert_eq!([wall.min(), wall.max(), wall.mean(), Some(wall.sum())].map(ns), [sample; 4]);
        assert_eq!([0.0, 50.0, 99.9999, 100.0].map(|p| ns(wall.percentile(p))), [sample; 4]);
        assert_eq!((ns(wall.stdev()), wall.to_hdr().len()), (0, 1));
        assert_eq!([-1.0, 100.1, f64::NAN].map(|p| wall.percentile(p)), [None; 3]);
    }
}

#[test]
fn a_year_of_ten_thousand_concurrent_calls_has_an_exact_sum() {
    let year = 365 * DAY + 1;
    let snapshot = snapshot_of(3, &[year; 10_000]);
    assert!(wall(&snapshot).sum().as_nanos() > u128::from(u64::MAX));
    assert_eq!(wall(&snapshot).sum(), Duration::from_nanos(year) * 10_000);
    assert_eq!(Snapshot::from_json(serde_json::to_vec(&snapshot).unwrap()).unwrap(), snapshot);
}

#[test]
fn a_duration_beyond_584_years_is_clamped_and_counted() {
    let recorder = builder().build().unwrap();
    recorder.record("x", Duration::MAX);
    let snapshot = recorder.snapshot();
    assert_eq!((ns(wall(&snapshot).max()), snapshot.losses().get(Loss::Clamped)), (u64::MAX, 1));
}

#[test]
fn many_samples_at_the_top_of_a_wide_bucket_have_an_exact_sum() {
    let sample = (1 << 44) - 1;
    for digits in 1..=3 {
        let wall = wall(&snapshot_of(digits, &[sample; 70_000]));
        assert_eq!((wall.count(), wall.sum()), (70_000, Duration::from_nanos(sample) * 70_000));
    }
}

#[test]
fn count_and_sum_agree_in_snapshots_taken_while_threads_write() {
    const SAMPLE: Duration = Duration::from_nanos((1 << 44) - 1);
    let (recorder, done) = (builder().build().unwrap(), AtomicBool::new(false));
    recorder.record("x", SAMPLE);
    let seen: Vec<_> = std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    recorder.record("x", SAMPLE);
                }
            });
        }
        let racing = std::iter::repeat_with(|| wall(&recorder.snapshot()));
        let seen = racing.skip_while(|wall| wall.count() < 100).take(500).collect();
        done.store(true, Relaxed);
        seen
    });
    assert!(seen.is_sorted_by_key(Distribution::count));
    for wall in seen {
        assert_eq!(wall.sum().as_nanos(), SAMPLE.as_nanos() * u128::from(wall.count()));
    }
}

/// Samples of every magnitude from 0 ns to nine years, with some close enough to share buckets.
fn samples() -> impl Strategy<Value = Vec<u64>> {
    let spread = (any::<u64>(), 6..=64u32).prop_map(|(bits, n)| bits.checked_shr(n).unwrap_or(0));
    vec(prop_oneof![3 => spread, 1 => 1_000_000..1_003_000u64], 1..200)
}

fn hdr_of(digits: u8, samples: &[u64]) -> Histogram<u64> {
    let mut histogram = Histogram::new_with_bounds(1, 1 << 58, digits).unwrap();
    samples.iter().for_each(|&sample| histogram.record(sample).unwrap());
    histogram
}

fn buckets(histogram: &Histogram<u64>) -> Vec<(u64, u64)> {
    histogram.iter_recorded().map(|at| (at.value_iterated_to(), at.count_at_value())).collect()
}

fn sum(samples: &[u64]) -> u128 {
    samples.iter().copied().map(u128::from).sum()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn figures_agree_with_a_sorted_vector_and_hdrhistogram(
        mut samples in samples(),
        digits in 1..=3u8,
        millionths in vec(1..=1_000_000usize, 8),
    ) {
        let (wall, oracle) = (wall(&snapshot_of(digits, &samples)), hdr_of(digits, &samples));
        samples.sort_unstable();
        let (min, max) = (samples[0], samples[samples.len() - 1]);
        prop_assert_eq!((wall.count(), wall.sum().as_nanos()), (oracle.len(), sum(&samples)));
        prop_assert_eq!((ns(wall.min()), ns(wall.max())), (min, max));
        prop_assert_eq!(buckets(&wall.to_hdr()), buckets(&oracle));
        for part in millionths.into_iter().chain([500_000, 990_000, 999_000, 1_000_000]) {
            let exact = samples[(part * samples.len()).div_ceil(1_000_000) - 1];
            let ours = ns(wall.percentile(part as f64 / 10_000.0));
            prop_assert_eq!(ours, oracle.highest_equivalent(exact).min(max));
            prop_assert!(ours - exact <= exact / 10u64.pow(digits.into()));
        }
    }

    #[test]
    fn merging_is_recording_both_at_the_coarser_precision(
        (a, b) in (samples(), samples()),
        (a_digits, b_digits) in (1..=3u8, 1..=3u8),
    ) {
        let mut merged = snapshot_of(a_digits, &a);
        merged.merge(&snapshot_of(b_digits, &b));
        let both = snapshot_of(a_digits.min(b_digits), &[a, b].concat());
        prop_assert_eq!(wall(&merged), wall(&both));
    }

    #[test]
    fn subtracting_or_resetting_leaves_the_later_samples(
        (earlier, later) in (samples(), samples()),
        digits in 1..=3u8,
        by_reset: bool,
    ) {
        let recorder = builder().precision(digits).build().unwrap();
        let before = record(&recorder, earlier);
        if by_reset {
            recorder.reset();
        }
        let after = record(&recorder, later.iter().copied());
        let added = wall(&if by_reset { after } else {
            prop_assert!(before.subtract(&after).is_err());
            after.subtract(&before).unwrap()
        });
        let oracle = hdr_of(digits, &later);
        prop_assert_eq!((added.count(), added.sum().as_nanos()), (oracle.len(), sum(&later)));
        prop_assert_eq!(buckets(&added.to_hdr()), buckets(&oracle));
        prop_assert!(oracle.equivalent(ns(added.min()), *later.iter().min().unwrap()));
        prop_assert!(oracle.equivalent(ns(added.max()), *later.iter().max().unwrap()));
    }
}
