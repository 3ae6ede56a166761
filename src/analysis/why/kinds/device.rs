//! `device`: the slow calls waited for a GPU, or else usual calls did.

use crate::analysis::thresholds::{FEWEST_ON_A_DEVICE, MOST};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{Alarm, FindingKind, Lead, Rank};
use crate::analysis::why::sample::Weighted;
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::{rough_percent, time};
use crate::snapshot::{Example, SpanName};
use crate::sorting::heaviest;

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let Case { sample, snapshot, fair, .. } = case;
    // With `GPU_EVERY`, nothing is known of the other calls.
    let is_measured = |call: &Example| snapshot.gpus.every.is_none() || call.device_wait.is_some();
    let [slow, usual] = [&sample.slow, &sample.usual].map(|calls| calls.only(is_measured));
    let [slow_ns, usual_ns] = [&slow, &usual].map(|calls| calls.mean(waited_ns));
    let share = (slow_ns - usual_ns) / slow.mean(|it| sample.extra_ns(it)).max(1.0);
    let of_usual_time = usual.mean(|it| waited_ns(it) / it.wall_ns.max(1) as f64);

    if case.may_name_a_cause()
        && share >= MOST
        && !usual.0.is_empty()
        && let Some((waiting, span)) = main_wait(&slow)
    {
        // A thread that waits for a GPU may sleep or spin, and neither is the cause.
        found.leads.retain(|lead| {
            matches!(lead.kind, FindingKind::Calls | FindingKind::Process)
                || lead.rank == Rank::Coincidence
        });
        let figures =
            format!(": {}, against a usual {}", time(slow_ns as u64), time(usual_ns as u64));
        let lead =
            Lead::new(FindingKind::Device, Rank::Cause, share.min(1.0), say![waiting, figures]);
        found.leads.push(lead.about(span));
    } else if of_usual_time >= MOST
        && usual.0.len() >= FEWEST_ON_A_DEVICE
        && let Some((waiting, span)) = main_wait(&usual)
    {
        let (part, each) = (rough_percent(of_usual_time.min(1.0)), time(usual_ns as u64));
        let text = say![
            "usual calls of ",
            &case.span(),
            format!(" spend {part} of their time ({each}) "),
            waiting
        ];
        let lost_ns = fair.calls as f64 * usual_ns;
        let lead = Lead::whole(FindingKind::Device, Rank::Aside, lost_ns, text).about(span);
        // Usual calls that wait for a GPU are doing what they should.
        found.leads.push(Lead { alarm: Alarm::Never, ..lead });
    }
}

fn waited_ns(call: &Example) -> f64 {
    call.device_wait.as_ref().map_or(0.0, |it| it.ns as f64)
}

/// Words for the work that these calls waited for most, and its span.
fn main_wait<'a>(calls: &Weighted<'a>) -> Option<(Sentence, &'a SpanName)> {
    let each = calls.0.iter().filter_map(|&(call, weight)| {
        let wait = call.device_wait.as_ref()?;
        Some(((wait.device, &wait.span), weight * wait.ns as f64))
    });
    let ((device, span), _) = heaviest(each)?;
    Some((say![format!("waiting for gpu {device}, most of it for "), span], span))
}
