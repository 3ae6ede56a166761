//! `retries`: the slow calls called a span again, after it had failed or after a pause.

use crate::analysis::thresholds::{FEWEST_TO_COMPARE, MOST};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Sign};
use crate::analysis::why::sentence::{Sentence, say};
use crate::analysis::why::spent::{Among, Spent};
use crate::snapshot::{Example, Retries};
use crate::sorting::heaviest;

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    if let Some(lead) = lead(case, found) {
        found.explain_in(&Vec::from_iter(&lead.explains), lead.share.unwrap_or(0.0));
        found.leads.retain(|it| it.kind != FindingKind::Calls || it.subject != lead.subject);
        found.leads.push(lead);
    }
}

fn lead(case: &Case<'_>, found: &Found) -> Option<Lead> {
    let each = case.sample.slow.0.iter().filter_map(|(call, weight)| {
        let it = call.retries.as_ref().filter(|it| case.has(&it.within))?;
        Some(((&it.span, &it.within), weight * it.ns as f64))
    });
    let ((span, within), _) = heaviest(each)?;
    let of = |call: &Example, figure: fn(&Retries) -> u64| {
        call.retries.as_deref().filter(|it| it.span == *span).map_or(0, figure)
    };
    let spent =
        Spent::find(case, |call| of(call, |it| it.ns)).filter(|it| it.among == Among::Slowest)?;
    let retried = spent.calls.only(|call| of(call, |it| it.times.into()) > 0);
    let times = retried.median(|call| of(call, |it| it.times.into()))?;
    let after_failure = retried.fraction(|call| of(call, |it| it.after_failure.into()) > 0) > MOST;

    // A pause between calls that would have been made anyway is only a wait, and many calls are a loop.
    let (usual_calls, slow_calls) = case.places.calls_of(span)?;
    let is_a_loop = times > FEWEST_TO_COMPARE || found.has(FindingKind::Held);
    if slow_calls < usual_calls + MOST * spent.share || is_a_loop && !after_failure {
        return None;
    }
    let again = if times == 1 { "once more".to_owned() } else { format!("{times} more times") };
    let after = if after_failure { "after it had failed" } else { "after a pause" };
    let place = case.places.path_of(span)?;
    let text = say!["retrying ", place, format!(": they typically called it {again}, {after}")];
    Some(Lead {
        sign: Sign::Repeated,
        explains: vec![span.clone(), within.clone()],
        ..spent.lead(case, FindingKind::Retries, 1.0, text).about(span)
    })
}
