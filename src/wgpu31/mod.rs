//! Times the passes of wgpu 31 on their device. Another version of wgpu gets a module of its own.
//!
//! ```no_run
//! use tracing_latency::wgpu31::{Timer, wgpu};
//!
//! # fn frame(device: &wgpu::Device, queue: &wgpu::Queue) {
//! // Ask for `wgpu::Features::TIMESTAMP_QUERY` when you make the device.
//! let timer = Timer::new(device, queue);
//!
//! let mut encoder = timer.wrap(device.create_command_encoder(&Default::default()));
//! let blur = wgpu::ComputePassDescriptor { label: Some("blur"), ..Default::default() };
//! encoder.begin_compute_pass(&blur).dispatch_workgroups(64, 1, 1);
//! queue.submit([encoder.finish()]);
//! # }
//! ```

mod batch;
mod pool;
#[cfg(all(test, feature = "wgpu-backends"))]
mod tests;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// The version of wgpu that this module takes.
pub use wgpu;

use self::batch::{Batch, Pool};
use self::pool::{ELSEWHERE, METAL, Rules};
use crate::track::Naming;
use crate::{DeviceTime, Recorder};

/// Times passes with timestamp queries. Make one for each device, and keep it. Clones share it.
///
/// It never waits for the device, and never polls it. A time arrives during the program's first
/// `Device::poll` or `Queue::submit` after the pass has run. On Apple's devices, the next [`Encoder`]
/// that is finished after that reads it back, so it arrives once that one has run too.
#[derive(Debug, Clone)]
pub struct Timer {
    recorder: Recorder,
    number: u32,
    pool: Arc<Pool>,
}

/// A command encoder whose passes are timed. For all else, it dereferences to wgpu's.
///
/// A pass gets a row with the name of its label, under the current span. That span gets the sum of its
/// passes that have no label, or of all if it declares work.
#[derive(Debug)]
pub struct Encoder {
    inner: wgpu::CommandEncoder,
    timer: Timer,
    batch: Batch,
}

impl Timer {
    /// A timer for the [global](Recorder::global) recorder, whose reports call the device `gpu 0`.
    pub fn new(device: &wgpu::Device, queue: &wgpu::Queue) -> Self {
        Self::with_recorder(Recorder::global(), 0, device, queue)
    }

    /// A timer for any recorder, whose reports call the device by this number.
    pub fn with_recorder(
        recorder: &Recorder,
        number: u32,
        device: &wgpu::Device,
        queue: &wgpu::Queue,
    ) -> Self {
        let rules = if cfg!(target_vendor = "apple") { &METAL } else { &ELSEWHERE };
        Self { recorder: recorder.clone(), number, pool: pool_of(device, queue, rules) }
    }

    /// Takes an encoder of the timer's device.
    pub fn wrap(&self, encoder: wgpu::CommandEncoder) -> Encoder {
        Encoder {
            inner: encoder,
            timer: self.clone(),
            batch: Batch::new(self.number, self.pool.clone()),
        }
    }
}

impl Encoder {
    /// Begins a timed compute pass.
    pub fn begin_compute_pass(
        &mut self,
        pass: &wgpu::ComputePassDescriptor<'_>,
    ) -> wgpu::ComputePass<'_> {
        let queries =
            take_queries(&self.timer, &mut self.batch, pass.label, pass.timestamp_writes.is_some());
        let ours = queries.map(|(query_set, first)| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        });
        let timestamp_writes = ours.or_else(|| pass.timestamp_writes.clone());
        self.inner
            .begin_compute_pass(&wgpu::ComputePassDescriptor { timestamp_writes, ..pass.clone() })
    }

    /// Begins a timed render pass.
    pub fn begin_render_pass(
        &mut self,
        pass: &wgpu::RenderPassDescriptor<'_>,
    ) -> wgpu::RenderPass<'_> {
        let queries =
            take_queries(&self.timer, &mut self.batch, pass.label, pass.timestamp_writes.is_some());
        let ours = queries.map(|(query_set, first)| wgpu::RenderPassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        });
        let timestamp_writes = ours.or_else(|| pass.timestamp_writes.clone());
        self.inner
            .begin_render_pass(&wgpu::RenderPassDescriptor { timestamp_writes, ..pass.clone() })
    }

    /// Adds the commands that read the timestamps back, and finishes it.
    pub fn finish(mut self) -> wgpu::CommandBuffer {
        let now = self.timer.recorder.shared_tracker().map_or(0, |it| it.store.clock.now());
        self.batch.finish(&mut self.inner, now);
        self.inner.finish()
    }
}

/// The pool that other timers of this device have, or a new one.
fn pool_of(device: &wgpu::Device, queue: &wgpu::Queue, rules: &'static Rules) -> Arc<Pool> {
    let new = Arc::new(Pool::new(device, queue, rules));
    // On WebAssembly, where nothing is recorded, wgpu's types cannot be in a static.
    #[cfg(not(target_family = "wasm"))]
    {
        use std::sync::{Mutex, Weak};
        static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
        let mut pools = crate::sync::lock_std(&POOLS);
        pools.retain(|pool| pool.strong_count() > 0);
        let mut others = pools.iter().filter_map(Weak::upgrade);
        if let Some(shared) = others.find(|pool| pool.device == *device) {
            return shared;
        }
        pools.push(Arc::downgrade(&new));
    }
    new
}

/// The set and the first of two queries in it, or `None` if the pass is not timed.
fn take_queries<'a>(
    timer: &Timer,
    batch: &'a mut Batch,
    label: wgpu::Label<'_>,
    has_its_own: bool,
) -> Option<(&'a wgpu::QuerySet, u32)> {
    let tracker = timer.recorder.shared_tracker()?;
    let promise =
        |call| Some(DeviceTime::of([(tracker.clone(), call)])).filter(DeviceTime::is_wanted);
    let current = tracker.current_call();
    let row = label.or(current.is_none().then_some("pass")).and_then(|name| {
        let call = tracker.open_scope(Naming::AtRunTime(name))?;
        (promise(call), tracker.close_scope(call)).0
    });
    let span = current.filter(|&(_, has_work)| has_work || label.is_none()).map(|(call, _)| call);
    let sum = span.and_then(|call| batch.sum_of(call, || promise(call)));
    (row.is_some() || sum.is_some()).then_some(())?;

    let refusal = match () {
        () if !timer.pool.has_timestamps => Some(
            "the wgpu device has no timestamps: ask for Features::TIMESTAMP_QUERY if its adapter has that",
        ),
        () if has_its_own => Some("a wgpu pass has timestamp writes of its own"),
        () => None,
    };
    batch.add(row.unwrap_or_default(), sum, refusal)
}

impl Deref for Encoder {
    type Target = wgpu::CommandEncoder;

    fn deref(&self) -> &Self::Target {
        &self.inner
    }
}

impl DerefMut for Encoder {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.inner
    }
}
