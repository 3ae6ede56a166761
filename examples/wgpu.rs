//! Runs a compute shader at several sizes, beside the same function on the CPU.
//!
//! `TRACING_LATENCY=1 cargo run --release --features wgpu-backends --example wgpu`

#[path = "wgpu/device.rs"]
mod device;

use std::error::Error;

use tracing::{info_span, instrument};
use tracing_latency::wgpu31::{Timer, wgpu};

use self::device::{Gpu, ROUNDS};

#[instrument(name = "scramble", skip_all, fields(work.elements = input.len(), work.backend = "cpu"))]
fn on_the_cpu(input: &[u32]) -> Vec<u32> {
    let round = |mut x: u32, _| {
        x ^= x << 13;
        x ^= x >> 17;
        x ^ x << 5
    };
    input.iter().map(|&x| (0..ROUNDS).fold(x, round)).collect()
}

#[instrument(name = "request", skip_all)]
fn on_the_gpu(gpu: &Gpu, timer: &Timer, input: &[u32]) -> Result<Vec<u32>, Box<dyn Error>> {
    let count = input.len() as u32;
    let (numbers, group) = gpu.numbers(count);
    let result =
        gpu.buffer(numbers.size(), wgpu::BufferUsages::COPY_DST | wgpu::BufferUsages::MAP_READ);
    gpu.queue.write_buffer(
        &numbers,
        0,
        &Vec::from_iter(input.iter().flat_map(|x| x.to_le_bytes())),
    );

    // This span declares work, so the pass's time is its own. It lasts until the result is there,
    // so the crossover counts that wait.
    let _scramble = info_span!("scramble", work.elements = count).entered();
    let mut encoder = timer.wrap(gpu.device.create_command_encoder(&Default::default()));
    gpu.scramble(encoder.begin_compute_pass(&Default::default()), &group, count);
    encoder.copy_buffer_to_buffer(&numbers, 0, &result, 0, None);
    encoder.map_buffer_on_submit(&result, wgpu::MapMode::Read, .., drop);
    gpu.queue.submit([encoder.finish()]);
    gpu.wait();
    Ok(result.get_mapped_range(..)?.as_chunks().0.iter().map(|&x| u32::from_le_bytes(x)).collect())
}

fn main() -> Result<(), Box<dyn Error>> {
    tracing_latency::init();
    let gpu = Gpu::open(wgpu::Features::TIMESTAMP_QUERY)?;
    let timer = Timer::new(&gpu.device, &gpu.queue);
    // The first use of a shader compiles it.
    on_the_gpu(&gpu, &timer, &[1; 64])?;
    tracing_latency::Recorder::global().reset();

    for count in [64, 256, 1024, 4096, 16_384, 65_536] {
        let input = Vec::from_iter(1..=count);
        for _ in 0..20 {
            assert_eq!(on_the_gpu(&gpu, &timer, &input)?, on_the_cpu(&input));
        }
    }
    // On Apple's devices, it takes one more encoder to read the last time back.
    gpu.queue.submit([timer.wrap(gpu.device.create_command_encoder(&Default::default())).finish()]);
    gpu.wait();
    Ok(())
}
