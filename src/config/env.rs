use std::ffi::OsString;

use super::switch::parse_switch;
use super::{Settings, list, parse_outputs, refuse, values};
use crate::Error;

pub(crate) mod variable {
    pub(crate) const SWITCH: &str = "TRACING_LATENCY";
    pub(crate) const OUTPUT: &str = "TRACING_LATENCY_OUTPUT";
    pub(crate) const FILTER: &str = "TRACING_LATENCY_FILTER";
    pub(crate) const INTERVAL: &str = "TRACING_LATENCY_INTERVAL";
    pub(crate) const PERCENTILES: &str = "TRACING_LATENCY_PERCENTILES";
    pub(crate) const GROUP_BY: &str = "TRACING_LATENCY_GROUP_BY";
    pub(crate) const MAX_SERIES: &str = "TRACING_LATENCY_MAX_SERIES";
    pub(crate) const MAX_MEMORY: &str = "TRACING_LATENCY_MAX_MEMORY";
    pub(crate) const PRECISION: &str = "TRACING_LATENCY_PRECISION";
    pub(crate) const PEAK: &str = "TRACING_LATENCY_PEAK";
    pub(crate) const SIGNALS: &str = "TRACING_LATENCY_SIGNALS";
    pub(crate) const CLOCK: &str = "TRACING_LATENCY_CLOCK";
    pub(crate) const GPU: &str = "TRACING_LATENCY_GPU";
    #[cfg(feature = "otlp")]
    pub(crate) const OTLP_METRICS: &str = "TRACING_LATENCY_OTLP_METRICS";
    pub(crate) const SPANS: &str = "TRACING_LATENCY_SPANS";
}

/// The settings in the environment. A bad value leaves its default, and gives one error.
pub(crate) fn from_env() -> (Settings, Vec<Error>) {
    read(&|name| std::env::var_os(name))
}

pub(crate) fn read(lookup: &dyn Fn(&str) -> Option<OsString>) -> (Settings, Vec<Error>) {
    let mut env = Variables { lookup, errors: Vec::new() };
    let mut settings = Settings::default();

    let switch = env.parse(variable::SWITCH, |text| Ok(parse_switch(text))).unwrap_or_default();
    env.errors.extend(switch.error);
    settings.enabled = switch.on;

    let listed = env.parse(variable::OUTPUT, |text| Ok(text.to_owned())).unwrap_or_default();
    let (outputs, error) = parse_outputs(switch.output, &listed);
    env.errors.extend(error);
    if !outputs.is_empty() {
        settings.outputs = outputs;
    }
    let filter = |text: &str| values::parse_filter(variable::FILTER, text);
    env.set(variable::FILTER, &mut settings.filter, filter);
    env.set(variable::INTERVAL, &mut settings.interval, values::parse_interval);
    settings.percentiles = env.parse(variable::PERCENTILES, values::parse_percentiles);
    env.set(variable::GROUP_BY, &mut settings.group_by, |text| values::group_by(list(text)));
    env.set(variable::MAX_SERIES, &mut settings.max_series, values::parse_max_series);
    env.set(variable::MAX_MEMORY, &mut settings.max_memory, values::parse_max_memory);
    env.set(variable::PRECISION, &mut settings.geometry, values::parse_precision);
    env.set(variable::PEAK, &mut settings.peak, str::parse);
    env.set(variable::SIGNALS, &mut settings.signals, values::parse_signals);
    env.set(variable::CLOCK, &mut settings.clock, values::parse_clock);
    env.set(variable::GPU, &mut settings.gpu, values::parse_gpu);
    #[cfg(feature = "otlp")]
    super::otlp::read(&mut env, &mut settings.otlp);
    #[cfg(not(feature = "otlp"))]
    env.parse(variable::SPANS, values::parse_spans_off);

    (settings, env.errors)
}

/// The environment, and what was wrong in it so far.
pub(super) struct Variables<'a> {
    lookup: &'a dyn Fn(&str) -> Option<OsString>,
    pub(super) errors: Vec<Error>,
}

impl Variables<'_> {
    /// The parsed value, unless the variable is unset, blank or bad.
    pub(super) fn parse<T>(
        &mut self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, Error>,
    ) -> Option<T> {
        let value = (self.lookup)(name)?;
        let parsed = match value.to_str().map(super::bare) {
            Some("") => return None,
            Some(text) => parse(text),
            None => Err(refuse(name, &value, "UTF-8 text")),
        };
        parsed.map_err(|error| self.errors.push(error)).ok()
    }

    pub(super) fn set<T>(
        &mut self,
        name: &'static str,
        setting: &mut T,
        parse: impl FnOnce(&str) -> Result<T, Error>,
    ) {
        if let Some(value) = self.parse(name, parse) {
            *setting = value;
        }
    }
}
