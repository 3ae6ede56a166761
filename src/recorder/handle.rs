use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tracing_core::Dispatch;

use super::GpuThreshold;
use super::control::Origin;
use super::coverage::Coverage;
use super::housekeeper::{self, Alarm};
use super::snapshotter::{Capturing, Snapshotter};
use super::worker::{Report, Worker, current_logger};
use crate::config::{Destination, Output, Settings};
use crate::instrument::{self, Shadowing, Standalone, Timing};
use crate::snapshot::{Attached, Setup};
use crate::track::Tracker;
use crate::{Change, Error, Format, LatencyLayer, Sample, Snapshot};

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
    ticker: Option<Alarm>,
    #[cfg(feature = "otlp")]
    pub(super) otlp: Arc<super::otlp::Export>,
}

impl Recorder {
    pub(super) const OFF: Self = Self { on: None };

    pub(super) fn start(settings: &Settings) -> Self {
        let on = (settings.enabled && !crate::COMPILED_OUT).then(|| {
            super::threads::watch_for_forks();
            let tracker = Tracker::new(settings);
            let snapshotter = Arc::new(Snapshotter::new(tracker.clone(), settings));
            if settings
                .outputs
                .iter()
                .any(|it| matches!(it, Output::Report(Format::Trace, Destination::File(_))))
            {
                // Without it, the file has the slowest calls.
                let _ = snapshotter.start_capture(Capturing::WholeRun);
            }
            let worker = Arc::new(Worker::new(snapshotter.clone(), settings));
            let wake_threads = worker.waker();
            #[cfg(feature = "otlp")]
            let otlp = Arc::new(super::otlp::Export::start(&snapshotter, settings));
            #[cfg(feature = "otlp")]
            let wake_threads = {
                let wake_otlp = otlp.waker();
                move || _ = (wake_threads(), wake_otlp())
            };
            On {
                #[cfg(feature = "otlp")]
                otlp,
                worker,
                ticker: housekeeper::take_on(&snapshotter, settings, wake_threads),
                snapshotter,
                tracker,
            }
        });
        Self { on }
    }

    #[inline(always)]
    pub(super) fn on(&self) -> Option<&On> {
        self.on.as_ref().filter(|_| !crate::COMPILED_OUT)
    }

    /// Its tracker, unless it is off or on standby.
    #[inline(always)]
    pub(crate) fn tracker(&self) -> Option<&Tracker> {
        self.on().map(|on| &*on.tracker).filter(|tracker| !tracker.is_on_standby())
    }

    #[cfg(feature = "wgpu")]
    pub(crate) fn shared_tracker(&self) -> Option<&Arc<Tracker>> {
        self.live().map(|on| &on.tracker).filter(|tracker| !tracker.is_on_standby())
    }

    /// The worker, unless this is off or a forked child's copy of its parent's recorder.
    pub(super) fn worker(&self) -> Option<&Worker> {
        self.on().filter(|on| !on.tracker.is_inherited()).map(|on| &*on.worker)
    }

    /// Its parts, if it records or could be switched on.
    pub(super) fn live(&self) -> Option<&On> {
        self.on().filter(|on| on.tracker.is_recording())
    }

    /// Whether it records: it is switched on and not on standby, has not been shut down, and was made
    /// by this process.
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
        let Coverage { census, passive, .. } = &on.snapshotter.coverage;
        if *passive {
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
            let dispatch = match on.otlp.tracer.clone() {
                Some(tracer) => super::shipping::shipping_dispatch(own, tracer),
                None => Dispatch::new(own),
            };
            #[cfg(not(feature = "otlp"))]
            let dispatch = Dispatch::new(own);
            if on.tracker.is_recording() {
                on.snapshotter.coverage.census.note_subscriber(&dispatch);
            }
            dispatch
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
        if let Some(worker) = self.worker().filter(|_| self.live().is_some()) {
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

    /// What was recorded in about the last stretch of this length, up to an hour.
    ///
    /// The history is kept by the second for a minute, by ten seconds for ten minutes, and by the
    /// minute after that, so [`Snapshot::elapsed`] says what it really covers. It remembers the stretch
    /// before, so its [findings](Snapshot::findings) also say what changed, and when.
    ///
    /// With a [`ManualClock`](crate::ManualClock), each call of this ends a step of the history, and
    /// only then is the budget reviewed or a change undone.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let recorder = tracing_latency::Recorder::builder().build()?;
    /// recorder.record("query", Duration::from_millis(3));
    /// let recent = recorder.last(Duration::from_secs(300));
    /// assert_eq!(recent.get("query").unwrap().completed(), 1);
    /// # Ok::<(), tracing_latency::Error>(())
    /// ```
    pub fn last(&self, length: Duration) -> Snapshot {
        let last = |worker: &Worker| worker.snapshotter().last(length, instrument::Thread::Any);
        self.worker().map_or_else(|| self.snapshot(), last)
    }

    /// Changes settings while the program runs. Calls that are open end as they began.
    ///
    /// ```
    /// use std::time::Duration;
    /// use tracing_latency::{Change, Recorder};
    ///
    /// let recorder = Recorder::builder().standby(true).build()?;
    /// recorder.set(Change::new().on().filter("debug").lasting(Duration::from_secs(600)))?;
    /// assert!(recorder.is_enabled());
    /// # Ok::<(), tracing_latency::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Setting`] for a bad value, and [`Error::SwitchedOff`]. Nothing has changed then.
    pub fn set(&self, change: Change) -> Result<(), Error> {
        self.set_from(Origin::Program, &change)
    }

    pub(super) fn set_from(&self, origin: Origin, change: &Change) -> Result<(), Error> {
        let on = self.live().ok_or(Error::SwitchedOff)?;
        if !change.values.is_empty() {
            on.snapshotter.control.set(change, origin, &on.tracker)?;
            on.ticker.iter().for_each(Alarm::ring);
        }
        Ok(())
    }

    /// Starts the totals, the interval and the history afresh. Calls that are open are recorded when they end.
    ///
    /// This frees the samples and the label sets so far, and restores any precision that was lowered.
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
