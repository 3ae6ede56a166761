//! Spans that may have blocked an async runtime's thread.

use super::source::{Source, left_out};
use crate::analysis::blocking::{self, Blocking, THRESHOLD_NS};
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::number::time;

const MOST_LINES: usize = 3;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let mut found = blocking::find(source.snapshot);
    let threshold = time(THRESHOLD_NS);
    let title = |finding: &Blocking<'_>| source.titles.get(finding.name.key());
    if found.is_empty() {
        return Vec::new();
    }
    if source.detail == Detail::Brief {
        // Two names that each call the other can both seem to inherit; then both are shown.
        if !found[0].inherited {
            found.retain(|finding| !finding.inherited);
        }
        let lines = found.iter().take(MOST_LINES).map(|finding| {
            Block::Warning(format!(
                "if {} is async, it blocked its thread: one entry took {} (threshold {threshold})",
                title(finding),
                time(finding.longest_ns),
            ))
        });
        return lines
            .chain(left_out(found.len().saturating_sub(MOST_LINES), "such span"))
            .collect();
    }
    let mut blocks = vec![Block::Warning(format!(
        "These spans are entered repeatedly, as futures are at each poll, and stayed entered for \
         {threshold} or more. One that is async blocked its thread for that long, and every task \
         waiting for the thread. A synchronous span that is entered repeatedly looks the same, \
         and is harmless."
    ))];
    let rows = found.iter().map(|finding| {
        let values = vec![
            Value::time(Some(finding.longest_ns)),
            Value::Count(finding.long_entries),
            Value::Count(finding.name.entry.count()),
            Value::Text(if finding.inherited { "a span nested in it" } else { "itself" }.into()),
        ];
        Row::new(title(finding), values)
    });
    let long = format!("entries of {threshold} or more");
    blocks.extend(
        source.table(["name", "longest entry", &long, "all entries", "likely cause"], rows),
    );
    blocks
}
