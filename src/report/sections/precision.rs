//! Which series have fewer digits than were asked for, because memory ran short.

use std::cmp::Reverse;

use crate::number::{grouped, listed};
use crate::report::text;
use crate::report::titles::Titles;
use crate::sorting::Sorting;
use crate::{Distribution, Snapshot};

const MOST_NAMES: usize = 3;

/// Names what lost precision, in one line. `None` if nothing did.
pub(in crate::report) fn line(snapshot: &Snapshot, titles: &Titles<'_>) -> Option<String> {
    let asked = snapshot.digits?;
    let parts = (1..asked).filter_map(|digits| {
        let names = with_digits(snapshot, titles, digits);
        let listed = listed(&names, MOST_NAMES);
        (!names.is_empty()).then(|| format!("by {} for {listed}", error(digits)))
    });
    let parts = parts.collect::<Vec<_>>().join("; ");
    (!parts.is_empty()).then(|| {
        format!(
            "memory ran short, so percentiles can be too high {parts}. Raise \
             TRACING_LATENCY_MAX_MEMORY to keep percentiles within {}. Counts, sums and extremes \
             are exact",
            error(asked),
        )
    })
}

/// The names that have series whose coarsest measure has these digits, the most series first.
fn with_digits(snapshot: &Snapshot, titles: &Titles<'_>, digits: u8) -> Vec<String> {
    let digits_of = |of: &Distribution| (!of.is_empty()).then(|| of.geometry().digits());
    let mut by_name = vec![(0u64, Vec::new()); snapshot.names.len()];
    for (name, cell) in snapshot.paths.iter().flat_map(|p| p.cells.iter().map(|c| (p.name, c))) {
        let (series, lowered) = &mut by_name[name];
        *series += 1;
        lowered.extend(
            (cell.histograms().filter_map(digits_of).min() == Some(digits)).then_some(cell),
        );
    }
    let mut all: Vec<_> = (snapshot.names.iter().zip(by_name))
        .filter(|(name, (_, lowered))| {
            !lowered.is_empty() || digits_of(&name.entry) == Some(digits)
        })
        .collect();
    all.order_by_key(|(_, (_, lowered))| Reverse(lowered.len()));
    let described = all.into_iter().map(|(name, (series, lowered))| {
        let title = titles.get(name.key());
        match lowered[..] {
            [only] if !only.labels.is_empty() => {
                format!("{title} {{{}}}", text::labels(&only.labels))
            }
            [_, _, ..] => {
                let [some, all] = [lowered.len() as u64, series].map(|n| grouped(n, ','));
                format!("{title} ({some} of its {all} series)")
            }
            _ => title.to_string(),
        }
    });
    described.collect()
}

fn error(digits: u8) -> &'static str {
    match digits {
        1 => "10%",
        2 => "1%",
        _ => "0.1%",
    }
}
