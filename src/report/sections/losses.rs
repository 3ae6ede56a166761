//! What the numbers leave out: lost samples, and calls that are still open.

use std::cmp::Reverse;

use super::Source;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::number::{age, counted, grouped};
use crate::report::titles::Titles;
use crate::snapshot::Name;
use crate::{Losses, Snapshot};

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let snapshot = source.snapshot;
    let losses = &snapshot.losses;
    if source.detail == Detail::Brief {
        let status = status(snapshot, &source.titles);
        return vec![if losses.is_empty() { Block::Note(status) } else { Block::Warning(status) }];
    }
    let rows =
        losses.iter().map(|(loss, count)| Row::new(loss.to_string(), vec![Value::Faults(count)]));
    let mut blocks = source.table(["loss", "count"], rows);
    if losses.is_empty() {
        blocks.push(Block::Note("Nothing was lost.".into()));
    }
    blocks.extend(gpu_state(snapshot).map(Block::Warning));
    let rows = open(snapshot).into_iter().map(|name| {
        let values = vec![Value::Count(name.in_flight), Value::time(name.oldest_open_ns)];
        Row::new(source.titles.get(name.key()), values)
    });
    blocks.extend(source.table(["still open", "calls", "age of the oldest"], rows));
    blocks
}

/// Every loss in one line. `None` if there was none.
pub(in crate::report) fn line(losses: &Losses) -> Option<String> {
    let each: Vec<_> =
        losses.iter().map(|(loss, count)| format!("{loss}: {}", grouped(count, ','))).collect();
    (!each.is_empty()).then(|| format!("losses: {}", each.join("; ")))
}

/// The GPU samples that are still to come, and why others failed. `None` if there are neither.
pub(in crate::report) fn gpu_state(snapshot: &Snapshot) -> Option<String> {
    let pending = Some(snapshot.gpu_pending()).filter(|&count| count > 0);
    let pending = pending.map(|count| format!("{} pending", counted(count, "GPU sample")));
    let problem = snapshot.gpu_problem().map(|problem| format!("GPU timing failed: {problem}"));
    pending.into_iter().chain(problem).reduce(|both, problem| format!("{both}; {problem}"))
}

/// The losses and the open calls in one line, if there are any of either.
pub(in crate::report) fn status_if_notable(snapshot: &Snapshot) -> Option<String> {
    let notable =
        !snapshot.losses.is_empty() || !open(snapshot).is_empty() || gpu_state(snapshot).is_some();
    notable.then(|| status(snapshot, &Titles::new(snapshot)))
}

fn status(snapshot: &Snapshot, titles: &Titles<'_>) -> String {
    let mut status = line(&snapshot.losses).unwrap_or_else(|| "nothing lost".into());
    status.extend(gpu_state(snapshot).map(|state| format!("; {state}")));
    let open = open(snapshot);
    if let Some(oldest) = open.first() {
        let count = open.iter().fold(0, |sum, name| name.in_flight.saturating_add(sum));
        status += &format!("; {} still open", counted(count, "span"));
        if let Some(ns) = oldest.oldest_open_ns {
            status += &format!(" (oldest: {}, {})", titles.get(oldest.key()), age(ns));
        }
    }
    status
}

/// The names with open calls, oldest first.
fn open(snapshot: &Snapshot) -> Vec<&Name> {
    let mut open: Vec<_> = snapshot.names.iter().filter(|name| name.in_flight > 0).collect();
    open.sort_by_key(|name| Reverse(name.oldest_open_ns));
    open
}
