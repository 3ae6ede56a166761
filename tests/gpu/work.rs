//! Transfers and declared work are recorded once, over their stream time.

use std::time::Duration;

use serde_json::Value;
use tracing::field::Empty;
use tracing::info_span;
use tracing_latency::cudarc::driver::DriverError;
use tracing_latency::cudarc::driver::sys::CUresult;
use tracing_latency::{Direction, Format, GpuTimer, Loss, Recorder, Snapshot, Work};

use super::child::on_stand_in;
use super::rig::{MS, Rig, capture, gpu, losses, report, words};
use super::standin;

/// A line for each kind of work that the stored snapshot has for a name: what sets it apart, then
/// its calls, bytes and time.
fn work(snapshot: &Snapshot, name: &str) -> Vec<String> {
    let stored = serde_json::to_value(snapshot).unwrap();
    let name = stored["names"].as_array().unwrap().iter().find(|each| each["name"] == name);
    let cells = name.unwrap()["work"]["cells"].as_array().into_iter().flatten();
    let line = |cell: &Value| {
        let (kind, paces) = (&cell["kind"], cell["paces"].as_object().unwrap());
        let total = |path| paces.values().filter_map(|pace| pace.pointer(path)?.as_u64()).sum();
        let [calls, bytes, ns]: [u64; 3] = ["/calls", "/amounts/1", "/ns"].map(total);
        let marks = ["device", "transfer", "pinned", "copies_inside", "failed"].into_iter();
        let marks =
            marks.filter(|&key| !kind[key].is_null() && (key == "pinned" || kind[key] != false));
        let marks: String = marks.map(|key| format!(" {key}={}", kind[key])).collect();
        let time = Duration::from_nanos(ns);
        format!("{}{marks}: {calls} calls, {bytes} B, {time:?}", kind["backend"]).replace('"', "")
    };
    cells.map(line).collect()
}

#[test]
fn copies_are_kept_by_direction_with_pinned_apart_from_pageable() {
    const BYTES: usize = 1_000_000;
    on_stand_in(|| {
        let rig = Rig::new();
        let (timer, stream) = (&rig.timer, &rig.kernels.stream);
        let mut pageable: Vec<_> = (0..BYTES as u32 / 4).collect();
        // SAFETY: it is written before it is read.
        let mut pinned = unsafe { stream.context().alloc_pinned(pageable.len()) }.unwrap();
        let [mut first, mut second] = [(); 2].map(|()| stream.alloc_zeros(pageable.len()).unwrap());
        standin::take_calls();
        timer.memcpy_htod(&pageable, &mut first).unwrap();
        timer.memcpy_dtod(&first, &mut second).unwrap();
        timer.memcpy_dtoh(&second, &mut pinned).unwrap();
        timer.memcpy_htod(&pinned, &mut first).unwrap();
        assert!(standin::take_calls().keys().all(|name| !name.contains("Synchronize")));
        // Its type does not say that this slice is pinned.
        timer.memcpy_htod(pinned.as_slice().unwrap(), &mut first).unwrap();
        pageable.fill(0);
        timer.memcpy_dtoh(&first, &mut pageable).unwrap();
        assert!(pageable.iter().copied().eq(0..BYTES as u32 / 4));

        let snapshot = rig.finish();
        let found = ["copy h2d", "copy d2h", "copy d2d"].map(|name| work(&snapshot, name));
        let expected = [
            "gpu device=0 transfer=h2d pinned=false: 1 calls, 1000000 B, 100µs",
            "gpu device=0 transfer=h2d pinned=true: 2 calls, 2000000 B, 40µs",
            "gpu device=0 transfer=d2h pinned=false: 1 calls, 1000000 B, 100µs",
            "gpu device=0 transfer=d2h pinned=true: 1 calls, 1000000 B, 20µs",
            "gpu device=0 transfer=d2d: 1 calls, 1000000 B, 1µs",
        ];
        assert_eq!(found.concat(), expected);
        let table = "H2D 3 3,000,000 1.00 MB 140µs 21.4 GB/s \
                     ├ pinned 2 2,000,000 1.00 MB 40µs 50.0 GB/s \
                     └ pageable 1 1,000,000 1.00 MB 100µs 10.0 GB/s";
        let printed = report(&snapshot, Format::Text);
        assert!(words(&printed).contains(table), "{printed}");
    });
}

#[test]
fn a_guard_times_any_copy_and_marks_the_span_around_it() {
    on_stand_in(|| {
        let rig = Rig::new();
        let _bound = rig.timer.bind();
        info_span!("upload and run", gpu = true, work.bytes = 64).in_scope(|| {
            let transfer = rig.timer.transfer(Direction::HostToDevice, 4096, true);
            rig.launch(MS);
            drop(transfer);
            rig.launch(MS);
        });
        let snapshot = rig.finish();
        let found = ["copy h2d", "upload and run"].map(|name| work(&snapshot, name)).concat();
        let expected = [
            "gpu device=0 transfer=h2d pinned=true: 1 calls, 4096 B, 1ms",
            "gpu device=0 copies_inside=true: 1 calls, 64 B, 2ms",
        ];
        assert_eq!(found, expected);
    });
}

#[test]
fn a_copy_that_fails_gives_its_error_and_counts_as_failed_with_no_bytes() {
    on_stand_in(|| {
        let rig = Rig::new();
        let mut target = rig.kernels.stream.alloc_zeros::<u8>(8).unwrap();
        let code = CUresult::CUDA_ERROR_INVALID_VALUE;
        standin::fail(c"cuMemcpyHtoDAsync_v2", 1, code);
        assert_eq!(rig.timer.memcpy_htod(&[1; 8], &mut target), Err(DriverError(code)));
        let expected = "gpu device=0 transfer=h2d failed=true: 1 calls, 0 B, 0ns";
        assert_eq!(work(&rig.finish(), "copy h2d"), [expected]);
    });
}

#[test]
fn a_timer_that_is_off_still_copies_and_a_raw_one_says_that_it_cannot() {
    on_stand_in(|| {
        let rig = Rig::new();
        let stream = &rig.kernels.stream;
        let mut target = stream.alloc_zeros::<u8>(8).unwrap();
        standin::take_calls();
        stream.memcpy_htod(&[1; 8], &mut target).unwrap();
        let untimed = standin::take_calls();
        let off =
            GpuTimer::with_recorder(&Recorder::builder().enabled(false).build().unwrap(), stream);
        off.memcpy_htod(&[2; 8], &mut target).unwrap();
        assert_eq!(standin::take_calls(), untimed);

        // SAFETY: the rig outlives the timer.
        let raw = unsafe { GpuTimer::from_raw(&rig.recorder, stream.cu_stream().cast()) };
        let refusal = raw.memcpy_htod(&[3; 8], &mut target);
        assert_eq!(refusal, Err(DriverError(CUresult::CUDA_ERROR_NOT_SUPPORTED)));
        assert_eq!(stream.clone_dtoh(&target).unwrap(), [2; 8]);
    });
}

#[test]
fn work_waits_for_the_close_and_for_every_entrys_stream_time_in_either_order() {
    on_stand_in(|| {
        let rig = Rig::new();
        let _bound = rig.timer.bind();
        let span = info_span!("twice", gpu = true, work.bytes = Empty);
        (0..2).for_each(|_| span.in_scope(|| rig.launch(MS)));
        assert_eq!(work(&rig.finish(), "twice"), [""; 0]);
        span.record("work.bytes", 100);
        drop(span);
        assert_eq!(work(&rig.finish(), "twice"), ["gpu device=0: 1 calls, 100 B, 2ms"]);

        let scope = rig.timer.scope("scope");
        rig.launch(MS);
        scope.work(Work::new().bytes(7));
        drop(scope);
        assert_eq!(work(&rig.recorder.snapshot(), "scope"), [""; 0]);
        rig.sleep(MS);
        rig.recorder.shutdown().unwrap();
        assert_eq!(work(&rig.finish(), "scope"), ["gpu device=0: 1 calls, 7 B, 1ms"]);
    });
}

#[test]
fn work_is_never_taken_over_the_time_to_launch_it_but_runs_on_the_host_without_a_timer() {
    on_stand_in(|| {
        let rig = Rig::new();
        let step = || info_span!("step", gpu = true, work.bytes = 5).in_scope(|| rig.sleep(MS));
        let bound = rig.timer.bind();
        capture(&rig.kernels.stream, || {
            step();
            rig.timer.scope("scope").work(Work::new().bytes(5));
        });
        drop(bound);
        step();
        let snapshot = rig.finish();
        assert_eq!(work(&snapshot, "step"), ["cpu: 1 calls, 5 B, 1ms"]);
        assert_eq!((work(&snapshot, "scope"), gpu(&snapshot, "step").0), (vec![], 0));
        assert_eq!(losses(&snapshot), [(Loss::GpuSkipped, 2), (Loss::GpuUnbound, 1)]);
    });
}

#[test]
fn work_that_names_the_cpu_is_taken_over_wall_time_whatever_the_stream_did() {
    on_stand_in(|| {
        let rig = Rig::new();
        let _bound = rig.timer.bind();
        let step = || {
            let span = info_span!("step", gpu = true, work.bytes = 5, work.backend = "simd");
            span.in_scope(|| rig.sleep(MS));
        };
        capture(&rig.kernels.stream, step);
        rig.launch(10 * MS);
        step();
        let snapshot = rig.finish();
        assert_eq!(gpu(&snapshot, "step"), (1, Duration::ZERO));
        assert_eq!(work(&snapshot, "step"), ["simd: 2 calls, 10 B, 2ms"]);
    });
}

#[test]
fn a_kernel_is_judged_against_the_peak_of_its_device() {
    on_stand_in(|| {
        let rig = Rig::new();
        for _ in 0..100 {
            let scope = rig.timer.scope("scale");
            // A tenth of what the stand-in's memory could move in this time.
            scope.work(Work::new().bytes(335_232_000));
            rig.launch(MS);
        }
        let page = report(&rig.finish(), Format::Markdown);
        let (_, bottlenecks) = page.split_once("## Bottlenecks").unwrap();
        assert!(bottlenecks.contains("| memory | 10.0% | 0.0% | Critical |"), "{page}");
    });
}
