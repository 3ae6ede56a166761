use std::time::Duration;

use tracing::info_span;
use tracing_latency::Work;
use tracing_latency::work::{Crossing, Crossover};

use crate::rig::{Dice, Rig, SIZES, assert_near, cpu_ns, gpu_ns};

const TRUTH: f64 = 26_666.7;

fn verdict(rig: &Rig) -> Crossover {
    rig.snapshot().comparisons()[0].crossover.clone()
}

#[track_caller]
fn crossing(rig: &Rig) -> Crossing {
    match verdict(rig) {
        Crossover::GpuAbove(crossing) => crossing,
        other => panic!("{other:?}"),
    }
}

fn noisy(seed: u64, repeats: usize, cpu: fn(f64) -> f64, gpu: fn(f64) -> f64) -> Rig {
    let (rig, mut dice) = (Rig::new(), Dice(seed));
    rig.sweep("cpu", &SIZES, repeats, |n| dice.disturb(cpu(n)));
    rig.sweep("gpu", &SIZES, repeats, |n| dice.disturb(gpu(n)));
    rig
}

#[test]
fn spans_of_any_size_with_noise_and_wild_outliers_give_it_within_a_tenth() {
    for seed in 0..20 {
        let (rig, mut dice) = (Rig::new(), Dice(seed));
        let snapshot = rig.traced(|| {
            for (backend, ns) in [("cpu", cpu_ns as fn(f64) -> f64), ("gpu", gpu_ns)].repeat(500) {
                let n = 10f64.powf(2.0 + 5.0 * dice.uniform()).round();
                let span = info_span!("saxpy", work.elements = n, work.backend = backend);
                rig.spend(dice.disturb(ns(n)) as u64, span);
            }
        });
        assert_near(crossing(&rig).size, TRUTH, 0.1);
        let both = &snapshot.comparisons()[0];
        for (side, fixed, each) in [(&both.cpu, 20_000.0, 4.0), (&both.gpu, 120_000.0, 0.25)] {
            assert_near(side.line.unwrap().fixed_ns, fixed, 0.1);
            assert_near(side.line.unwrap().per_unit_ns, each, 0.1);
        }
    }
}

#[test]
fn its_interval_holds_the_truth_nineteen_times_in_twenty_and_narrows_with_more_calls() {
    let widths = [1, 4, 40].map(|repeats| {
        let found = (0..100).map(|seed| verdict(&noisy(seed, repeats, cpu_ns, gpu_ns)));
        let found: Vec<_> = found
            .filter_map(
                |verdict| if let Crossover::GpuAbove(at) = verdict { Some(at) } else { None },
            )
            .collect();
        let held = found.iter().filter(|at| (at.low..=at.high).contains(&TRUTH)).count();
        assert!(held >= 90, "{held} of 100 with {repeats} calls at each size");
        found.iter().map(|at| at.high - at.low).sum::<f64>() / found.len() as f64 / TRUTH
    });
    assert!(widths[0] > widths[1] && widths[1] > widths[2] && widths[2] < 0.15, "{widths:?}");
}

#[test]
fn without_noise_it_is_exact_even_if_each_side_saw_only_its_own_sizes() {
    let rig = Rig::new();
    rig.sweep("cpu", &[1_000, 1_500, 3_000, 9_000], 3, cpu_ns);
    rig.sweep("wgpu", &[100_000, 1_000_000], 3, gpu_ns);
    assert_near(crossing(&rig).size, TRUTH, 1e-4);
    assert!(!crossing(&rig).extrapolated);
}

#[test]
fn one_beyond_every_measured_size_is_marked() {
    let rig = Rig::new();
    rig.sweep("cpu", &[100, 1_000, 10_000], 30, cpu_ns);
    rig.sweep("gpu", &[100, 1_000, 10_000], 30, gpu_ns);
    assert_near(crossing(&rig).size, TRUTH, 1e-3);
    assert!(crossing(&rig).extrapolated);
}

#[test]
fn a_slow_first_call_that_is_alone_in_its_size_class_is_set_aside() {
    let rig = Rig::new();
    rig.sweep("gpu", &[100], 1, |_| 3e8);
    rig.sweep("cpu", &SIZES, 1, cpu_ns);
    rig.sweep("gpu", &SIZES, 1, gpu_ns);
    assert_near(crossing(&rig).size, TRUTH, 1e-3);
}

#[test]
fn a_side_that_always_wins_is_named_despite_noise() {
    for seed in 0..10 {
        assert_eq!(verdict(&noisy(seed, 30, cpu_ns, |n| 1e4 + n)), Crossover::GpuAlways);
        assert_eq!(verdict(&noisy(seed, 30, cpu_ns, |n| 1e5 + 5.0 * n)), Crossover::CpuAlways);
    }
}

#[test]
fn equal_sides_are_too_close_and_a_gpu_that_loses_at_large_sizes_is_told_apart() {
    let rig = Rig::new();
    ["cpu", "gpu"].into_iter().for_each(|backend| rig.sweep(backend, &SIZES, 5, cpu_ns));
    assert_eq!(verdict(&rig), Crossover::TooClose);

    let Crossover::GpuBelow(at) = verdict(&noisy(1, 30, gpu_ns, cpu_ns)) else { panic!() };
    assert_near(at.size, TRUTH, 0.1);
}

#[test]
fn one_size_one_side_or_four_calls_are_too_little() {
    for (sizes, repeats) in [(&[5_000][..], 100), (&[], 1), (&SIZES[..4], 1), (&[1_023, 1_024], 50)]
    {
        let rig = Rig::new();
        rig.sweep("cpu", &SIZES, 10, cpu_ns);
        rig.sweep("gpu", sizes, repeats, gpu_ns);
        assert_eq!(verdict(&rig), Crossover::TooLittleData, "{sizes:?}");
    }
}

#[test]
fn work_that_grows_faster_than_its_size_is_compared_point_by_point() {
    let at = crossing(&noisy(3, 30, |n| n.powf(1.5), |n| 5e6 + 0.01 * n.powf(1.5)));
    assert!(at.interpolated);
    assert_eq!([at.low, at.high], [16_000.0, 64_000.0]);
    assert_near(at.size, (5e6f64 / 0.99).powf(2.0 / 3.0), 0.1);
}

#[test]
fn calls_that_fail_fast_do_not_make_a_side_look_fast() {
    let rig = noisy(0, 10, cpu_ns, gpu_ns);
    for n in SIZES.repeat(30) {
        let work = Work::new().elements(n).backend("gpu");
        rig.recorder.sample("saxpy", Duration::from_micros(1)).work(work).failed().record();
    }
    assert_near(crossing(&rig).size, TRUTH, 0.1);
}

#[test]
fn the_two_sides_may_be_in_different_modules() {
    let rig = Rig::new();
    rig.sweep("gpu", &SIZES, 1, gpu_ns);
    rig.traced(|| {
        for n in SIZES {
            rig.spend(
                cpu_ns(n as f64) as u64,
                info_span!(target: "simd", "saxpy", work.elements = n),
            );
        }
    });
    assert_near(crossing(&rig).size, TRUTH, 1e-3);
}
