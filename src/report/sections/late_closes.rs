//! Async spans that often closed long after their last poll, and so may have been cancelled.

use std::cmp::Reverse;

use super::source::Source;
use crate::number::{counted, grouped, listed, time};
use crate::report::document::{Block, Detail, Row, Value};
use crate::sorting::Sorting;

/// Late closes are worth a line once they are one in this many of a name's calls.
const ONE_IN: u64 = 100;
const MOST_OTHERS: usize = 2;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let names = source.snapshot.names.iter().zip(source.snapshot.completed_by_name());
    let mut found: Vec<_> = names
        .map(|(name, completed)| (name, &name.late_closes, completed))
        .filter(|(_, late, completed)| {
            !late.is_empty() && late.count().saturating_mul(ONE_IN) >= *completed
        })
        .map(|(name, late, completed)| (source.titles.get(name.key()), late, completed))
        .collect();
    found.order_by_key(|(_, late, _)| Reverse((late.count(), late.sum_ns())));
    let Some(((title, late, completed), others)) = found.split_first() else { return Vec::new() };

    let others: Vec<_> = others.iter().map(|(title, ..)| title.clone()).collect();
    let others = match listed(&others, MOST_OTHERS) {
        _ if others.is_empty() => String::new(),
        others => format!(" (so did calls of {others})"),
    };
    let mut blocks = vec![Block::Warning(format!(
        "{} of {} of {title} closed late, typically {} after their last poll{others}. Either the \
         future was dropped while it waited, and a cancelled call is counted as a short success, \
         or a clone of the span was kept. To know, wrap the future in tracing_latency::timed, or \
         use the tower feature's RequestLayer",
        grouped(late.count(), ','),
        // A snapshot can fall between a call's two samples.
        counted(late.count().max(*completed), "call"),
        time(late.percentile_ns(50.0).unwrap_or_default()),
    ))];
    if source.detail == Detail::Full {
        let rows = found.iter().map(|(title, late, completed)| {
            let values = vec![
                Value::Count(*completed),
                Value::Count(late.count()),
                Value::time(late.percentile_ns(50.0)),
                Value::time(late.max_ns()),
            ];
            Row::new(title.clone(), values)
        });
        let headings = ["name", "completed", "closed late", "typical gap", "longest gap"];
        blocks.extend(source.table(headings, rows));
    }
    blocks
}
