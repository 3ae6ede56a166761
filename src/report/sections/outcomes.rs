//! How calls ended, by name.

use std::cmp::Reverse;

use super::source::Source;
use crate::Summary;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::number;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    if source.detail == Detail::Brief {
        return Vec::new();
    }
    let mut summaries = source.snapshot.summaries();
    if summaries.is_empty() {
        return Vec::new();
    }
    summaries.sort_by_key(|summary| Reverse((summary.failed().count(), summary.completed())));
    let row =
        |summary: &Summary, values| Row::new(source.titles.get(summary.details.key()), values);

    let mut blocks = vec![Block::Note(format!(
        "Uptime: {}. Completed calls include failed and cancelled ones. The recent median is that \
         of the last 100 calls.",
        number::age(source.snapshot.elapsed_ns)
    ))];
    let headings =
        ["name", "started", "completed", "failed", "in flight", "success rate", "recent median"];
    blocks.extend(source.table(headings, summaries.iter().map(|each| row(each, counts(each)))));

    summaries.retain(|summary| !summary.failed().is_empty());
    if !summaries.is_empty() {
        blocks.push(Block::Note(
            "Failed calls apart, since fast failures flatter a percentile:".into(),
        ));
        let headings = [
            "name",
            "failed",
            "failed p50",
            "failed p99",
            "failed max",
            "succeeded p50",
            "succeeded p99",
        ];
        blocks.extend(source.table(headings, summaries.iter().map(|each| row(each, times(each)))));
    }
    blocks
}

fn counts(summary: &Summary) -> Vec<Value> {
    vec![
        Value::Count(summary.started()),
        Value::Count(summary.completed()),
        Value::Faults(summary.failed().count()),
        Value::Count(summary.in_flight()),
        summary.success_rate().map_or(Value::Blank, Value::Rate),
        summary.recent_median().map_or(Value::Blank, |median| Value::Nanos(median.as_nanos())),
    ]
}

fn times(summary: &Summary) -> Vec<Value> {
    let (failed, succeeded) = (summary.failed(), summary.succeeded());
    vec![
        Value::Faults(failed.count()),
        Value::percentile(failed, 50.0),
        Value::percentile(failed, 99.0),
        Value::time(failed.max_ns()),
        Value::percentile(succeeded, 50.0),
        Value::percentile(succeeded, 99.0),
    ]
}
