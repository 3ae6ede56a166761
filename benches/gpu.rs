//! What GPU spans cost, against the bare driver calls. Needs a GPU:
//! `cargo bench --features cuda --bench gpu`. Exits with 1 if a target is missed.

#[allow(dead_code, reason = "only the spin kernel is launched here")]
#[path = "../examples/gpu/kernels.rs"]
mod kernels;

use std::collections::VecDeque;
use std::error::Error;
use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use kernels::Kernels;
use tracing_latency::cudarc::driver::{CudaContext, DriverError, result, sys};
use tracing_latency::{GpuTimer, Recorder};
use tracing_subscriber::prelude::*;

const ROUNDS: usize = 21;
/// Few enough that the driver's own queue does not fill and hold the host up.
const SPANS_PER_ROUND: u32 = 200;
const KERNELS_PER_ROUND: u32 = 2000;
const KERNEL: Duration = Duration::from_micros(100);

type Step<'a> = Box<dyn FnMut() -> Result<(), DriverError> + 'a>;

/// The least that timing a span takes: two capture checks, two records, a query, an elapsed time.
struct BarePairs {
    stream: sys::CUstream,
    /// Oldest first. Each is read just before it is used again, when it is long done.
    ring: VecDeque<[sys::CUevent; 2]>,
}

impl BarePairs {
    fn new(kernels: &Kernels) -> Result<Self, DriverError> {
        let stream = kernels.stream.cu_stream();
        let event = || {
            let event = result::event::create(sys::CUevent_flags::CU_EVENT_DEFAULT)?;
            // SAFETY: both are alive. The events are never destroyed.
            unsafe { result::event::record(event, stream) }.map(|()| event)
        };
        let ring = (0..KERNELS_PER_ROUND).map(|_| Ok([event()?, event()?]));
        Ok(Self { stream, ring: ring.collect::<Result<_, DriverError>>()? })
    }

    fn time(&mut self, work: impl FnOnce() -> Result<(), DriverError>) -> Result<(), DriverError> {
        let [start, end] = self.ring[0];
        self.ring.rotate_left(1);
        // SAFETY: the events and the stream are alive, and their context is current.
        unsafe {
            sys::cuEventQuery(end).result()?;
            black_box(result::event::elapsed(start, end)?);
            black_box(result::stream::is_capturing(self.stream)?);
            result::event::record(start, self.stream)?;
            work()?;
            black_box(result::stream::is_capturing(self.stream)?);
            result::event::record(end, self.stream)
        }
    }
}

#[tracing::instrument(skip_all, fields(gpu = true))]
fn in_span(work: impl FnOnce() -> Result<(), DriverError>) -> Result<(), DriverError> {
    work()
}

/// Prints and returns the median microseconds per step of each case. The cases take turns, so that
/// a drift in the machine's speed reaches them all alike.
fn compare<const N: usize>(
    kernels: &Kernels,
    steps: u32,
    until_idle: bool,
    mut cases: [(&str, Step<'_>); N],
) -> Result<[f64; N], DriverError> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..ROUNDS {
        for ((_, step), times) in cases.iter_mut().zip(&mut times) {
            kernels.stream.synchronize()?;
            let start = Instant::now();
            (0..steps).try_for_each(|_| step())?;
            if until_idle {
                kernels.stream.synchronize()?;
            }
            times.push(start.elapsed());
        }
    }
    let medians = times.map(|mut times| {
        times.sort();
        times[ROUNDS / 2].as_secs_f64() * 1e6 / f64::from(steps)
    });
    for ((name, _), median) in cases.iter().zip(medians) {
        println!("  {name:<34}{median:>9.3} µs {:>7.3}×", median / medians[0]);
    }
    Ok(medians)
}

fn main() -> Result<ExitCode, Box<dyn Error>> {
    // SAFETY: loading the driver runs only its own initializers.
    if !unsafe { sys::is_culib_present() } {
        return Err("this benchmark needs a GPU, and there is no CUDA driver".into());
    }
    let context = CudaContext::new(0)?;
    let kernels = Kernels::load(context.new_stream()?)?;
    let recorder = Recorder::builder().build()?;
    tracing_subscriber::registry().with(recorder.layer()).init();
    let timer = GpuTimer::with_recorder(&recorder, &kernels.stream);
    let _bound = timer.bind();
    let mut bare = BarePairs::new(&kernels)?;
    let spin = || kernels.spin(KERNEL);
    let in_scope = |work: &dyn Fn() -> Result<(), DriverError>| {
        let _scope = timer.scope("scope");
        work()
    };

    let device = context.name()?;
    println!("{device}\nhost time per empty GPU span (target: 1.25×)");
    let cases: [(_, Step<'_>); 3] = [
        ("bare driver calls", Box::new(|| bare.time(|| Ok(())))),
        ("GpuTimer::scope", Box::new(|| in_scope(&|| Ok(())))),
        ("span with gpu = true", Box::new(|| in_span(|| Ok(())))),
    ];
    let [least, scope, span] = compare(&kernels, SPANS_PER_ROUND, false, cases)?;
    let host_met = scope.max(span) <= 1.25 * least;

    println!("time per kernel in a loop of {KERNEL:?} kernels (target: 1.01×)");
    let synchronizing = || spin().and_then(|()| kernels.stream.synchronize());
    let cases: [(_, Step<'_>); 5] = [
        ("bare event pairs", Box::new(|| bare.time(spin))),
        ("GpuTimer::scope", Box::new(|| in_scope(&spin))),
        ("span with gpu = true", Box::new(|| in_span(spin))),
        ("no events (no target)", Box::new(spin)),
        ("synchronize after each (no target)", Box::new(synchronizing)),
    ];
    let [least, scope, span, ..] = compare(&kernels, KERNELS_PER_ROUND, true, cases)?;
    let loop_met = scope.max(span) <= 1.01 * least;

    // A span that dropped its sample would look cheap.
    let snapshot = recorder.snapshot();
    let series = snapshot.series();
    let samples: u64 = series.iter().flat_map(|each| each.gpu()).map(|(_, gpu)| gpu.count()).sum();
    assert_eq!(samples, 2 * ROUNDS as u64 * u64::from(SPANS_PER_ROUND + KERNELS_PER_ROUND));

    if device.starts_with("Stand-in") {
        println!("The stand-in driver ran this: its figures say nothing about a GPU.");
        return Ok(ExitCode::SUCCESS);
    }
    println!("host cost target met: {host_met}\nkernel loop target met: {loop_met}");
    Ok(if host_met && loop_met { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
