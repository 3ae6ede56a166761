use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tracing_core::Dispatch;

use super::GpuThreshold;
use super::coverage::Coverage;
use super::snapshotter::Snapshotter;
use super::worker::{Report, Worker, current_logger};
use crate::config::Settings;
use crate::instrument::{Shadowing, Standalone, Timing};
use crate::snapshot::{Attached, Setup};
use crate::track::Tracker;
use crate::{Error, LatencyLayer, Sample, Snapshot};

/// Collects samples and reports them. Clones are handles to the same recorder.
///
/// Most programs use the [global](Self::global) one without ever naming it. Tests and libraries can
/// [build](Self::builder) private ones, which share nothing with it or with each other.
#[derive(Clone)]
pub struct Recorder {
    /// `None` when switched off.
    on: Option<On>,
}

#[derive(Clone)]
pub(super) struct On {
    tracker: Arc<Tracker>,
    pub(super) snapshotter: Arc<Snapshotter>,
    worker: Arc<Worker>,
    #[cfg(feature = "otlp")]
    pub(super) otlp: Arc<super::otlp::Export>,
}

impl Recorder {
    pub(super) const OFF: Self = Self { on: None };

    pub(super) fn start(settings: &Settings) -> Self {
        let on = (settings.enabled && !cfg!(tracing_latency_off)).then(|| {
            super::threads::watch_for_forks();
            let tracker = Tracker::new(settings);
            super::watcher::start(&tracker);
            let snapshotter = Arc::new(Snapshotter::new(tracker.clone(), settings));
            On {
                #[cfg(feature = "otlp")]
                otlp: Arc::new(super::otlp::Export::start(&snapshotter, settings)),
                worker: Arc::new(Worker::new(snapshotter.clone(), settings)),
                snapshotter,
                tracker,
            }
        });
        Self { on }
    }

    #[inline(always)]
    pub(super) fn on(&self) -> Option<&On> {
        self.on.as_ref().filter(|_| !cfg!(tracing_latency_off))
    }

    #[inline(always)]
    pub(crate) fn tracker(&self) -> Option<&Tracker> {
        self.on().map(|on| &*on.tracker)
    }

    /// The worker, unless this is off or a forked child's copy of its parent's recorder.
    pub(super) fn worker(&self) -> Option<&Worker> {
        self.on().filter(|on| !on.tracker.is_inherited()).map(|on| &*on.worker)
    }

    /// Whether it records: it is switched on, has not been shut down, and was made by this process.
    pub fn is_enabled(&self) -> bool {
        self.tracker().is_some_and(Tracker::is_recording)
    }

    /// A layer that times spans into this recorder.
    pub fn layer<S>(&self) -> LatencyLayer<S> {
        let Some(on) = self.on() else { return LatencyLayer::off() };
        on.snapshotter.attach(Attached::Layer);
        let timing = Timing::new(on.tracker.clone());
        #[cfg(feature = "otlp")]
        let timing = timing.shipping_to(on.otlp.tracer.clone());
        let Coverage { census, settings, .. } = &on.snapshotter.coverage;
        if settings.passive {
            return LatencyLayer::passive(timing, census.clone());
        }
        LatencyLayer::asking(timing, census.clone(), Shadowing::new(on.worker.warn_once()))
    }

    /// The subscriber that [`init()`](crate::init) sets, for this recorder. It times spans with no
    /// registry under it, and logs nothing.
    ///
    /// ```
    /// let recorder = tracing_latency::Recorder::builder().build()?;
    /// tracing::dispatcher::with_default(&recorder.dispatch(), || {
    ///     let _span = tracing::info_span!("load").entered();
    /// });
    /// assert_eq!(recorder.snapshot().get("load").unwrap().completed(), 1);
    /// # Ok::<(), tracing_latency::Error>(())
    /// ```
    pub fn dispatch(&self) -> Dispatch {
        self.on().map_or_else(Dispatch::none, |on| {
            on.snapshotter.attach(Attached::Subscriber);
            let own = Standalone::new(on.tracker.clone(), on.snapshotter.coverage.census.clone());
            #[cfg(feature = "otlp")]
            if let Some(tracer) = on.otlp.tracer.clone() {
                return super::shipping::shipping_dispatch(own, tracer);
            }
            Dispatch::new(own)
        })
    }

    /// Records a duration that was measured elsewhere, under a name made at run time.
    #[inline]
    pub fn record(&self, name: &str, duration: Duration) {
        self.sample(name, duration).record();
    }

    /// The longer form of [`Self::record`], which can say more about the call.
    #[inline]
    pub fn sample<'a>(&'a self, name: &'a str, duration: Duration) -> Sample<'a> {
        Sample::new(self.tracker(), name, duration)
    }

    /// A handle that learns from the calls named `name` when the GPU is worth it. Until it has, it
    /// sends the sizes from `threshold` up to the GPU. Make it once, and keep or clone it.
    pub fn gpu_threshold(&self, name: &str, threshold: u64) -> GpuThreshold {
        let handle = GpuThreshold::new(name, threshold);
        if let Some(worker) = self.worker().filter(|_| self.is_enabled()) {
            worker.snapshotter().thresholds.watch(&handle);
            worker.wake();
        }
        handle
    }

    /// The totals since the start or the last reset. It does no I/O, and writers do not stop for it.
    pub fn snapshot(&self) -> Snapshot {
        let Some(worker) = self.worker() else {
            // A recorder that is on and has no worker is a forked child's copy.
            let setup = Setup { forks: self.on().is_some().into(), ..Setup::default() };
            return Snapshot { setup, ..Snapshot::default() };
        };
        worker.snapshotter().snapshot()
    }

    /// Starts the totals and the interval afresh. Calls that are open are recorded when they end.
    ///
    /// This frees the memory of the samples so far, and restores any precision that was lowered.
    pub fn reset(&self) {
        self.worker().inspect(|worker| worker.snapshotter().reset());
        #[cfg(feature = "otlp")]
        self.worker().and(self.on()).inspect(|on| on.otlp.reset());
    }

    /// Ends the interval and writes every output, waiting up to the [deadline](crate::Builder::deadline).
    ///
    /// # Errors
    ///
    /// [`Error::Outputs`] names the outputs that failed, or were not done by the deadline.
    pub fn flush(&self) -> Result<(), Error> {
        self.report(Report::Flush, current_logger)
    }

    /// Stops recording and writes the final report. Later flushes, and the exit, write nothing.
    ///
    /// Pending GPU samples get up to half of the deadline to arrive.
    ///
    /// Call it while a buffered log writer is still alive, if the report goes to the log.
    ///
    /// # Errors
    ///
    /// As [`Self::flush`].
    pub fn shutdown(&self) -> Result<(), Error> {
        self.report(Report::Final, current_logger)
    }

    pub(super) fn report(
        &self,
        report: Report,
        logger: fn() -> Option<Dispatch>,
    ) -> Result<(), Error> {
        #[cfg(feature = "otlp")]
        if let Some(on) = self.worker().and(self.on()) {
            return on.otlp.report(report, &on.tracker, || on.worker.report(report, logger));
        }
        self.worker().map_or(Ok(()), |worker| worker.report(report, logger))
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("enabled", &self.is_enabled()).finish_non_exhaustive()
    }
}
