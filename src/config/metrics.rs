//! The settings that shape metrics, for Prometheus and OTLP alike.

use std::time::Duration;

use super::text::{list, refuse};
use super::values::parse_duration;
use super::variable;
use crate::Error;
use crate::snapshot::Measure;
use crate::sorting::distinct;

const MAX_BUCKETS: usize = 64;
const BUCKET_FORMS: &str = "up to 64 durations above 0, each with its unit, such as 50ms,300ms,1s";

/// In nanoseconds and in rising order, with each once.
pub(crate) fn buckets(bounds: Vec<Duration>) -> Result<Vec<u64>, Error> {
    let in_ns = |bound: &Duration| u64::try_from(bound.as_nanos()).ok().filter(|&ns| ns > 0);
    let all = bounds.iter().map(in_ns).collect::<Option<Vec<_>>>().map(distinct);
    let all = all.filter(|all| (1..=MAX_BUCKETS).contains(&all.len()));
    all.ok_or_else(|| refuse(variable::BUCKETS, bounds, BUCKET_FORMS))
}

pub(super) fn parse_buckets(text: &str) -> Result<Vec<u64>, Error> {
    let bounds = list(text).map(parse_duration).collect::<Option<_>>();
    (bounds.and_then(|bounds| buckets(bounds).ok()))
        .ok_or_else(|| refuse(variable::BUCKETS, text, BUCKET_FORMS))
}

/// In lower case and in the order of reports, with each once.
pub(crate) fn measures(names: impl Iterator<Item = impl AsRef<str>>) -> Result<Vec<String>, Error> {
    let names = Vec::from_iter(names.map(|name| name.as_ref().trim().to_ascii_lowercase()));
    let known = Vec::from_iter(Measure::exported().map(|(measure, _)| measure.to_string()));
    if names.is_empty() || names.iter().any(|name| !known.contains(name)) {
        let (most, last) = known.split_at(known.len() - 1);
        let forms = format!("a comma list of {} and {}", most.join(", "), last[0]);
        return Err(refuse(variable::MEASURES, names.join(","), &forms));
    }
    Ok(known.into_iter().filter(|name| names.contains(name)).collect())
}
