//! Graph capture survives whatever we do, on any thread.

use std::thread;

use tracing_latency::cudarc::driver::sys::{self, CUstreamCaptureMode as Mode};
use tracing_latency::cudarc::driver::{CudaContext, result};
use tracing_latency::{GpuTimer, Loss, Recorder};

use super::child::on_stand_in;
use super::rig::{MS, Rig, capture, gpu, losses};

fn exchange_mode(mut mode: Mode) -> Mode {
    // SAFETY: the pointer is to a live value.
    unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result().unwrap();
    mode
}

/// Without this, the other tests here could pass on a stand-in that forbids nothing.
#[test]
fn a_plain_query_on_another_thread_does_break_a_capture() {
    on_stand_in(|| {
        let stream = &Rig::new().kernels.stream.clone();
        let event = stream.record_event(None).unwrap();
        stream.begin_capture(Mode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
        thread::spawn(move || event.is_complete()).join().unwrap();
        // SAFETY: the stream is alive.
        assert!(unsafe { result::stream::end_capture(stream.cu_stream()) }.is_err());
    });
}

#[test]
fn reading_samples_leaves_the_threads_capture_mode_as_it_was() {
    on_stand_in(|| {
        let rig = Rig::new();
        for mode in [Mode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, Mode::CU_STREAM_CAPTURE_MODE_GLOBAL]
        {
            exchange_mode(mode);
            (0..10).for_each(|_| rig.timed("step", MS));
            rig.finish();
            assert_eq!(exchange_mode(mode), mode);
        }
    });
}

#[test]
fn the_capturing_thread_may_make_timers_time_other_streams_and_take_snapshots() {
    on_stand_in(|| {
        let rig = Rig::new();
        let captured = rig.kernels.stream.context().new_stream().unwrap();
        capture(&captured, || {
            drop(GpuTimer::with_recorder(&Recorder::builder().build().unwrap(), &captured));
            for _ in 0..20 {
                rig.timed("beside", MS);
                rig.sleep(MS);
            }
            assert_eq!(gpu(&rig.recorder.snapshot(), "beside"), (20, 20 * MS));
        });
    });
}

#[test]
fn a_span_that_straddles_either_end_of_a_capture_is_skipped() {
    on_stand_in(|| {
        let rig = Rig::new();
        let (before, mut after) = (rig.timer.scope("into"), None);
        let graph = capture(&rig.kernels.stream, || {
            rig.launch(MS);
            drop(before);
            after = Some(rig.timer.scope("out of"));
        });
        drop(after);
        let replay = rig.timer.scope("replay");
        graph.launch().unwrap();
        drop(replay);
        let snapshot = rig.finish();
        assert_eq!((gpu(&snapshot, "into").0, gpu(&snapshot, "out of").0), (0, 0));
        assert_eq!(gpu(&snapshot, "replay"), (1, MS));
        assert_eq!(losses(&snapshot), [(Loss::GpuSkipped, 2)]);
    });
}

#[test]
fn the_legacy_stream_is_skipped_while_a_stream_that_it_waits_for_captures() {
    on_stand_in(|| {
        let context = CudaContext::new(0).unwrap();
        let rig = Rig::with(Recorder::builder(), context.default_stream());
        capture(&context.per_thread_stream(), || drop(rig.timer.scope("legacy")));
        rig.timed("legacy", MS);
        let snapshot = rig.finish();
        assert_eq!(gpu(&snapshot, "legacy"), (1, MS));
        assert_eq!(losses(&snapshot), [(Loss::GpuSkipped, 1)]);
    });
}
