//! The slowest calls of each name, with what it takes to find them in a log.

use std::cmp::Reverse;

use super::source::Source;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::text;
use crate::sorting::Sorting;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    if source.detail == Detail::Brief {
        return Vec::new();
    }
    let mut names: Vec<_> = source.snapshot.names.iter().collect();
    names.order_by_key(|name| Reverse(name.slowest.first().map(|call| call.wall_ns)));
    let calls =
        names.into_iter().flat_map(|name| name.slowest.iter().map(move |call| (name, call)));
    let has_fields = calls.clone().any(|(_, call)| !call.fields.is_empty());
    let rows = calls.map(|(name, call)| {
        let outcome = match (call.failed, call.cancelled) {
            (true, _) => "failed",
            (_, true) => "cancelled",
            _ => "ok",
        };
        let mut values = vec![
            Value::time(Some(call.wall_ns)),
            Value::Text(humantime::format_rfc3339_millis(call.ended()).to_string()),
            Value::Text(call.thread.clone()),
            Value::Text(text::labels(&call.labels)),
            Value::Text(outcome.into()),
        ];
        values.extend(has_fields.then(|| Value::Text(text::fields(&call.fields))));
        Row::new(source.titles.get(name.key()), values)
    });
    let headings = ["name", "wall", "ended", "thread", "labels", "outcome"];
    source.table(headings.into_iter().chain(has_fields.then_some("fields")), rows)
}
