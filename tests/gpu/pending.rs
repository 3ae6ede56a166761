//! Nothing waits for the GPU, and what waits for it is bounded and counted.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use tracing_latency::{Format, GpuTimer, Loss, Recorder};

use super::child::on_stand_in;
use super::rig::{CAP, ENDLESS, MS, Rig, US, gpu, losses, new_stream, report};
use super::standin;
use crate::kernels::Kernels;

#[test]
fn a_snapshot_or_flush_during_a_kernel_shows_it_pending_and_a_later_one_has_it() {
    on_stand_in(|| {
        let rig = Rig::new();
        rig.timed("long", 500 * MS);
        rig.sleep(499 * MS);
        rig.recorder.flush().unwrap();
        let during = rig.recorder.snapshot();
        assert_eq!((during.gpu_pending(), gpu(&during, "long").0), (1, 0));
        assert!(report(&during, Format::Text).contains("nothing lost; 1 GPU sample pending"));
        assert_eq!(standin::advance(Duration::ZERO), 499 * MS, "something waited");

        rig.sleep(MS);
        standin::take_calls();
        rig.recorder.flush().unwrap();
        assert_eq!(standin::take_calls()["cuEventElapsedTime"], 1);
        let added = rig.recorder.snapshot().subtract(&during).unwrap();
        assert_eq!((added.gpu_pending(), gpu(&added, "long")), (0, (1, 500 * MS)));
    });
}

#[test]
fn a_hundred_times_the_cap_loses_nothing_while_the_gpu_keeps_up() {
    on_stand_in(|| {
        let rig = Rig::new();
        for _ in 0..100 * CAP {
            rig.timed("step", US);
            rig.sleep(US);
        }
        let snapshot = rig.finish();
        assert_eq!((gpu(&snapshot, "step").0, losses(&snapshot)), (100 * CAP, vec![]));
        assert_eq!(standin::handles().timed_events, 10);
    });
}

#[test]
fn a_stalled_gpu_fills_the_queue_to_its_cap_and_timing_resumes_after_it() {
    on_stand_in(|| {
        let rig = Rig::new();
        rig.launch(ENDLESS);
        (0..3 * CAP).for_each(|_| rig.timed("stalled", US));
        let stalled = rig.recorder.snapshot();
        assert_eq!(stalled.gpu_pending(), CAP);
        assert_eq!(losses(&stalled), [(Loss::GpuDropped, 2 * CAP)]);
        assert_eq!(stalled.get("stalled").unwrap().completed(), 3 * CAP);
        assert_eq!(standin::handles().timed_events as u64, 2 * CAP);

        rig.sleep(2 * ENDLESS);
        (0..100).for_each(|_| rig.timed("after", US));
        let after = rig.finish();
        assert_eq!((gpu(&after, "stalled").0, gpu(&after, "after").0), (CAP, 100));
    });
}

#[test]
fn a_stream_that_went_quiet_does_not_starve_another() {
    on_stand_in(|| {
        let rig = Rig::new();
        (0..CAP).for_each(|_| rig.timed("first", US));
        rig.sleep(10 * MS);
        let stream = rig.kernels.stream.context().new_stream().unwrap();
        let timer = GpuTimer::with_recorder(&rig.recorder, &stream);
        (0..100).for_each(|_| drop(timer.scope("second")));
        let snapshot = rig.finish();
        assert_eq!((gpu(&snapshot, "second").0, losses(&snapshot)), (100, vec![]));
    });
}

#[test]
fn a_shutdown_waits_for_a_kernel_that_ends() {
    on_stand_in(|| {
        let rig = Rig::with(Recorder::builder().deadline(Duration::from_secs(600)), new_stream(0));
        rig.timed("last", MS);
        standin::take_calls();
        thread::spawn(|| {
            while !standin::take_calls().contains_key("cuEventQuery") {
                thread::yield_now();
            }
            standin::advance(MS);
        });
        rig.recorder.shutdown().unwrap();
        assert_eq!(gpu(&rig.recorder.snapshot(), "last"), (1, MS));
    });
}

#[test]
fn neither_a_shutdown_nor_a_drop_outwaits_an_endless_kernel() {
    on_stand_in(|| {
        let rig = Rig::with(Recorder::builder().deadline(20 * MS), new_stream(0));
        rig.timed("endless", ENDLESS);
        rig.recorder.shutdown().unwrap_or_default();
        assert_eq!(rig.recorder.snapshot().gpu_pending(), 1);
        drop(rig);
        assert_eq!(standin::advance(Duration::ZERO), Duration::ZERO, "something waited");
    });
}

#[test]
fn threads_that_share_a_stream_with_a_reader_account_for_every_sample() {
    const EACH: u64 = 5000;
    on_stand_in(|| {
        let rig = Rig::new();
        let (timer, recorder, stream) = (&rig.timer, &rig.recorder, &rig.kernels.stream);
        let done = AtomicBool::new(false);
        thread::scope(|threads| {
            let launch = || {
                let kernels = Kernels::load(stream.clone()).unwrap();
                for _ in 0..EACH {
                    let _scope = timer.scope("shared");
                    kernels.spin(US).unwrap();
                    standin::advance(US);
                }
            };
            let writers = [threads.spawn(launch), threads.spawn(launch), threads.spawn(launch)];
            threads.spawn(|| {
                while !done.load(Relaxed) {
                    assert!(recorder.snapshot().gpu_pending() <= CAP);
                }
            });
            let results = writers.map(|writer| writer.join());
            done.store(true, Relaxed);
            assert!(results.iter().all(Result::is_ok));
        });
        let snapshot = rig.finish();
        assert_eq!((gpu(&snapshot, "shared").0, losses(&snapshot)), (3 * EACH, vec![]));
    });
}
