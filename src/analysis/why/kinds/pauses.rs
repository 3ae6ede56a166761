//! `paused` and `starved`: the slow calls could not run, whatever the program did.

use crate::analysis::thresholds::{MOST, TIMES};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Rank, Sign};
use crate::snapshot::PauseKind;

pub(super) fn paused(case: &Case<'_>, found: &mut Found) {
    let share = case.sample.share_beyond_usual(|it| it.paused_ns);
    if case.may_name_a_cause() && case.sample.is_no_hiccup(share, |it| it.paused_ns, TIMES) {
        found.explain_waiting(share);
        found.leads.push(Lead {
            advice: Some("Look for a stop signal, a debugger, a frozen container or a paused virtual machine"),
            sign: Sign::Pause(PauseKind::Process),
            ..Lead::new(FindingKind::Paused, Rank::Cause, share, "while the whole process did not run".into()).always_alarming()
        });
    }
}

pub(super) fn starved(case: &Case<'_>, found: &mut Found) {
    let Case { sample, places, .. } = case;
    let share = sample.share_beyond_usual(|it| it.starved_ns).max(places.starved_share());
    if case.may_name_a_cause() && sample.is_no_hiccup(share, |it| it.starved_ns, TIMES) {
        let throttled_ns =
            sample.slow.mean(|it| if it.throttled { it.starved_ns as f64 } else { 0.0 });
        let was_throttled = throttled_ns > MOST * sample.slow.mean(|it| it.starved_ns as f64);
        found.explain_waiting(share);
        found.leads.push(starvation(share, was_throttled));
    }
}

pub(super) fn starvation(share: f64, was_throttled: bool) -> Lead {
    let (why, advice) = match was_throttled {
        true => (", while the cgroup was throttled", "Raise its CPU limit, or use less CPU"),
        false => ("", "Look for what else uses the machine, or for more threads than cores"),
    };
    let rank = if share >= MOST { Rank::Cause } else { Rank::Aside };
    let text = format!("ready to run, waiting for a CPU{why}");
    let lead = Lead::new(FindingKind::Starved, rank, share, text.into()).always_alarming();
    Lead { advice: Some(advice), sign: Sign::Pause(PauseKind::NoCpu), ..lead }
}
