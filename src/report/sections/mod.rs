//! What a report for people says, a file per section. To add one, add its function to [`ORDER`].

mod blocking;
mod devices;
mod empty;
pub(super) mod latency;
pub(super) mod losses;
mod outcomes;
mod sites;
mod slowest;
mod tail;
pub(super) mod work;

use super::Options;
use super::document::{Block, Detail, Row, Section, Table};
use super::number::counted;
use super::titles::Titles;
use crate::Snapshot;

/// What every section is made from.
struct Source<'a> {
    snapshot: &'a Snapshot,
    options: &'a Options,
    detail: Detail,
    titles: Titles<'a>,
}

/// Makes a section's blocks: none if it has nothing to say at this level of detail.
type Build = fn(&Source<'_>) -> Vec<Block>;

const ORDER: &[(&str, Build)] = &[
    ("Latency", latency::blocks),
    ("The tail", tail::blocks),
    ("Blocked threads", blocking::blocks),
    ("Outcomes", outcomes::blocks),
    ("Slowest calls", slowest::blocks),
    ("GPU devices", devices::blocks),
    ("Throughput", work::throughput::blocks),
    ("Transfers", work::transfers::blocks),
    ("Crossover", work::crossover::blocks),
    ("Bottlenecks", work::bottlenecks::blocks),
    ("Merged call sites", sites::blocks),
    ("Losses and open spans", losses::blocks),
];

/// The sections that have something to say, in order. The first is always the latency table's.
pub(super) fn all(snapshot: &Snapshot, options: &Options, detail: Detail) -> Vec<Section> {
    with_titles(snapshot, options, detail, Titles::new(snapshot))
}

/// As [`all`], calling each name what `titles` does.
pub(super) fn with_titles(
    snapshot: &Snapshot,
    options: &Options,
    detail: Detail,
    titles: Titles<'_>,
) -> Vec<Section> {
    let source = Source { snapshot, options, detail, titles };
    let sections = ORDER.iter().map(|&(title, build)| Section { title, blocks: build(&source) });
    sections.filter(|section| !section.blocks.is_empty()).collect()
}

impl Source<'_> {
    /// The most rows in one table.
    fn most_rows(&self) -> usize {
        match self.detail {
            Detail::Brief => 60,
            Detail::Full => 500,
        }
    }

    /// A table of as many of `rows` as there is room for, with its small print. None without rows.
    fn table<S: ToString>(
        &self,
        headings: impl IntoIterator<Item = S>,
        rows: impl IntoIterator<Item = Row>,
    ) -> Vec<Block> {
        let mut rows = rows.into_iter();
        let table = Table::new(headings, rows.by_ref().take(self.most_rows()).collect());
        if table.rows.is_empty() {
            return Vec::new();
        }
        let key = table.key();
        [Some(Block::Table(table)), key, left_out(rows.count(), "row")]
            .into_iter()
            .flatten()
            .collect()
    }
}

/// Says how many of something there was no room for, if any.
fn left_out(count: usize, noun: &str) -> Option<Block> {
    let text = format!("{} left out; the JSON report has everything", counted(count as u64, noun));
    (count > 0).then_some(Block::Footnote(text))
}
