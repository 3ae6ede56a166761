//! The recorder that the environment configures, and that reports when the process ends.

use std::cell::Cell;
use std::sync::{Once, OnceLock};

use super::{Builder, Recorder, exit, serving};
use crate::export::{gathering, warn};
use crate::snapshot::Attached;
use crate::{Error, LatencyLayer};

static GLOBAL: OnceLock<Recorder> = OnceLock::new();
static OFF: Recorder = Recorder::OFF;

impl Recorder {
    /// The recorder that the environment configures on first use, unless one was
    /// [installed](Builder::install) before. It reports when the process ends.
    #[inline(always)]
    pub fn global() -> &'static Self {
        if crate::COMPILED_OUT {
            return &OFF;
        }
        GLOBAL.get().unwrap_or_else(start_from_env)
    }
}

impl Builder {
    /// Makes the [global](Recorder::global) recorder, which also reports when the process ends.
    /// Spans reach it through [`init()`](crate::init) or [`layer()`](crate::layer), called later.
    ///
    /// # Errors
    ///
    /// As [`Self::build`], and [`Error::AlreadyInstalled`].
    pub fn install(mut self) -> Result<&'static Recorder, Error> {
        self.resolve();
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let mut result = Err(Error::AlreadyInstalled);
        let global = start_global(|| {
            result = Ok(());
            self
        });
        result.map(|()| global)
    }
}

#[cold]
fn start_from_env() -> &'static Recorder {
    start_global(|| {
        let mut builder = Builder::from_env();
        builder.resolve();
        builder
    })
}

/// Starting allocates, so an allocator that times itself comes back here. It finds us off.
fn start_global(builder: impl FnOnce() -> Builder) -> &'static Recorder {
    thread_local!(static STARTING: Cell<bool> = const { Cell::new(false) });
    if STARTING.replace(true) {
        return &OFF;
    }
    let global = GLOBAL.get_or_init(|| {
        let builder = builder();
        let recorder = builder.start();
        if let Some(worker) = recorder.worker() {
            // Started now, because the exit may come when threads can no longer be made.
            worker.start();
            exit::report_at_exit(&recorder, builder.settings.signals);
            gathering::enrol(&builder.settings.outputs);
            serving::start(&recorder, &builder.settings);
        }
        recorder
    });
    STARTING.set(false);
    global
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
            let before = on.snapshotter.attach(Attached::Subscriber);
            if tracing::dispatcher::set_global_default(recorder.dispatch()).is_err() {
                // Merely making our subscriber raised the global level and marked call sites.
                tracing_core::callsite::rebuild_interest_cache();
                on.snapshotter.attach(before);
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
/// Unless `TRACING_LATENCY` is on, it does nothing. On, it leaves each log its own filter and all
/// its lines, and a span that only it asks for leaves `Span::current()` to the log's span around it.
/// With `TRACING_LATENCY_PASSIVE=on` it asks for no span.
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
