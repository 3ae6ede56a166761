//! The values of the simple settings: `parse_*` reads one from text, and the rest check one.

use std::time::Duration;

use tracing_core::LevelFilter;

use super::text::{is_name, list, refuse};
use super::{Filter, variable};
use crate::histogram::Geometry;
pub(crate) use crate::snapshot::{FILE, PARENT, SITE, THREAD};
use crate::sorting::Sorting;
use crate::{Clock, Error};

/// The most fields in `GROUP_BY`, and in `INHERIT`.
const MAX_FIELDS: usize = 16;
pub(crate) const MAX_LABELS: usize = 2 * MAX_FIELDS;
const MAX_PERCENTILES: usize = 16;

const PER_ENTRY_FORMS: &str = "a filter of spans, such as my_model or [layer], or off";
const GPU_FORMS: &str = "a filter of spans, such as candle_transformers=trace; spans with \
                         gpu = true need no setting";
const INTERVAL_FORMS: &str =
    "a duration of at least 1ms with its unit, such as 10s or 500ms, or off";
const PERCENTILE_FORMS: &str = "up to 16 numbers above 0 and at most 100, such as 50,99,99.9";
const SERIES_FORMS: &str = "a whole number from 1 to 10,000,000";
const MEMORY_FORMS: &str = "a size of at least 1MB with its unit, such as 64MiB or 1GB";
const BUDGET_FORMS: &str = "a share above 0 and up to 100%, with its sign, such as 1%, or off";
const PRECISION_FORMS: &str = "1, 2 or 3";

pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

pub(crate) fn default_filter() -> Filter {
    Filter::of_level(LevelFilter::INFO)
}

pub(crate) fn parse_filter(text: &str) -> Result<Filter, Error> {
    Filter::parse(variable::FILTER, text, &default_filter())
}

/// `1` and `on` are refused, since they would pass for a level and a target.
pub(crate) fn parse_events(text: &str) -> Result<Option<Filter>, Error> {
    match parse_boolean(text) {
        Some(false) => Ok(Some(Filter::of_level(LevelFilter::OFF))),
        Some(true) => Err(refuse(
            variable::EVENTS,
            text,
            "a filter of events, such as warn,sqlx=trace, or off",
        )),
        None => {
            Filter::parse(variable::EVENTS, text, &Filter::of_level(LevelFilter::WARN)).map(Some)
        }
    }
}

/// These make a span for each layer or system once, and enter it at each use.
pub(crate) fn default_per_entry() -> Filter {
    Filter::of_targets(&["candle_core", "candle_nn", "candle_transformers", "bevy_ecs"])
}

/// `1` and `on` would pass for a level and a target, and then match nothing.
pub(crate) fn parse_per_entry(text: &str) -> Result<Filter, Error> {
    match parse_boolean(text) {
        Some(false) => Ok(Filter::default()),
        Some(true) => Err(refuse(variable::PER_ENTRY, text, PER_ENTRY_FORMS)),
        None => Filter::parse(variable::PER_ENTRY, text, &default_per_entry()),
    }
}

/// Refuses `1` and `on` for the same reason.
pub(crate) fn parse_gpu(text: &str) -> Result<Filter, Error> {
    match parse_boolean(text) {
        Some(false) => Ok(Filter::default()),
        _ if !cfg!(feature = "cuda") => {
            let problem = "needs the crate's `cuda` feature, which is not built in".into();
            Err(Error::Setting { variable: variable::GPU, problem })
        }
        Some(true) => Err(refuse(variable::GPU, text, GPU_FORMS)),
        None => Filter::parse(variable::GPU, text, &Filter::default()),
    }
}

pub(crate) fn parse_gpu_every(text: &str) -> Result<u32, Error> {
    let every = text.parse().ok().filter(|&calls| calls > 0);
    every.ok_or_else(|| {
        refuse(variable::GPU_EVERY, text, "a whole number from 1, such as 10 for one call in ten")
    })
}

pub(crate) fn interval(every: Duration) -> Result<Duration, Error> {
    let valid = every >= Duration::from_millis(1);
    valid.then_some(every).ok_or_else(|| refuse(variable::INTERVAL, every, INTERVAL_FORMS))
}

pub(super) fn parse_interval(text: &str) -> Result<Option<Duration>, Error> {
    if parse_boolean(text) == Some(false) {
        return Ok(None);
    }
    let every = parse_duration(text);
    interval(every.ok_or_else(|| refuse(variable::INTERVAL, text, INTERVAL_FORMS))?).map(Some)
}

const SLOW_FORMS: &str = "a time of at least 1ms with its unit, such as 500ms, or off";

/// Of shorter calls only a sample is looked at, so some would get no line.
pub(crate) fn slow(over: Duration) -> Result<Duration, Error> {
    let is_long_enough = over >= Duration::from_millis(1);
    is_long_enough.then_some(over).ok_or_else(|| refuse(variable::SLOW, over, SLOW_FORMS))
}

pub(super) fn parse_slow(text: &str) -> Result<Option<Duration>, Error> {
    if parse_boolean(text) == Some(false) {
        return Ok(None);
    }
    slow(parse_duration(text).ok_or_else(|| refuse(variable::SLOW, text, SLOW_FORMS))?).map(Some)
}

pub(crate) fn parse_duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(&text.trim().to_lowercase()).ok()
}

pub(crate) fn parse_warm_up(text: &str) -> Result<Duration, Error> {
    let none = (parse_boolean(text) == Some(false)).then_some(Duration::ZERO);
    (none.or(parse_duration(text)))
        .ok_or_else(|| refuse(variable::WARMUP, text, "a time with its unit, such as 2s, or off"))
}

/// In percent. A bare number is refused, since 0.5 could mean a half.
pub(crate) fn parse_budget(text: &str) -> Result<Option<f64>, Error> {
    if parse_boolean(text) == Some(false) {
        return Ok(None);
    }
    let percent = text.trim().strip_suffix('%').and_then(|number| number.trim().parse().ok());
    (percent.filter(|&percent| percent > 0.0 && percent <= 100.0).map(Some))
        .ok_or_else(|| refuse(variable::BUDGET, text, BUDGET_FORMS))
}

pub(crate) fn percentiles(mut all: Vec<f64>) -> Result<Vec<f64>, Error> {
    all.order_by(f64::total_cmp);
    all.dedup();
    if (1..=MAX_PERCENTILES).contains(&all.len()) && all.iter().all(|&p| p > 0.0 && p <= 100.0) {
        Ok(all)
    } else {
        Err(refuse(variable::PERCENTILES, all, PERCENTILE_FORMS))
    }
}

/// What to say of percentiles that look like quantiles, such as 0.99. They are valid all the same.
pub(crate) fn percentiles_warning(all: &[f64]) -> Option<String> {
    // Multiplying would turn 0.57 into 56.99999999999999.
    let hundredfold = |p: f64| format!("{p}e2").parse().unwrap_or(p);
    let list =
        |show: &dyn Fn(f64) -> String| Vec::from_iter(all.iter().map(|&p| show(p))).join(",");
    all.iter().all(|&p| p <= 1.0).then(|| {
        format!(
            "values are in percent, so reports show {}, within the fastest 1% of calls; you \
             probably meant {}",
            list(&|p| format!("p{p}")),
            list(&|p| hundredfold(p).to_string())
        )
    })
}

pub(crate) fn parse_percentiles(text: &str) -> Result<Vec<f64>, Error> {
    let number =
        |entry: &str| entry.trim_start_matches(['p', 'P']).trim_end_matches('%').trim().parse();
    let all = list(text).map(number).collect::<Result<_, _>>();
    percentiles(all.map_err(|_| refuse(variable::PERCENTILES, text, PERCENTILE_FORMS))?)
}

pub(crate) fn group_by(
    fields: impl Iterator<Item = impl AsRef<str>>,
) -> Result<Vec<String>, Error> {
    let forms = "a comma list of up to 16 field names, such as route,status; @site, @thread and \
                 @parent may be among them";
    field_names(variable::GROUP_BY, fields, |_| true, forms)
}

pub(crate) fn inherit(fields: impl Iterator<Item = impl AsRef<str>>) -> Result<Vec<String>, Error> {
    let forms = "a comma list of up to 16 field names, such as route,tenant; @site, @thread and \
                 @parent belong in TRACING_LATENCY_GROUP_BY";
    field_names(variable::INHERIT, fields, |field| ![SITE, THREAD, PARENT].contains(&field), forms)
}

/// In `FIELDS`, every field of a span.
pub(crate) const ALL_FIELDS: &str = "*";

pub(crate) fn fields(fields: impl Iterator<Item = impl AsRef<str>>) -> Result<Vec<String>, Error> {
    let forms = "a comma list of up to 16 field names, such as tenant,bytes, or * for all of spans";
    let is_allowed = |field: &str| {
        field == ALL_FIELDS || !field.contains('*') && ![SITE, THREAD, PARENT].contains(&field)
    };
    field_names(variable::FIELDS, fields, is_allowed, forms)
}

/// Sorted, with each once.
fn field_names(
    variable: &'static str,
    fields: impl Iterator<Item = impl AsRef<str>>,
    is_allowed: impl Fn(&str) -> bool,
    forms: &str,
) -> Result<Vec<String>, Error> {
    let spelt = |field: &str| {
        let ours =
            [SITE, THREAD, PARENT, FILE].into_iter().find(|ours| ours.eq_ignore_ascii_case(field));
        ours.unwrap_or(field).to_owned()
    };
    let mut fields: Vec<_> = fields.map(|field| spelt(field.as_ref().trim())).collect();
    fields.order();
    fields.dedup();
    if fields.len() <= MAX_FIELDS && fields.iter().all(|field| is_name(field) && is_allowed(field))
    {
        Ok(fields)
    } else {
        Err(refuse(variable, fields.join(","), forms))
    }
}

pub(crate) fn max_series(cap: usize) -> Result<usize, Error> {
    let valid = (1..=10_000_000).contains(&cap);
    valid.then_some(cap).ok_or_else(|| refuse(variable::MAX_SERIES, cap, SERIES_FORMS))
}

pub(super) fn parse_max_series(text: &str) -> Result<usize, Error> {
    let separators = [',', '_', '\''];
    let in_thousands = text.split(separators).skip(1).all(|group| group.len() == 3);
    let cap = text.replace(separators, "").parse().ok().filter(|_| in_thousands);
    max_series(cap.ok_or_else(|| refuse(variable::MAX_SERIES, text, SERIES_FORMS))?)
}

pub(crate) fn max_memory(bytes: usize) -> Result<usize, Error> {
    let valid = bytes >= 1_000_000;
    valid.then_some(bytes).ok_or_else(|| refuse(variable::MAX_MEMORY, bytes, MEMORY_FORMS))
}

pub(super) fn parse_max_memory(text: &str) -> Result<usize, Error> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
    (bytes.and_then(|bytes| max_memory(bytes).ok()))
        .ok_or_else(|| refuse(variable::MAX_MEMORY, text, MEMORY_FORMS))
}

pub(crate) fn precision(digits: u8) -> Result<Geometry, Error> {
    Geometry::with_digits(digits)
        .ok_or_else(|| refuse(variable::PRECISION, digits, PRECISION_FORMS))
}

pub(super) fn parse_precision(text: &str) -> Result<Geometry, Error> {
    precision(text.parse().map_err(|_| refuse(variable::PRECISION, text, PRECISION_FORMS))?)
}

pub(super) fn parse_on_or_off(variable: &'static str, text: &str) -> Result<bool, Error> {
    parse_boolean(text).ok_or_else(|| refuse(variable, text, "on or off"))
}

pub(super) fn parse_clock(text: &str) -> Result<Clock, Error> {
    match text.to_ascii_lowercase().as_str() {
        "auto" => Ok(Clock::Auto),
        "os" => Ok(Clock::Os),
        "counter" => Ok(Clock::Counter),
        _ => Err(refuse(variable::CLOCK, text, "auto, os or counter")),
    }
}

#[cfg(not(feature = "otlp"))]
pub(super) fn parse_spans_off(text: &str) -> Result<(), Error> {
    let problem = format!("{text:?} needs the crate's `otlp` feature, which is not built in");
    let off = parse_boolean(text) == Some(false);
    off.then_some(()).ok_or(Error::Setting { variable: variable::SPANS, problem })
}
