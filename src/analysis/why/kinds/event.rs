//! `event`: the slow calls logged something far more often than usual calls do.

use crate::analysis::chance;
use crate::analysis::thresholds::{BY_CHANCE, CAUSE_SHARE, FEWEST_TO_COMPARE, STANDS_OUT};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{Alarm, FindingKind, Lead, Opening, Rank, Sign, Subject};
use crate::analysis::why::sample::{sampled_part, separate};
use crate::analysis::why::sentence::{Sentence, say};
use crate::snapshot::{EventSite, Example, Logged};
use crate::sorting::{Sorting, distinct};

/// One failure is often logged at each level that it passes, and two of those say enough.
const MAX_EVENTS: usize = 2;

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    if !case.may_name_a_cause() || (case.sample.usual.0.len() as u64) < FEWEST_TO_COMPARE {
        return;
    }
    let slow = separate(case.sample.slow.examples().chain(case.sample.about_as_slow()));
    let sites = distinct(slow.iter().flat_map(|it| &it.notes.events).map(|it| &it.event));
    let mut all = Vec::from_iter(sites.iter().filter_map(|it| lead(case, &slow, it, sites.len())));
    all.order_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    found.leads.extend(all.into_iter().take(MAX_EVENTS));
}

/// `slow` are calls that were not open together, and `tried` is how many call sites they have.
fn lead(case: &Case<'_>, slow: &[&Example], site: &EventSite, tried: usize) -> Option<Lead> {
    let is_it = |it: &&Logged| it.event == *site && it.count > 0 && case.has(&it.within);
    let has_it = |call: &Example| call.notes.events.iter().any(|it| is_it(&it));
    let sample = &case.sample;
    let (share, of_usual) = (sample.share_of(has_it), sample.usual.fraction(has_it));
    let by_chance = chance::of_the_first_few(slow, |it| has_it(it), sample.usual.rate(has_it));
    if share < CAUSE_SHARE.max(STANDS_OUT * of_usual)
        || by_chance * (tried * slow.len()) as f64 > BY_CHANCE
    {
        return None;
    }
    let one = slow.iter().find_map(|call| call.notes.events.iter().find(is_it))?;
    let text = say![
        format!("logged {site} in "),
        &one.within,
        format!(", against {}", sampled_part(of_usual, sample.usual.0.len() as u64)),
        one.values_in_words().map(|values| format!(". One has {values}")),
    ];
    Some(Lead {
        subject: Subject::Other(site.to_string()),
        opening: Opening::Calls(sample.slow.fraction(has_it)),
        sign: Sign::Event(site.clone()),
        alarm: Alarm::IfStriking,
        ..Lead::new(FindingKind::Event, Rank::Symptom, share, text)
    })
}
