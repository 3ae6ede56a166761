//! The call sites that `BUDGET` had no room for.

use std::cmp::Reverse;

use super::source::Source;
use crate::number::clock;
use crate::report::document::{Block, Row, Value};
use crate::snapshot::Stopped;
use crate::sorting::Sorting;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let mut stopped = Vec::from_iter(&source.snapshot.setup.stopped);
    stopped.order_by_key(|it| Reverse(it.calls_per_second));
    let row = |it: &Stopped| {
        let until = it.until_unix_us.map(clock).map_or(Value::Blank, Value::Figure);
        let values = vec![
            Value::Count(it.calls_per_second),
            Value::time(Some(it.mean_ns)),
            Value::Figure(clock(it.unix_us)),
            until,
            Value::Text(it.site.clone()),
        ];
        Row::new(source.titles.get((&it.span.0, &it.span.1)), values)
    };
    let headings = ["stopped", "calls/s", "mean", "from", "until", "site"];
    let mut blocks = source.table(headings, stopped.into_iter().map(row));
    if let Some(Block::Table(table)) = blocks.first_mut() {
        table.drop_blank_columns();
        let note = "to stay within TRACING_LATENCY_BUDGET, these stopped being timed. Their time is \
                    their parents' since, and their figures are from before";
        blocks.insert(0, Block::Note(note.into()));
    }
    blocks
}
