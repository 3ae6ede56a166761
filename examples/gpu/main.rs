//! Times kernels and copies on a GPU, under the request that launched them.
//!
//! `TRACING_LATENCY=1 cargo run --release --features cuda --example gpu`

mod kernels;

use std::error::Error;
use std::time::Duration;

use kernels::Kernels;
use tracing::instrument;
use tracing_latency::GpuTimer;
use tracing_latency::cudarc::driver::{CudaContext, CudaSlice, DriverError, HostSlice, sys};

const ELEMENTS: usize = 1 << 20;

/// While a timer is bound, `gpu = true` is all that a span needs. The work fields add throughput.
#[instrument(skip_all, fields(gpu = true, work.flops = 2 * x.len(), work.bytes = 3 * x.num_bytes()))]
fn saxpy(gpu: &Kernels, x: &CudaSlice<f32>, y: &mut CudaSlice<f32>) -> Result<(), DriverError> {
    gpu.saxpy(2.0, x, y)
}

/// Computes `3 * input`.
#[instrument(skip_all)]
fn request(
    gpu: &Kernels,
    timer: &GpuTimer,
    input: &impl HostSlice<f32>,
) -> Result<Vec<f32>, DriverError> {
    let mut x = gpu.stream.alloc_zeros(input.len())?;
    let mut y = gpu.stream.alloc_zeros(input.len())?;
    let mut output = vec![0.0; input.len()];
    timer.memcpy_htod(input, &mut x)?;
    timer.memcpy_dtod(&x, &mut y)?;
    saxpy(gpu, &x, &mut y)?;
    {
        // A scope needs neither `tracing` nor a binding.
        let _scope = timer.scope("spin");
        gpu.spin(Duration::from_micros(500))?;
    }
    timer.memcpy_dtoh(&y, &mut output)?;
    Ok(output)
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

    let pageable = vec![1.0; ELEMENTS];
    // SAFETY: it is filled before it is read.
    let mut pinned = unsafe { gpu.stream.context().alloc_pinned(ELEMENTS) }?;
    pinned.as_mut_slice()?.fill(2.0);
    for _ in 0..100 {
        assert_eq!(request(&gpu, &timer, &pageable)?.last(), Some(&3.0));
        assert_eq!(request(&gpu, &timer, &pinned)?.last(), Some(&6.0));
    }
    Ok(())
}
