//! A recorder, a stream and its timer, with the host's clock in step with the stand-in's.

use std::sync::Arc;
use std::time::Duration;

use tracing::dispatcher::{self, DefaultGuard};
use tracing_latency::cudarc::driver::{CudaContext, CudaGraph, CudaStream, sys};
use tracing_latency::{Builder, Distribution, GpuTimer, Loss, ManualClock, Recorder, Snapshot};

use super::standin;
use crate::kernels::Kernels;

#[path = "../reports/written.rs"]
mod written;
pub use written::report;

pub const MS: Duration = Duration::from_millis(1);
pub const US: Duration = Duration::from_micros(1);
/// The length of a kernel that stalls its stream.
pub const ENDLESS: Duration = Duration::from_secs(100 * 86_400);
/// The documented cap on samples that are open or pending in one context.
pub const CAP: u64 = 4096;

pub struct Rig {
    pub recorder: Recorder,
    pub timer: GpuTimer,
    pub kernels: Kernels,
    clock: ManualClock,
    _subscriber: DefaultGuard,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Recorder::builder(), new_stream(0))
    }

    pub fn with(builder: Builder, stream: Arc<CudaStream>) -> Self {
        let clock = ManualClock::new();
        let recorder = builder.clock(clock.clone()).output("").build().unwrap();
        Self {
            timer: GpuTimer::with_recorder(&recorder, &stream),
            kernels: Kernels::load(stream).unwrap(),
            _subscriber: dispatcher::set_default(&recorder.dispatch()),
            clock,
            recorder,
        }
    }

    /// Lets time pass on the host and the GPU.
    pub fn sleep(&self, time: Duration) {
        self.clock.advance(time);
        standin::advance(time);
    }

    pub fn launch(&self, length: Duration) {
        self.kernels.spin(length).unwrap();
    }

    /// One kernel in a scope of its own.
    pub fn timed(&self, name: &str, length: Duration) {
        let _scope = self.timer.scope(name);
        self.launch(length);
    }

    /// A snapshot once the stream is idle.
    pub fn finish(&self) -> Snapshot {
        self.kernels.stream.synchronize().unwrap();
        self.recorder.snapshot()
    }
}

pub fn new_stream(device: usize) -> Arc<CudaStream> {
    CudaContext::new(device).unwrap().new_stream().unwrap()
}

/// Captures what `work` queues, in the mode that forbids the most to other threads.
pub fn capture(stream: &Arc<CudaStream>, work: impl FnOnce()) -> CudaGraph {
    stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL).unwrap();
    work();
    let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    stream.end_capture(flags).expect("the capture was broken").unwrap()
}

/// The stream times of a name on a device. Empty if it has none.
pub fn gpu_on(snapshot: &Snapshot, name: &str, device: u32) -> Distribution {
    let summary = snapshot.get(name).unwrap_or_else(|| panic!("{name} has no calls"));
    let samples = summary.gpu().find(|&(ordinal, _)| ordinal == device);
    samples.map(|(_, samples)| samples.clone()).unwrap_or_default()
}

/// The count and the sum of a name's stream times on device 0.
pub fn gpu(snapshot: &Snapshot, name: &str) -> (u64, Duration) {
    let samples = gpu_on(snapshot, name, 0);
    (samples.count(), samples.sum())
}

pub fn losses(snapshot: &Snapshot) -> Vec<(Loss, u64)> {
    snapshot.losses().iter().collect()
}

/// Text with its line breaks and padding taken out.
pub fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
