use std::time::{Duration, Instant};

use tracing_latency::{Recorder, Work};

use crate::rig::{Dice, Rig, SIZES, assert_near, cpu_ns, gpu_ns};

fn teach(rig: &Rig, cpu: fn(f64) -> f64, gpu: fn(f64) -> f64) {
    rig.sweep("cpu", &SIZES, 2, cpu);
    rig.sweep("gpu", &SIZES, 2, gpu);
}

#[test]
fn it_starts_from_the_given_threshold_on_or_off() {
    for enabled in [true, false] {
        let rig = Rig::with(Recorder::builder().enabled(enabled));
        let threshold = rig.recorder.gpu_threshold("saxpy", 500);
        rig.sweep("cpu", &SIZES, 5, cpu_ns);
        rig.snapshot();
        assert_eq!([499, 500].map(|n| threshold.use_gpu(n)), [false, true]);
        threshold.set(u64::MAX);
        assert_eq!((threshold.get(), threshold.use_gpu(u64::MAX)), (None, false));
    }
}

#[test]
fn it_keeps_what_it_learned_over_a_reset_and_then_learns_afresh() {
    let rig = Rig::new();
    let threshold = rig.recorder.gpu_threshold("saxpy", 500);
    teach(&rig, cpu_ns, gpu_ns);
    rig.recorder.reset();
    assert_eq!(rig.snapshot().comparisons(), []);
    assert_eq!(threshold.get(), Some(26_667));

    rig.sweep("gpu", &SIZES, 2, |n| 57_500.0 + 0.25 * n);
    rig.snapshot();
    assert_eq!(threshold.get(), Some(26_667));
    rig.sweep("cpu", &SIZES, 2, cpu_ns);
    rig.recorder.flush().unwrap();
    assert_eq!(threshold.get(), Some(10_000));
}

#[test]
fn a_threshold_that_was_set_stands_until_there_are_more_calls() {
    let rig = Rig::new();
    let threshold = rig.recorder.gpu_threshold("saxpy", 500);
    teach(&rig, cpu_ns, gpu_ns);
    rig.snapshot();
    threshold.set(7);
    rig.snapshot();
    assert_eq!(threshold.get(), Some(7));
    teach(&rig, cpu_ns, gpu_ns);
    rig.snapshot();
    assert_eq!(threshold.get(), Some(26_667));
}

#[test]
fn it_follows_every_verdict() {
    let answers = |cpu, gpu| {
        let rig = Rig::new();
        let threshold = rig.recorder.gpu_threshold("saxpy", 500);
        teach(&rig, cpu, gpu);
        rig.snapshot();
        [0, 20_000, 30_000, u64::MAX].map(|n| threshold.use_gpu(n))
    };
    assert_eq!(answers(cpu_ns, gpu_ns), [false, false, true, true]);
    assert_eq!(answers(gpu_ns, cpu_ns), [true, true, false, false]);
    assert_eq!(answers(cpu_ns, |n| cpu_ns(n) / 2.0), [true; 4]);
    assert_eq!(answers(cpu_ns, |n| cpu_ns(n) * 2.0), [false; 4]);
}

#[test]
fn it_is_refreshed_with_no_interval_snapshot_or_flush() {
    let rig = Rig::new();
    let threshold = rig.recorder.gpu_threshold("saxpy", 500);
    teach(&rig, cpu_ns, gpu_ns);
    let start = Instant::now();
    while threshold.get() != Some(26_667) {
        assert!(start.elapsed() < Duration::from_secs(60), "still {:?}", threshold.get());
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn a_dispatcher_that_obeys_it_converges_from_either_side() {
    for start in [1_000, 1_000_000] {
        let (rig, mut dice) = (Rig::new(), Dice(start));
        let threshold = rig.recorder.gpu_threshold("saxpy", start);
        for call in 1..=3_000 {
            let n = 10f64.powf(2.0 + 5.0 * dice.uniform());
            let on_gpu = threshold.use_gpu(n as u64);
            let (backend, ns) = if on_gpu { ("gpu", gpu_ns(n)) } else { ("cpu", cpu_ns(n)) };
            rig.call(
                "saxpy",
                dice.disturb(ns) as u64,
                Work::new().elements(n as u64).backend(backend),
            );
            if call % 100 == 0 {
                rig.snapshot();
            }
        }
        assert_near(threshold.get().unwrap() as f64, 26_667.0, 0.1);
    }
}
