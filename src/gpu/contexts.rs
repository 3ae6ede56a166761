//! The CUDA contexts that one recorder times, and their devices.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant};

use super::Sample;
use super::driver::{Fault, Stream};
use super::pool::{Miss, Pair, Pool};
use crate::instrument::Engine;
use crate::snapshot::{Device, Gpus};
use crate::sync::lock_std;

/// How often a shutdown looks whether its pending samples have come.
const POLL: Duration = Duration::from_millis(1);

#[derive(Debug, Default)]
pub(crate) struct Contexts {
    /// Snapshots and the making and dropping of timers take this, and spans never do. It is held
    /// across driver calls, so that a raw timer's drop returns only once its context is unused.
    known: Mutex<Known>,
    problem: OnceLock<Fault>,
}

#[derive(Debug, Default)]
struct Known {
    /// Each timer holds one more reference, taken and given up under the lock.
    timed: Vec<Arc<Timed>>,
    devices: Vec<Device>,
}

/// A context that has timers, or samples that are pending.
#[derive(Debug)]
pub(super) struct Timed {
    device: u32,
    pool: Pool<Sample>,
}

impl Contexts {
    fn known(&self) -> MutexGuard<'_, Known> {
        lock_std(&self.known)
    }

    /// Keeps the first reason why a sample failed, for the report.
    pub(super) fn blame(&self, fault: Fault) {
        self.problem.get_or_init(|| fault);
    }

    /// The context of a new timer's stream.
    pub(super) fn attach(&self, stream: &Stream) -> Result<Arc<Timed>, Fault> {
        let mut known = self.known();
        if let Some(timed) = known.timed.iter().find(|timed| stream.is_in(timed.pool.context())) {
            return Ok(Arc::clone(timed));
        }
        let pool = Pool::new(stream.context());
        if known.devices.is_empty() {
            known.devices = pool.ask(|driver| driver.devices())?;
        }
        let timed = Arc::new(Timed { device: pool.ask(|driver| driver.ordinal())?, pool });
        timed.read_memory(&mut known.devices);
        known.timed.push(Arc::clone(&timed));
        Ok(timed)
    }

    /// Takes back the reference of a timer that is being dropped. It does not wait for the GPU.
    pub(super) fn detach(&self, engine: &Engine, context: Arc<Timed>) {
        let Known { timed, devices } = &mut *self.known();
        drop(context);
        timed.retain(|timed| Arc::strong_count(timed) > 1 || timed.update(engine, devices));
    }

    /// Records every sample that is done, without waiting, and reads each device's memory.
    pub(crate) fn read(&self, engine: &Engine) -> Gpus {
        let Known { timed, devices } = &mut *self.known();
        timed.retain(|timed| timed.update(engine, devices));
        Gpus {
            devices: devices.clone(),
            pending: timed.iter().map(|timed| timed.pool.pending()).sum(),
            problem: self.problem.get().map(Fault::to_string),
        }
    }

    /// Polls until no sample is pending, or for `patience`. To synchronize could take for ever.
    pub(crate) fn wait(&self, engine: &Engine, patience: Duration) {
        let start = Instant::now();
        let pending = || self.known().timed.iter().map(|timed| timed.harvest(engine)).sum::<u64>();
        while pending() > 0 && start.elapsed() < patience {
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for Contexts {
    fn drop(&mut self) {
        // The recorder is gone, so nobody is left to tell of the samples.
        self.known().timed.iter().for_each(|timed| timed.pool.close(&|_, _| ()));
    }
}

impl Timed {
    fn deliver<'a>(&'a self, engine: &'a Engine) -> impl Fn(Sample, Result<f32, Miss>) + 'a {
        |sample, elapsed_ms| sample.deliver(engine, self.device, elapsed_ms)
    }

    pub(super) fn begin(&self, engine: &Engine, stream: &Stream) -> Result<Pair, Miss> {
        self.pool.begin(stream, &self.deliver(engine))
    }

    pub(super) fn end(&self, engine: &Engine, stream: &Stream, pair: Pair, sample: Sample) {
        self.pool.end(stream, pair, sample, &self.deliver(engine));
    }

    pub(super) fn give_back(&self, pair: Pair) {
        self.pool.give_back(pair);
    }

    pub(super) fn is_pinned(&self, address: usize) -> Option<bool> {
        self.pool.ask(|driver| driver.is_pinned(address)).ok()
    }

    /// Returns how many samples are still pending.
    fn harvest(&self, engine: &Engine) -> u64 {
        self.pool.harvest(&self.deliver(engine));
        self.pool.pending()
    }

    /// Reads samples and memory. Says whether the context is still needed, and closes it if not.
    fn update(self: &Arc<Self>, engine: &Engine, devices: &mut [Device]) -> bool {
        let pending = self.harvest(engine);
        self.read_memory(devices);
        // The context of a raw stream may be destroyed as soon as its last timer is gone.
        let needed = Arc::strong_count(self) > 1 || (pending > 0 && self.pool.context().is_held());
        if !needed {
            self.pool.close(&self.deliver(engine));
        }
        needed
    }

    /// If the driver does not answer, the last reading stands.
    fn read_memory(&self, devices: &mut [Device]) {
        if let Some(device) = devices.get_mut(self.device as usize)
            && let Ok(now) = self.pool.ask(|driver| driver.memory())
        {
            device.memory = Some(device.memory.take().unwrap_or_default().then(&now));
        }
    }
}
