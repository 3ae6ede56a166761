//! A call that shows a finding.

use crate::analysis::why::{Explanation, Lead, Sign};
use crate::report::document::{Block, Detail};
use crate::report::titles::Titles;
use crate::report::waterfall;
use crate::{Call, Snapshot};

/// The waterfall of the slowest kept call that shows `lead`, or else of the slowest of all.
pub(in crate::report) fn slow_call(
    snapshot: &Snapshot,
    (of, lead): (&Explanation, Option<&Lead>),
    titles: &Titles<'_>,
    detail: Detail,
) -> Vec<Block> {
    let name = &snapshot.names[snapshot.paths[of.tail.index].name];
    let at = lead.and_then(|it| name.slowest.iter().position(|call| shows(call, it))).unwrap_or(0);
    let Some(call) = name.slowest.get(at) else { return Vec::new() };
    let which = if at == 0 { "the slowest call" } else { "such a call" };
    let caption = format!("{which} of {}: {}", titles.get(name.key()), waterfall::caption(call));
    std::iter::once(Block::Note(caption)).chain(waterfall::table(call, titles, detail)).collect()
}

fn shows(call: &Call, lead: &Lead) -> bool {
    let Some(timeline) = &call.timeline else { return false };
    let is_much = |ns: u128| 3 * ns >= u128::from(call.wall_ns);
    match &lead.sign {
        Sign::None => true,
        Sign::TimeInSubject => {
            let steps = timeline.steps.iter().filter(|step| Some(&step.span) == lead.span());
            is_much(steps.map(|step| u128::from(step.wall_ns)).sum())
        }
        Sign::Repeated => {
            let steps = timeline.steps.iter().filter(|step| Some(&step.span) == lead.span());
            steps.map(|step| u64::from(step.merged.max(1))).sum::<u64>() > 1
        }
        Sign::Held(span) => {
            let waits = timeline.notes.held.iter().filter(|it| it.within == *span);
            is_much(waits.map(|it| u128::from(it.ns)).sum())
        }
        Sign::Event(site) => timeline.notes.events.iter().any(|it| it.event == *site),
        Sign::Pause(kind) => {
            let pauses = timeline.pauses.iter().filter(|it| it.kind() == *kind);
            is_much(pauses.map(|it| u128::from(it.end_ns - it.start_ns)).sum())
        }
        Sign::Value(test) => call.fields.get(&test.field).is_some_and(|it| test.passes(it)),
        Sign::Cancelled(..) => call.cancelled,
    }
}
