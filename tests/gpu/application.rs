//! A program with a cudarc of its own. `.ci/cuda` builds it in several versions and link modes,
//! with `panic = "abort"`, and runs it with each kind of driver.

use cudarc::driver::{CudaContext, result};
use tracing_latency::{GpuTimer, Recorder};

fn main() {
    tracing_latency::init();
    let timer = match std::env::args().nth(1).as_deref() {
        Some("cudarc") => GpuTimer::new(&CudaContext::new(0).unwrap().default_stream()),
        mode => {
            if mode == Some("loaded") {
                result::init().unwrap_err();
            }
            // SAFETY: no driver works in these runs, so there is no stream to keep valid.
            unsafe { GpuTimer::from_raw(Recorder::global(), std::ptr::null_mut()) }
        }
    };
    let _bound = timer.bind();
    for _ in 0..3 {
        let _step = tracing::info_span!("step", gpu = true).entered();
    }
}
