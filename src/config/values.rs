//! The values of the simple settings: `parse_*` reads one from text, and the rest check one.

use std::time::Duration;

use tracing_core::LevelFilter;
use tracing_subscriber::filter::Targets;

use super::text::{list, refuse};
use super::variable;
use crate::histogram::Geometry;
use crate::{Clock, Error};

/// The most fields that can be labels.
pub(crate) const MAX_LABELS: usize = 16;
const MAX_PERCENTILES: usize = 16;

const FILTER_FORMS: &str = "a comma list of a level and of target=level, such as info,h2=trace; \
                            the levels are off, error, warn, info, debug and trace";
const GPU_FORMS: &str = "a filter of spans, such as candle_transformers=trace; spans with \
                         gpu = true need no setting";
const INTERVAL_FORMS: &str =
    "a duration of at least 1ms with its unit, such as 10s or 500ms, or off";
const PERCENTILE_FORMS: &str = "up to 16 numbers above 0 and at most 100, such as 50,99,99.9";
const SERIES_FORMS: &str = "a whole number from 1 to 10,000,000";
const MEMORY_FORMS: &str = "a size of at least 1MB with its unit, such as 64MiB or 1GB";
const PRECISION_FORMS: &str = "1, 2 or 3";

pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "1" | "true" | "on" | "yes" => Some(true),
        "0" | "false" | "off" | "no" => Some(false),
        _ => None,
    }
}

/// A target or a field with one of these in it is a slip, which would silently match nothing.
fn is_name(word: &str) -> bool {
    !word.is_empty() && !word.contains(|c: char| c.is_whitespace() || ",;=\"'".contains(c))
}

/// A filter of spans by target and level. As in `RUST_LOG`, a bare target means all its levels.
pub(crate) fn parse_filter(variable: &'static str, text: &str) -> Result<Targets, Error> {
    let level =
        |word: &str| Some(word.trim()).filter(|word| !word.is_empty())?.parse::<LevelFilter>().ok();
    let is_target = |word: &str| is_name(word) && !word.contains(['[', ']', '{', '}']);
    let add = |filter: Targets, directive: &str| match directive.split_once('=') {
        Some((target, word)) => {
            let level = level(word).filter(|_| is_target(target.trim()))?;
            Some(filter.with_target(target.trim(), level))
        }
        None => match level(directive) {
            Some(level) => Some(filter.with_default(level)),
            None => is_target(directive).then(|| filter.with_target(directive, LevelFilter::TRACE)),
        },
    };
    (list(text).next().and_then(|_| list(text).try_fold(Targets::new(), add)))
        .ok_or_else(|| refuse(variable, text, FILTER_FORMS))
}

/// `1` and `on` would pass for a level and a target, and then match nothing.
pub(crate) fn parse_gpu(text: &str) -> Result<Targets, Error> {
    match parse_boolean(text) {
        Some(false) => Ok(Targets::new()),
        _ if !cfg!(feature = "cuda") => {
            let problem = "needs the crate's `cuda` feature, which is not built in".into();
            Err(Error::Setting { variable: variable::GPU, problem })
        }
        Some(true) => Err(refuse(variable::GPU, text, GPU_FORMS)),
        None => parse_filter(variable::GPU, text),
    }
}

pub(crate) fn interval(every: Duration) -> Result<Duration, Error> {
    let valid = every >= Duration::from_millis(1);
    valid.then_some(every).ok_or_else(|| refuse(variable::INTERVAL, every, INTERVAL_FORMS))
}

pub(super) fn parse_interval(text: &str) -> Result<Option<Duration>, Error> {
    if parse_boolean(text) == Some(false) {
        return Ok(None);
    }
    let every = humantime::parse_duration(&text.to_lowercase());
    interval(every.map_err(|_| refuse(variable::INTERVAL, text, INTERVAL_FORMS))?).map(Some)
}

pub(crate) fn percentiles(mut all: Vec<f64>) -> Result<Vec<f64>, Error> {
    all.sort_by(f64::total_cmp);
    all.dedup();
    if (1..=MAX_PERCENTILES).contains(&all.len()) && all.iter().all(|&p| p > 0.0 && p <= 100.0) {
        Ok(all)
    } else {
        Err(refuse(variable::PERCENTILES, all, PERCENTILE_FORMS))
    }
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
    let mut fields: Vec<_> = fields.map(|field| field.as_ref().trim().to_owned()).collect();
    fields.sort();
    fields.dedup();
    if fields.len() <= MAX_LABELS && fields.iter().all(|field| is_name(field)) {
        Ok(fields)
    } else {
        let forms = "a comma list of up to 16 field names, such as route,status";
        Err(refuse(variable::GROUP_BY, fields.join(","), forms))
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

pub(super) fn parse_signals(text: &str) -> Result<bool, Error> {
    parse_boolean(text).ok_or_else(|| refuse(variable::SIGNALS, text, "on or off"))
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
