//! The handle that users hold. It alone wires recording, snapshots and outputs together.

mod builder;
mod exit;
mod ledger;
#[cfg(feature = "otlp")]
mod otlp;
#[cfg(unix)]
mod signals;
mod threshold;
mod worker;

use std::fmt;
use std::sync::{Arc, Once, OnceLock};
use std::time::Duration;

use tracing_core::Dispatch;

pub use self::builder::Builder;
use self::ledger::Ledger;
pub use self::threshold::GpuThreshold;
use self::worker::{Report, Worker};
use crate::config::Settings;
use crate::export::warn;
use crate::instrument::{Engine, Standalone};
use crate::snapshot::Attached;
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
struct On {
    engine: Arc<Engine>,
    worker: Arc<Worker>,
    #[cfg(feature = "otlp")]
    otlp: Arc<otlp::Export>,
}

static GLOBAL: OnceLock<Recorder> = OnceLock::new();
static OFF: Recorder = Recorder { on: None };

impl Recorder {
    /// The recorder that the environment configures on first use, unless one was
    /// [installed](Builder::install) before. It reports when the process ends.
    #[inline(always)]
    pub fn global() -> &'static Self {
        if cfg!(tracing_latency_off) {
            return &OFF;
        }
        GLOBAL.get_or_init(|| {
            let mut builder = Builder::from_env();
            builder.resolve();
            builder.start_global()
        })
    }

    /// A builder that is switched on, has every default, and reads nothing from the environment.
    pub fn builder() -> Builder {
        Builder::default()
    }

    fn start(settings: &Settings) -> Self {
        let on = (settings.enabled && !cfg!(tracing_latency_off)).then(|| {
            exit::watch_for_forks();
            let engine = Arc::new(Engine::new(settings));
            let ledger = Arc::new(Ledger::new(engine.clone()));
            On {
                #[cfg(feature = "otlp")]
                otlp: Arc::new(otlp::Export::start(&ledger, settings)),
                worker: Arc::new(Worker::new(ledger, settings)),
                engine,
            }
        });
        Self { on }
    }

    #[inline(always)]
    fn on(&self) -> Option<&On> {
        self.on.as_ref().filter(|_| !cfg!(tracing_latency_off))
    }

    #[inline(always)]
    pub(crate) fn engine(&self) -> Option<&Engine> {
        self.on().map(|on| &*on.engine)
    }

    /// The worker, unless this is off or a forked child's copy of its parent's recorder.
    fn worker(&self) -> Option<&Worker> {
        self.on().filter(|on| !on.engine.is_inherited()).map(|on| &*on.worker)
    }

    /// Whether it records: it is switched on, has not been shut down, and was made by this process.
    pub fn is_enabled(&self) -> bool {
        self.engine().is_some_and(Engine::is_recording)
    }

    /// A layer that times spans into this recorder.
    pub fn layer<S>(&self) -> LatencyLayer<S> {
        #[cfg(feature = "otlp")]
        if let Some((on, dock)) = self.on().and_then(|on| Some((on, on.otlp.dock.clone()?))) {
            return LatencyLayer::with_shipping(on.engine.clone(), dock);
        }
        LatencyLayer::new(self.on().map(|on| on.engine.clone()))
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
            #[cfg(feature = "otlp")]
            if let Some(dock) = on.otlp.dock.clone() {
                return crate::instrument::shipping_dispatch(on.engine.clone(), dock);
            }
            on.engine.attach(Attached::Subscriber);
            Dispatch::new(Standalone::new(on.engine.clone()))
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
        Sample::new(self.engine(), name, duration)
    }

    /// The totals since the start or the last reset. It does no I/O, and writers do not stop for it.
    pub fn snapshot(&self) -> Snapshot {
        self.worker().map(|worker| worker.ledger().snapshot()).unwrap_or_default()
    }

    /// Starts the totals and the interval afresh. Calls that are open are recorded when they end.
    pub fn reset(&self) {
        self.worker().inspect(|worker| worker.ledger().reset());
        #[cfg(feature = "otlp")]
        self.worker().and(self.on()).inspect(|on| on.otlp.reset());
    }

    /// Ends the interval and writes every output, waiting up to the [deadline](Builder::deadline).
    ///
    /// # Errors
    ///
    /// [`Error::Outputs`] names the outputs that failed, or were not done by the deadline.
    pub fn flush(&self) -> Result<(), Error> {
        self.report(Report::Interval, current_logger)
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

    fn report(&self, report: Report, logger: fn() -> Option<Dispatch>) -> Result<(), Error> {
        #[cfg(feature = "otlp")]
        if let Some(on) = self.worker().and(self.on()) {
            return on.otlp.report(report, &on.engine, || on.worker.report(report, logger));
        }
        self.worker().map_or(Ok(()), |worker| worker.report(report, logger))
    }
}

/// The calling thread's subscriber, unless it is one that logs nothing.
fn current_logger() -> Option<Dispatch> {
    tracing::dispatcher::get_default(|current| {
        let silent =
            current.is::<Standalone>() || current.is::<tracing::subscriber::NoSubscriber>();
        (!silent).then(|| current.clone())
    })
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("enabled", &self.is_enabled()).finish_non_exhaustive()
    }
}

/// Times spans in a program that has no subscriber of its own, if `TRACING_LATENCY` is on.
///
/// It never panics. If a subscriber is set already it warns once, and spans are not timed. Setting
/// one afterwards fails, so a program that logs through `tracing` should use [`layer()`].
///
/// ```
/// #[tracing::instrument]
/// fn work() {}
///
/// tracing_latency::init();
/// work();
/// ```
#[inline]
pub fn init() {
    static ONCE: Once = Once::new();
    let recorder = Recorder::global();
    if let Some(on) = recorder.on() {
        ONCE.call_once(|| {
            if tracing::dispatcher::set_global_default(recorder.dispatch()).is_err() {
                // Merely making our subscriber raised the global level and marked call sites.
                tracing_core::callsite::rebuild_interest_cache();
                on.engine.attach(Attached::Nowhere);
                warn(
                    "init() found a subscriber already set, so it times no spans; add \
                     tracing_latency::layer() to that subscriber instead",
                );
            }
        });
    }
}

/// The layer of the [global](Recorder::global) recorder, for any position in a subscriber.
///
/// Unless `TRACING_LATENCY` is on, it does nothing. On or off, it changes no other layer's output.
///
/// ```
/// use tracing_subscriber::prelude::*;
/// use tracing_subscriber::{EnvFilter, fmt};
///
/// tracing_subscriber::registry()
///     .with(fmt::layer().with_filter(EnvFilter::from_default_env()))
///     .with(tracing_latency::layer())
///     .init();
/// ```
pub fn layer<S>() -> LatencyLayer<S> {
    Recorder::global().layer()
}
