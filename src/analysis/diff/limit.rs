//! The limits of a gate, as people type them: `p99=10%`, `handle:p99=50ms`, `retry:p99=off`.

use super::{Metric, Statistic};
use crate::analysis::select::Pattern;
use crate::snapshot::{Measure, Unit};

const FORMS: &str = "use [NAME:]METRIC=LIMIT, such as p99=10% or handle:p99=50ms";

/// How far one metric may go, for every span or for those with a name.
#[derive(Debug, Clone)]
pub(crate) struct Limit {
    pub(super) names: Option<Pattern>,
    /// One, or for a bare `throughput` each unit, of which a span takes the first that it declares.
    pub(super) metrics: Vec<Metric>,
    /// `None` exempts these names from earlier and from general limits on the metric.
    pub(super) bound: Option<Bound>,
    /// As it was typed.
    pub(super) text: String,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Bound {
    /// The fraction by which the metric may get worse.
    Change(f64),
    /// The worst value that it may have, in the metric's own unit.
    Budget(f64),
}

impl Limit {
    /// Reads a comma list. A comma that comes before a limit's `=` is part of a span's name.
    pub(super) fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        let (mut limits, mut start) = (Vec::new(), 0);
        for end in text.match_indices(',').map(|(at, _)| at).chain([text.len()]) {
            let piece = text[start..end].trim();
            if piece.contains('=') || (end == text.len() && !piece.is_empty()) {
                limits.push(Self::parse(piece).map_err(|why| format!("{piece:?}: {why}"))?);
            } else if !piece.is_empty() {
                continue;
            }
            start = end + 1;
        }
        if limits.is_empty() { Err(FORMS.into()) } else { Ok(limits) }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (subject, amount) = text.rsplit_once('=').ok_or(FORMS)?;
        let (names, metric) = match subject.rsplit_once(':') {
            Some((names, _)) if names.trim().is_empty() => return Err(FORMS.into()),
            Some((names, metric)) => (Some(Pattern::new(names)), metric),
            None => (None, subject),
        };
        let [metric, amount] = [metric, amount].map(|word| word.trim().to_lowercase());
        let (metrics, bound) = match parse_units(&metric) {
            Some(units) => parse_throughput(units, &amount)?,
            None => {
                let metric = parse_metric(&metric)?;
                (vec![metric], parse_bound(metric, &amount)?)
            }
        };
        Ok(Self { names, metrics, bound, text: text.to_owned() })
    }
}

fn parse_metric(text: &str) -> Result<Metric, String> {
    match text {
        "count" => return Ok(Metric::Count),
        "self" => return Ok(Metric::SelfTime),
        "cpu" => return Ok(Metric::Time(Measure::Cpu, Statistic::Mean)),
        _ => {}
    }
    let gated = Measure::ALL.iter().filter(|measure| measure.definition().is_gated);
    let prefixes = Vec::from_iter(gated.map(|&measure| (measure, format!("{measure}."))));
    let prefixed =
        prefixes.iter().find_map(|(measure, prefix)| Some((*measure, text.strip_prefix(prefix)?)));
    let (measure, word) = prefixed.unwrap_or((Measure::Wall, text));
    let percentile = word.strip_prefix('p').and_then(|number| number.parse().ok());
    let statistic = match (word, percentile) {
        ("mean", _) => Statistic::Mean,
        ("min", _) => Statistic::Min,
        ("total", _) => Statistic::Total,
        ("max", _) | (_, Some(100.0)) => Statistic::Max,
        (_, Some(p)) if p > 0.0 && p < 100.0 => Statistic::Percentile(p),
        _ => {
            let others = prefixes.into_iter().filter(|(measure, _)| *measure != Measure::Wall);
            let mut others = Vec::from_iter(others.map(|(_, prefix)| prefix));
            let (last, most) = (others.pop().unwrap_or_default(), others.join(", "));
            return Err(format!(
                "{text:?} is not a metric; use a percentile such as p99.9, mean, min, max or \
                 total, with {most} or {last} in front for those measures, or count, self or \
                 throughput"
            ));
        }
    };
    Ok(Metric::Time(measure, statistic))
}

fn parse_bound(metric: Metric, text: &str) -> Result<Option<Bound>, String> {
    if text == "off" {
        return Ok(None);
    }
    let bound = match text.strip_suffix('%') {
        Some(_) if matches!(metric, Metric::Time(_, Statistic::Max)) => {
            return Err("a maximum is one sample, so its change cannot be told from noise; give \
                        it a budget such as max=2s, or use a percentile"
                .into());
        }
        Some(percent) => amount(percent).map(|percent| Bound::Change(percent / 100.0)),
        None if metric == Metric::Count => amount(text).map(Bound::Budget),
        None => humantime::parse_duration(text).ok().map(|t| Bound::Budget(t.as_nanos() as f64)),
    };
    let budget = if metric == Metric::Count { "a number of calls" } else { "a time such as 50ms" };
    let refusal =
        || format!("{text:?} is not a limit; use a percentage such as 10%, {budget}, or off");
    bound.map(Some).ok_or_else(refusal)
}

fn parse_units(metric: &str) -> Option<Vec<Unit>> {
    let named = |unit: &Unit| {
        [format!("{unit}/s").to_lowercase(), "throughput".into()].contains(&metric.into())
    };
    Some(Unit::ALL.into_iter().filter(named).collect()).filter(|units: &Vec<_>| !units.is_empty())
}

/// A floor such as `2gb/s` says which unit is meant.
fn parse_throughput(units: Vec<Unit>, text: &str) -> Result<(Vec<Metric>, Option<Bound>), String> {
    if text == "off" || text.ends_with('%') {
        let bound = parse_bound(Metric::Throughput(units[0]), text)?;
        if matches!(bound, Some(Bound::Change(1.0..))) {
            return Err(
                "a throughput cannot fall by more than 100%, so this could never fail".into()
            );
        }
        return Ok((units.into_iter().map(Metric::Throughput).collect(), bound));
    }
    let endings = [("flop/s", Unit::Flops), ("flops", Unit::Flops), ("b/s", Unit::Bytes)];
    let mut endings =
        endings.into_iter().chain([("elements/s", Unit::Elements), ("/s", Unit::Elements)]);
    let floor = endings.find_map(|(ending, unit)| {
        let number = text.strip_suffix(ending).filter(|_| units.contains(&unit))?.trim_end();
        let mut prefixes = (1..).zip(['k', 'm', 'g', 't', 'p']);
        let scaled =
            prefixes.find_map(|(power, prefix)| Some((number.strip_suffix(prefix)?, power)));
        let (number, power) = scaled.unwrap_or((number, 0));
        Some((
            vec![Metric::Throughput(unit)],
            Some(Bound::Budget(amount(number)? * 1e3f64.powi(power))),
        ))
    });
    let forms = "a percentage such as 5%, a floor such as 2M/s, 2GB/s or 2GFLOP/s, or off";
    floor.ok_or_else(|| format!("{text:?} is not a limit on this throughput; use {forms}"))
}

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}
