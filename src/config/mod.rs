//! Settings and their parsing. Nothing else reads the environment.

pub(crate) mod env;
#[cfg(feature = "otlp")]
mod otlp;
#[cfg(feature = "otlp")]
mod otlp_receiver;
#[cfg(feature = "otlp")]
mod otlp_variables;
mod output;
mod peak;
mod switch;
pub(crate) mod values;

use std::time::Duration;

use tracing_core::LevelFilter;
use tracing_subscriber::filter::Targets;

pub(crate) use self::env::{from_env, variable};
#[cfg(feature = "otlp")]
pub use self::otlp::{OtlpMetrics, Spans};
pub(crate) use self::output::{Destination, Output, parse_outputs};
#[cfg(feature = "otlp")]
pub(crate) use self::{
    otlp::resolve,
    otlp_receiver::*,
    otlp_variables::{Otel, check_otel_name},
};
use crate::histogram::Geometry;
use crate::{Clock, Error, Peak};

/// Everything that can be set, by a variable or through the builder.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub(crate) enabled: bool,
    pub(crate) outputs: Vec<Output>,
    pub(crate) filter: Targets,
    /// The spans that get CUDA events without a `gpu` field. They are timed whatever `filter` says.
    pub(crate) gpu: Targets,
    pub(crate) interval: Option<Duration>,
    pub(crate) percentiles: Option<Vec<f64>>,
    pub(crate) group_by: Vec<String>,
    pub(crate) max_series: usize,
    pub(crate) max_memory: usize,
    pub(crate) geometry: Geometry,
    pub(crate) signals: bool,
    pub(crate) clock: Clock,
    pub(crate) peak: Peak,
    /// How long a flush or the final report may keep its caller waiting.
    pub(crate) deadline: Duration,
    #[cfg(feature = "otlp")]
    pub(crate) otlp: otlp::OtlpSettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            outputs: vec![Output::default()],
            filter: Targets::new().with_default(LevelFilter::INFO),
            gpu: Targets::new(),
            interval: None,
            percentiles: None,
            group_by: Vec::new(),
            max_series: 10_000,
            max_memory: 64 << 20,
            geometry: Geometry::default(),
            signals: true,
            clock: Clock::Auto,
            peak: Peak::default(),
            deadline: Duration::from_secs(5),
            #[cfg(feature = "otlp")]
            otlp: Default::default(),
        }
    }
}

impl Settings {
    /// Whether metrics or spans have a receiver.
    pub(crate) fn sends_otlp(&self) -> bool {
        #[cfg(feature = "otlp")]
        return self.otlp.otel.metrics.is_some() || self.otlp.otel.traces.is_some();
        #[cfg(not(feature = "otlp"))]
        false
    }
}

/// What is wrong with these variables. For the fuzzer, whose settings must never be acted on.
#[cfg(any(fuzzing, test))]
pub fn parse_only(lookup: &dyn Fn(&str) -> Option<std::ffi::OsString>) -> Vec<Error> {
    let mut errors = Vec::new();
    #[cfg(feature = "otlp")]
    Otel::read(&|name| Some(lookup(name)?.to_string_lossy().into()), (true, true), &mut errors);
    errors.extend(env::read(lookup).1);
    errors
}

/// The error for a value that `variable` does not accept.
pub(crate) fn refuse(variable: &'static str, value: impl std::fmt::Debug, forms: &str) -> Error {
    Error::Setting { variable, problem: format!("{value:?} is not valid; use {forms}") }
}

/// The entries of a comma list, each [`bare`], without the empty ones.
pub(crate) fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(bare).filter(|entry| !entry.is_empty())
}

/// A value without the spaces or the pair of quotes around it. Quotes get this far from env files
/// and from Windows's `set`, where no shell removes them.
fn bare(text: &str) -> &str {
    let text = text.trim();
    let within = |quote: char| {
        text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote))
    };
    within('"').or_else(|| within('\'')).map_or(text, str::trim)
}
