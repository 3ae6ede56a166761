//! Which series have fewer digits than were asked for, because memory ran short.

use std::cmp::Reverse;

use crate::report::number::{counted, grouped};
use crate::report::text;
use crate::report::titles::Titles;
use crate::snapshot::Cell;
use crate::{Distribution, Snapshot};

const MOST_NAMES: usize = 3;

/// What one name has lost.
#[derive(Clone, Default)]
struct Lowered<'a> {
    label_sets: u64,
    /// Those with fewer digits, and the fewest that any measure of the name has.
    lowered: Vec<&'a Cell>,
    digits: Option<u8>,
}

/// Names what lost precision, in one line. `None` if nothing did.
pub(in crate::report) fn line(snapshot: &Snapshot, titles: &Titles<'_>) -> Option<String> {
    let asked = snapshot.digits?;
    let fewer =
        |of: &Distribution| Some(of.geometry().digits()).filter(|&d| d < asked && !of.is_empty());
    let start =
        |name: &crate::snapshot::Name| Lowered { digits: fewer(&name.entry), ..Lowered::default() };
    let mut by_name: Vec<_> = snapshot.names.iter().map(start).collect();
    for (name, cell) in snapshot.paths.iter().flat_map(|p| p.cells.iter().map(|c| (p.name, c))) {
        let (digits, name) = (cell.histograms().filter_map(fewer).min(), &mut by_name[name]);
        name.label_sets += 1;
        name.lowered.extend(digits.map(|_| cell));
        name.digits = name.digits.into_iter().chain(digits).min();
    }
    let mut all: Vec<_> = snapshot
        .names
        .iter()
        .zip(by_name)
        .filter_map(|(name, lost)| Some((name, lost.digits?, lost)))
        .collect();
    all.sort_by_key(|(_, digits, lost)| (*digits, Reverse(lost.lowered.len())));

    let describe = |(name, digits, lost): &(&crate::snapshot::Name, u8, Lowered<'_>)| {
        let which = match lost.lowered[..] {
            [only] if !only.labels.is_empty() => format!(" {{{}}}", text::labels(&only.labels)),
            [_, _, ..] => {
                let [some, all] =
                    [lost.lowered.len() as u64, lost.label_sets].map(|n| grouped(n, ','));
                format!(" ({some} of its {all} series)")
            }
            _ => String::new(),
        };
        format!("{} for {}{which}", error(*digits), titles.get(name.key()))
    };
    let mut parts: Vec<_> = all.iter().take(MOST_NAMES).map(describe).collect();
    if let Some(rest @ [(_, digits, _), ..]) = all.get(MOST_NAMES..) {
        parts.push(format!("{} for {}", error(*digits), counted(rest.len() as u64, "other name")));
    }
    (!parts.is_empty()).then(|| {
        format!(
            "memory ran short, so percentiles can be too high by {}. Counts, sums and extremes are \
             exact; to keep them within {}, raise TRACING_LATENCY_MAX_MEMORY",
            parts.join(", "),
            error(asked),
        )
    })
}

fn error(digits: u8) -> &'static str {
    match digits {
        1 => "10%",
        2 => "1%",
        _ => "0.1%",
    }
}
