//! Names that stand for more than one place in the source, as `A::get` and `B::get` do.

use super::source::{Source, left_out};
use crate::report::document::{Block, Detail, Row, Value};
use crate::snapshot::Name;
use crate::sorting::Sorting;

const MOST_LINES: usize = 5;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let merged: Vec<_> = source.snapshot.names.iter().filter(|name| name.sites.len() > 1).collect();
    let title = |name: &Name| source.titles.get(name.key());
    if source.detail == Detail::Full {
        let row = |name: &&Name| Row::new(title(name), vec![Value::Text(list(name, 100))]);
        return source.table(["name", "call sites"], merged.iter().map(row));
    }
    let lines = merged.iter().take(MOST_LINES).map(|name| {
        let count = name.sites.len();
        Block::Footnote(format!("{} merges {count} call sites: {}", title(name), list(name, 4)))
    });
    lines.chain(left_out(merged.len().saturating_sub(MOST_LINES), "such name")).collect()
}

fn list(name: &Name, most: usize) -> String {
    let mut sites: Vec<_> = name.sites.iter().map(String::as_str).collect();
    sites.order_by_key(|site| site.rsplit_once(':').map(|(file, line)| (file, line.len(), line)));
    if sites.len() > most {
        sites.truncate(most);
        sites.push("…");
    }
    sites.join(", ")
}
