//! Every row of the latency table, with its charts' figures, as `assets/tree.js` reads it.

use serde::Serialize;

use super::blocks;
use super::shape::{Bins, CURVE_PERCENTILES, Curve};
use crate::Snapshot;
use crate::report::document::Value;
use crate::report::sections::latency::{self, Line};
use crate::report::text::plain;
use crate::report::{Options, number};

#[derive(Serialize)]
pub(super) struct Tree {
    headings: Vec<String>,
    percentiles: &'static [f64],
    /// A parent comes before its children.
    rows: Vec<Row>,
    #[serde(skip)]
    pub(super) short_key: Option<String>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    parent: Option<usize>,
    /// `None` for a row that is a part or another measure of its parent's calls.
    #[serde(rename = "self")]
    self_ns: Option<u128>,
    cells: Vec<Cell>,
    facts: String,
    /// The row's own measure first. Empty if it has no sample.
    curves: Vec<Curve>,
    /// Of the first curve's samples.
    bins: Option<Bins>,
}

/// Its text, the number that it sorts by, and its class.
#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Blank,
    Plain(String, serde_json::Number),
    Styled(String, serde_json::Number, &'static str),
}

impl Tree {
    pub(super) fn new(snapshot: &Snapshot, options: &Options) -> Self {
        latency::unabridged(snapshot, options, |mut headings, lines| {
            headings.push("total".into());
            let rows = lines.iter().map(|line| Row::new(snapshot, line)).collect();
            let short_key = latency::short_key(snapshot, lines.iter().map(|line| &line.row));
            Self { headings, percentiles: CURVE_PERCENTILES, rows, short_key }
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub(super) fn has_self_time(&self) -> bool {
        self.rows.iter().any(|row| row.self_ns > Some(0))
    }
}

impl Row {
    fn new(snapshot: &Snapshot, line: &Line<'_>) -> Self {
        let samples = line.samples;
        let total = if samples.is_empty() { Value::Blank } else { Value::Nanos(samples.sum_ns()) };
        let measures = match line.series {
            Some(series) if samples.is_empty() => vec![("each entry".into(), series.entry())],
            Some(series) => {
                let mut all = vec![("wall".to_owned(), samples), ("busy".into(), series.busy())];
                all.extend(series.gpu().map(|(device, time)| (format!("on gpu {device}"), time)));
                all.push(("wall, failed calls".into(), series.failed()));
                all.push(("wall, cancelled calls".into(), series.cancelled()));
                all.push((latency::SCHEDULED.into(), series.scheduled()));
                all
            }
            None => vec![(line.row.name.clone(), samples)],
        };
        let bins = measures.first().and_then(|(_, samples)| Bins::new(samples));
        let mut curves: Vec<_> =
            measures.into_iter().filter_map(|(name, of)| Curve::new(name, of)).collect();
        if let [wall, busy, ..] = &mut curves[..]
            && line.series.is_some_and(|series| !series.busy().is_empty())
            && wall.absorb(busy)
        {
            curves.remove(1);
        }
        Self {
            name: plain(&line.row.name),
            parent: line.parent,
            self_ns: line.node.map(|node| node.self_ns),
            cells: line.row.values.iter().chain([&total]).map(Cell::new).collect(),
            facts: plain(&facts(snapshot, line)),
            curves,
            bins,
        }
    }
}

/// What the row's cells leave out.
fn facts(snapshot: &Snapshot, line: &Line<'_>) -> String {
    const MOST_SITES: usize = 3;
    let samples = line.samples;
    let mut facts = vec![number::counted(samples.count(), "sample")];
    let times = [
        ("min", samples.min_ns()),
        ("mean", samples.mean_ns()),
        ("max", samples.max_ns()),
        ("stdev", samples.stdev_ns()),
    ];
    facts.extend(times.iter().filter_map(|&(of, ns)| Some(format!("{of} {}", number::time(ns?)))));
    if let Some(node) = line.node {
        let name = &snapshot.names[node.name_index];
        facts.extend((!name.target.is_empty()).then(|| format!("target {}", name.target)));
        facts.extend(name.sites.iter().take(MOST_SITES).map(|site| short_site(site).to_owned()));
        facts.extend((name.sites.len() > MOST_SITES).then(|| "…".to_owned()));
    }
    facts.join(" · ")
}

/// A dependency's file from the folder of its crate on, without the way to Cargo's cache.
fn short_site(site: &str) -> &str {
    let in_cache = site.split_once("/registry/src/").and_then(|(_, rest)| rest.split_once('/'));
    in_cache.map_or(site, |(_, rest)| rest)
}

impl Cell {
    fn new(value: &Value) -> Self {
        let key = match *value {
            Value::Count(number) | Value::Faults(number) | Value::RoughNanos(number) => {
                Some(number.into())
            }
            Value::ShortNanos { ns, .. } => Some(ns.into()),
            Value::Nanos(ns) => Some(u64::try_from(ns).unwrap_or(u64::MAX).into()),
            Value::Share(fraction) | Value::Rate(fraction) => {
                serde_json::Number::from_f64(fraction)
            }
            Value::Text(_) | Value::Figure(_) => Some(0.into()),
            Value::Blank | Value::Bar { .. } => None,
        };
        match (key, blocks::class(value)) {
            (None, _) => Self::Blank,
            (Some(key), None) => Self::Plain(plain(&value.to_string()), key),
            (Some(key), Some(class)) => Self::Styled(plain(&value.to_string()), key, class),
        }
    }
}
