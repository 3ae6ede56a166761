//! A time on a device, which the program measures with any API and hands in later.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use crate::Loss;
use crate::record::PendingSample;
use crate::track::{Handle, Tracker, current_calls, inside_recorder};

/// The promise of a span's or a scope's time on a GPU, for an API that this crate does not know.
///
/// It may go to any thread, and outlive the span. Until it is kept, reports count it as pending. If it
/// is dropped, they count it as lost.
///
/// ```
/// use std::time::Duration;
/// use tracing_latency::{DeviceTime, Recorder, scope};
///
/// let recorder = Recorder::builder().build()?;
/// let promise = {
///     scope!(recorder, "blur");
///     // Queue the work, with a timestamp on each side.
///     DeviceTime::current()
/// };
/// // In the completion handler:
/// promise.record(0, Duration::from_micros(250));
///
/// let blur = recorder.snapshot().get("blur").unwrap();
/// assert_eq!(blur.gpu().next().unwrap().1.count(), 1);
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Default)]
#[must_use = "call `record` once the time is known"]
pub struct DeviceTime {
    first: Option<Owed>,
    /// A call seldom has a second recorder, so a promise seldom allocates.
    others: Vec<Owed>,
}

type Owed = (Arc<Tracker>, PendingSample);

impl DeviceTime {
    /// For the innermost timed span or scope, with the labels and the work that it has declared so far.
    pub fn current() -> Self {
        Self::of(if crate::COMPILED_OUT { Vec::new() } else { current_calls() })
    }

    pub(crate) fn of(calls: impl IntoIterator<Item = (Arc<Tracker>, Handle)>) -> Self {
        let promise = |(tracker, call): (Arc<Tracker>, Handle)| {
            (tracker.is_recording() && !tracker.is_on_standby()).then_some(())?;
            let call = tracker.on_device(call);
            call.expect_time();
            call.has_turn().then_some(())?;
            let sample = call.pending_sample(tracker.store.clock.now())?;
            Some((tracker, sample))
        };
        let mut all = calls.into_iter().filter_map(promise);
        Self { first: all.next(), others: all.collect() }
    }

    /// False if nothing is being timed, or [`gpu_every`](crate::Builder::gpu_every) leaves this call
    /// out. There is no need to measure it then.
    pub fn is_wanted(&self) -> bool {
        self.first.is_some()
    }

    /// Records the call's [`gpu`](crate::Series::gpu) time. Reports call the device by this number.
    pub fn record(mut self, device: u32, time: Duration) {
        let ns = time.as_nanos().try_into().unwrap_or(u64::MAX);
        self.settle(|tracker, sample| tracker.store.add_device_time(sample, device, ns));
    }

    /// Counts it as failed. Reports give the first reason, once.
    pub fn fail(mut self, why: impl Display) {
        self.settle(|tracker, _| tracker.store.fail_device_time(&why));
    }

    /// Says when the work was queued, in ticks.
    #[cfg(feature = "wgpu")]
    pub(crate) fn queue(&mut self, during: std::ops::Range<u64>) {
        let all = self.first.iter_mut().chain(&mut self.others);
        all.for_each(|(_, sample)| sample.launch.during = during.clone());
    }

    fn settle(&mut self, how: impl Fn(&Tracker, PendingSample)) {
        let all = self.first.take().into_iter().chain(self.others.drain(..));
        // In a forked child, our locks may be held for ever.
        for (tracker, sample) in all.filter(|(tracker, _)| !tracker.is_inherited()) {
            inside_recorder(|| how(&tracker, sample));
        }
    }
}

impl Drop for DeviceTime {
    fn drop(&mut self) {
        self.settle(|tracker, _| tracker.store.lose(Loss::GpuDropped));
    }
}
