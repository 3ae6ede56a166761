//! The sections on declared work.

mod advice;
pub(super) mod bottlenecks;
pub(super) mod crossover;
pub(in crate::report) mod figures;
pub(super) mod throughput;
pub(super) mod transfers;

use crate::Snapshot;
use crate::number::counted;
use crate::report::titles::Titles;

/// The most lines that a section takes in a terminal.
const MOST_LINES: usize = 3;

/// Names each work field that had bad values, once. `None` if none had.
pub(in crate::report) fn refusals(snapshot: &Snapshot) -> Option<String> {
    const MOST_NAMED: usize = 10;
    let titles = Titles::new(snapshot);
    let each = snapshot.names.iter().flat_map(|name| {
        let title = titles.get(name.key());
        name.work.refused.iter().map(move |(field, refused)| {
            format!(
                "ignored {field} of {title} {}: {}",
                counted(refused.count, "time"),
                refused.first
            )
        })
    });
    let mut each: Vec<_> = each.collect();
    if each.len() > MOST_NAMED {
        let more = each.split_off(MOST_NAMED).len();
        each.push(format!("the JSON report names {more} more"));
    }
    (!each.is_empty()).then(|| each.join("; "))
}
