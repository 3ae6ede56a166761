//! What every section is made from, and how many rows it may have.

use std::cell::OnceCell;

use crate::Snapshot;
use crate::analysis::why::Explanation;
use crate::report::Options;
use crate::report::document::{Block, Detail, Row, Table};
use crate::report::number::counted;
use crate::report::titles::Titles;

/// What every section is made from.
pub(super) struct Source<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) options: &'a Options,
    pub(super) detail: Detail,
    pub(super) titles: Titles<'a>,
    explanations: OnceCell<Vec<Explanation>>,
}

impl<'a> Source<'a> {
    pub(super) fn new(
        snapshot: &'a Snapshot,
        options: &'a Options,
        detail: Detail,
        titles: Titles<'a>,
    ) -> Self {
        Self { snapshot, options, detail, titles, explanations: OnceCell::new() }
    }

    pub(super) fn explanations(&self) -> &[Explanation] {
        self.explanations.get_or_init(|| self.snapshot.explanations())
    }

    /// The most rows in one table.
    pub(super) fn most_rows(&self) -> usize {
        match self.detail {
            Detail::Brief => 60,
            Detail::Full => 500,
        }
    }

    /// A table of as many of `rows` as there is room for, with its small print. None without rows.
    pub(super) fn table<S: ToString>(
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
pub(super) fn left_out(count: usize, noun: &str) -> Option<Block> {
    let text = format!("{} left out; the JSON report has everything", counted(count as u64, noun));
    (count > 0).then_some(Block::Footnote(text))
}
