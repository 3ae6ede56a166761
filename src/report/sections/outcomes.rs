//! How calls ended, by name.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::source::Source;
use super::tail;
use crate::analysis::why::{Lead, Sign};
use crate::number::{self, counted, listed};
use crate::report::document::{Block, Detail, Row, Value};
use crate::snapshot::SpanName;
use crate::sorting::Sorting;
use crate::{Distribution, Series, Snapshot, Summary};

const MOST_OTHERS: usize = 2;

/// A way to end other than success.
struct Outcome {
    word: &'static str,
    calls: fn(&Series) -> &Distribution,
    why_apart: &'static str,
}

const FAILED: Outcome = Outcome {
    word: "failed",
    calls: Series::failed,
    why_apart: "Failed calls apart, since fast failures flatter a percentile:",
};

const CANCELLED: Outcome = Outcome {
    word: "cancelled",
    calls: Series::cancelled,
    why_apart: "Cancelled calls apart. They were dropped before they finished, and these are their \
                times until then:",
};

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let any_cancelled = source.snapshot.cells().any(|cell| !cell.cancelled.is_empty());
    if source.detail == Detail::Brief {
        return any_cancelled.then(|| cancellations(source)).flatten().into_iter().collect();
    }
    let mut summaries = Vec::from_iter(source.summaries());
    if summaries.is_empty() {
        return Vec::new();
    }
    summaries.order_by_key(|each| {
        Reverse((each.failed().count(), each.cancelled().count(), each.completed()))
    });
    let outcomes: &[_] = if any_cancelled { &[FAILED, CANCELLED] } else { &[FAILED] };

    let mut blocks = vec![Block::Note(format!(
        "Uptime: {}. Completed calls include failed and cancelled ones. The recent median is that \
         of the last 100 calls.",
        number::age(source.snapshot.elapsed_ns)
    ))];
    let headings = (["name", "started", "completed"].into_iter())
        .chain(outcomes.iter().map(|outcome| outcome.word))
        .chain(["in flight", "success rate", "recent median"]);
    let rows = summaries.iter().map(|each| row(source, each, counts(each, outcomes)));
    blocks.extend(source.table(headings, rows));
    blocks.extend(outcomes.iter().flat_map(|outcome| apart(source, &summaries, outcome)));
    blocks
}

/// The outermost name with cancelled calls, and how long they had run.
fn cancellations(source: &Source<'_>) -> Option<Block> {
    let Snapshot { names, paths, .. } = source.snapshot;
    let mut depths = HashMap::new();
    for path in paths.iter().filter(|path| path.cells.iter().any(|it| !it.cancelled.is_empty())) {
        let depth =
            std::iter::successors(path.place.parent(), |&at| paths[at].place.parent()).count();
        let least = depths.entry(names[path.name].key()).or_insert(depth);
        *least = depth.min(*least);
    }
    let mut summaries = Vec::from_iter(source.summaries());
    summaries.retain(|each| !each.cancelled().is_empty());
    // A call takes its children down with it, and has run for longer than they have.
    summaries.order_by_key(|each| {
        let weight = Reverse((each.cancelled().count(), each.cancelled().sum_ns()));
        (depths.get(&each.details.key()).copied(), weight)
    });
    let (most, others) = summaries.split_first()?;
    if has_a_finding(source, most) {
        return None;
    }
    let mut line = format!(
        "{} was cancelled in {} of its calls ({}), typically after {}",
        source.titles.get(most.details.key()),
        number::percent(most.cancelled().count() as f64 / most.completed() as f64, 2),
        counted(most.cancelled().count(), "call"),
        number::time(most.cancelled().percentile_ns(50.0)?),
    );
    let others = Vec::from_iter(others.iter().map(|each| source.titles.get(each.details.key())));
    if !others.is_empty() {
        line += &format!("; {} had cancelled calls too", listed(&others, MOST_OTHERS));
    }
    Some(Block::Note(line))
}

/// Whether a finding has told of all its cancelled calls.
fn has_a_finding(source: &Source<'_>, summary: &Summary) -> bool {
    let count = summary.cancelled().count();
    let is_it = |(target, name): &SpanName| summary.details.key() == (target, name);
    let says_it = |it: &Lead| matches!(&it.sign, Sign::Cancelled(span, told) if *told == count && is_it(span));
    let mut shown = source.explanations().iter().take(tail::MOST_IN_BRIEF);
    shown.any(|it| it.leads.iter().any(says_it))
}

fn row(source: &Source<'_>, summary: &Summary, values: Vec<Value>) -> Row {
    Row::new(source.titles.get(summary.details.key()), values)
}

fn counts(summary: &Summary, outcomes: &[Outcome]) -> Vec<Value> {
    let mut values = vec![Value::Count(summary.started()), Value::Count(summary.completed())];
    values.extend(outcomes.iter().map(|outcome| Value::Faults((outcome.calls)(summary).count())));
    values.extend([
        Value::Count(summary.in_flight()),
        summary.success_rate().map_or(Value::Blank, Value::Rate),
        summary.recent_median().map_or(Value::Blank, |median| Value::Nanos(median.as_nanos())),
    ]);
    values
}

/// The times of the calls that ended this way, beside those of the calls that succeeded.
fn apart(source: &Source<'_>, summaries: &[&Summary], outcome: &Outcome) -> Vec<Block> {
    let Outcome { word, calls, why_apart } = *outcome;
    let mut summaries: Vec<_> = summaries.iter().filter(|each| !calls(each).is_empty()).collect();
    if summaries.is_empty() {
        return Vec::new();
    }
    summaries.order_by_key(|each| Reverse(calls(each).count()));
    let headings = (["name", word].map(String::from).into_iter())
        .chain(["p50", "p99", "max"].map(|figure| format!("{word} {figure}")))
        .chain(["succeeded p50", "succeeded p99"].map(String::from));
    let rows = summaries.into_iter().map(|each| {
        let values = vec![
            Value::Faults(calls(each).count()),
            Value::percentile(calls(each), 50.0),
            Value::percentile(calls(each), 99.0),
            Value::time(calls(each).max_ns()),
            Value::percentile(each.succeeded(), 50.0),
            Value::percentile(each.succeeded(), 99.0),
        ];
        row(source, each, values)
    });
    std::iter::once(Block::Note(why_apart.into())).chain(source.table(headings, rows)).collect()
}
