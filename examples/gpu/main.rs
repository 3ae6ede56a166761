//! Times kernels and copies on a GPU, under the request that launched them.
//!
//! `TRACING_LATENCY=1 cargo run --release --features cuda --example gpu`

mod kernels;

use std::error::Error;
use std::time::Duration;

use kernels::Kernels;
use tracing::instrument;
use tracing_latency::GpuTimer;
use tracing_latency::cudarc::driver::{CudaContext, CudaSlice, DriverError, sys};

const ELEMENTS: usize = 1 << 20;

/// While a timer is bound, this field is all that a span needs.
#[instrument(skip_all, fields(gpu = true))]
fn saxpy(gpu: &Kernels, x: &CudaSlice<f32>, y: &mut CudaSlice<f32>) -> Result<(), DriverError> {
    gpu.saxpy(2.0, x, y)
}

#[instrument(skip_all, err)]
fn request(gpu: &Kernels, timer: &GpuTimer, input: &[f32]) -> Result<Vec<f32>, DriverError> {
    let x = gpu.stream.clone_htod(input)?;
    let mut y = gpu.stream.clone_dtod(&x)?;
    saxpy(gpu, &x, &mut y)?;
    {
        // A scope needs neither `tracing` nor a binding.
        let _scope = timer.scope("spin");
        gpu.spin(Duration::from_micros(500))?;
    }
    gpu.stream.clone_dtoh(&y)
}

fn main() -> Result<(), Box<dyn Error>> {
    tracing_latency::init();
    // SAFETY: loading the driver runs only its own initializers.
    if !unsafe { sys::is_culib_present() } {
        // cudarc would panic at its first call.
        return Err("this example needs a GPU, and there is no CUDA driver".into());
    }
    let gpu = Kernels::load(CudaContext::new(0)?.default_stream())?;
    let timer = GpuTimer::new(&gpu.stream);
    let _bound = timer.bind();

    let input = vec![1.0; ELEMENTS];
    for _ in 0..100 {
        let output = request(&gpu, &timer, &input)?;
        assert_eq!((output[0], output[ELEMENTS - 1]), (3.0, 3.0));
    }
    Ok(())
}
