//! What the numbers leave out: lost samples, and calls that are still open.

use std::cmp::Reverse;

use super::source::Source;
use super::{precision, work};
use crate::number::{age, counted, grouped};
use crate::report::Options;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::text::plain;
use crate::report::titles::Titles;
use crate::snapshot::Name;
use crate::sorting::Sorting;
use crate::{Losses, Snapshot};

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let snapshot = source.snapshot;
    let losses = &snapshot.losses;
    if source.detail == Detail::Brief {
        let lost: Vec<_> = lines(snapshot, &source.titles).map(Block::Warning).collect();
        if lost.is_empty() {
            return vec![Block::Note(status(snapshot, source.options, &source.titles))];
        }
        return lost
            .into_iter()
            .chain(unfinished(snapshot, &source.titles).map(Block::Note))
            .collect();
    }
    let rows =
        losses.iter().map(|(loss, count)| Row::new(loss.to_string(), vec![Value::Faults(count)]));
    let mut blocks = source.table(["loss", "count"], rows);
    if lines(snapshot, &source.titles).next().is_none() {
        blocks.push(Block::Note(format!("Nothing was lost{}.", up_to(source.options))));
    }
    blocks.extend(details(snapshot, &source.titles).map(Block::Warning));
    blocks.extend(gpu_state(snapshot).map(Block::Warning));
    let rows = open(snapshot).into_iter().map(|name| {
        let values = vec![Value::Count(name.in_flight), Value::time(name.oldest_open_ns)];
        Row::new(source.titles.get(name.key()), values)
    });
    blocks.extend(source.table(["still open", "calls", "age of the oldest"], rows));
    blocks
}

/// The losses, and what else there is to say of them. None if nothing was lost.
pub(in crate::report) fn lines(
    snapshot: &Snapshot,
    titles: &Titles<'_>,
) -> impl Iterator<Item = String> + use<> {
    line(&snapshot.losses).into_iter().chain(details(snapshot, titles))
}

fn details(snapshot: &Snapshot, titles: &Titles<'_>) -> impl Iterator<Item = String> + use<> {
    work::refusals(snapshot).into_iter().chain(precision::line(snapshot, titles))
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

/// What was lost, is pending or is still open, in one line, if anything is.
pub(crate) fn status_if_notable(snapshot: &Snapshot, options: &Options) -> Option<String> {
    let titles = Titles::new(snapshot);
    let notable =
        lines(snapshot, &titles).next().is_some() || unfinished(snapshot, &titles).is_some();
    notable.then(|| plain(&status(snapshot, options, &titles)))
}

/// What was lost or is pending, in one line, without the open spans. `None` if nothing is.
pub(crate) fn loss_line(snapshot: &Snapshot) -> Option<String> {
    let titles = Titles::new(snapshot);
    lines(snapshot, &titles).chain(gpu_state(snapshot)).reduce(|all, next| format!("{all}; {next}"))
}

/// How far "nothing lost" can be vouched for.
fn up_to(options: &Options) -> &'static str {
    if options.before_last_export { " before the last OTLP export" } else { "" }
}

fn status(snapshot: &Snapshot, options: &Options, titles: &Titles<'_>) -> String {
    let nothing = || format!("nothing lost{}", up_to(options));
    let lost = lines(snapshot, titles).reduce(|all, next| format!("{all}; {next}"));
    let mut status = lost.unwrap_or_else(nothing);
    status.extend(unfinished(snapshot, titles).map(|unfinished| format!("; {unfinished}")));
    status
}

/// The GPU's state and the open calls. `None` if there is nothing to say of either.
fn unfinished(snapshot: &Snapshot, titles: &Titles<'_>) -> Option<String> {
    let open = open(snapshot);
    let still_open = open.first().map(|oldest| {
        let count = open.iter().fold(0, |sum, name| name.in_flight.saturating_add(sum));
        let detail = |ns| format!(" (oldest: {}, {})", titles.get(oldest.key()), age(ns));
        let detail = oldest.oldest_open_ns.map(detail).unwrap_or_default();
        format!("{} still open{detail}", counted(count, "span"))
    });
    gpu_state(snapshot).into_iter().chain(still_open).reduce(|gpu, open| format!("{gpu}; {open}"))
}

/// The names with open calls, oldest first.
fn open(snapshot: &Snapshot) -> Vec<&Name> {
    let mut open: Vec<_> = snapshot.names.iter().filter(|name| name.in_flight > 0).collect();
    open.order_by_key(|name| Reverse(name.oldest_open_ns));
    open
}
