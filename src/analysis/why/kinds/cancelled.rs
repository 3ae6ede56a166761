//! `cancelled`: the root's calls were dropped before they finished, or else those of the first span
//! below it that has enough, as under a timeout.

use crate::Distribution;
use crate::analysis::thresholds::{CANCELLED_PART, CAUSE_SHARE};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Rank, Sign};
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::{all_or_percent, counted, percent, time};
use crate::snapshot::descendants;
use crate::sorting::heaviest;

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let Case { snapshot, tail, sample, .. } = case;
    let if_enough = |(index, _): (usize, _)| {
        let path = &snapshot.paths[index];
        let all = Distribution::merged(path.cells.iter().map(|it| &it.cancelled));
        let is_enough =
            all.count() as f64 >= CANCELLED_PART * path.completed().max(tail.calls) as f64;
        is_enough.then_some((index, all.count(), all.percentile_ns(50.0)?))
    };
    // A root with few calls leaves its children to their own tails.
    let candidates = descendants(&case.paths.children, tail.index).into_iter();
    let mut candidates = candidates.filter(|&(_, level)| level == 0 || tail.has_enough_calls());
    let Some((index, count, median_ns)) = candidates.find_map(if_enough) else { return };
    let (span, is_the_root) = (snapshot.span_at(index), index == tail.index);

    let places = sample.cancelled.0.iter().filter(|_| is_the_root);
    let place =
        heaviest(places.flat_map(|(it, weight)| it.cancelled_in.as_ref().zip(Some(*weight))));
    let place = place.map(|(place, _)| place).filter(|&place| *place != span);
    let where_they_were = place.map(|place| {
        let part = sample.cancelled.fraction(|it| it.cancelled_in.as_ref() == Some(place));
        match count {
            1 => say!["; it was waiting in ", place],
            _ => say![format!("; {} of those were waiting in ", all_or_percent(part)), place],
        }
    });
    let part = percent(count as f64 / snapshot.paths[index].completed().max(1) as f64, 1);
    let were = if count == 1 { "was" } else { "were" };
    let text = say![
        format!("{} of ", counted(count, "call")),
        &span,
        format!(" ({part}) {were} cancelled, typically after {}", time(median_ns)),
        where_they_were,
    ];
    let are_the_slowest =
        is_the_root && sample.slow.fraction(|it| it.cancelled_in.is_some()) >= CAUSE_SHARE;
    let rank = if are_the_slowest { Rank::Cause } else { Rank::Aside };
    let lead = Lead::whole(FindingKind::Cancelled, rank, count as f64 * median_ns as f64, text);
    found.leads.push(Lead {
        sign: Sign::Cancelled(span.clone(), count),
        ..lead.about(place.unwrap_or(&span))
    });
}
