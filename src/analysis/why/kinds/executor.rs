//! `executor`: calls were held up by a stalled runtime.

use crate::analysis::thresholds::{CAUSE_SHARE, HICCUP_NS, MOST, NEARLY_ALL, PLACE_SHARE, TIMES};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Rank, Sign};
use crate::analysis::why::places::Place;
use crate::analysis::why::sample::{Sample, Weighted, separate};
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::{rough_percent, time};
use crate::snapshot::{Example, PauseKind, SpanName, Split, Stall};
use crate::sorting::{Sorting, heaviest};

use super::place::{blocked, computing, guess_at_what_blocks};

/// The stalls that some calls met.
struct Stalls {
    count: usize,
    longest: Stall,
    /// Whether most of them had every worker busy.
    all_held: bool,
    holder: Option<Holder>,
}

struct Holder {
    span: SpanName,
    /// `Blocked` or `Cpu`, if that is known.
    doing: Option<FindingKind>,
    /// The part of the lost time in which it held the workers.
    part: f64,
}

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let sample = &case.sample;
    let culprit = culprit(case, found);
    let share = sample.share_beyond_usual(|it| it.stalled_ns);
    // A span that sleeps on a worker is the program's own doing, however rare.
    let of_slowest = Stalls::of(&sample.slow, culprit.as_ref()).filter(|stalls| {
        let times = if stalls.doing() == Some(FindingKind::Blocked) { 1 } else { TIMES };
        sample.is_no_hiccup(share, |it| it.stalled_ns, times)
    });
    if let Some(stalls) = of_slowest.filter(|_| case.may_name_a_cause()) {
        found.explain_waiting(share);
        let lead =
            stalls.lead(Lead::new(FindingKind::Executor, Rank::Cause, share, "waiting ".into()));
        add(case, &stalls, lead, found);
    } else if case.may_name_a_cause()
        && let Some(stalls) = of_other_calls(sample, culprit.as_ref())
    {
        let text = say!["calls of ", &case.span(), " were held up "];
        let lead =
            Lead { lost_ns: None, ..Lead::whole(FindingKind::Executor, Rank::Cause, 0.0, text) };
        add(case, &stalls, stalls.lead(lead), found);
    } else {
        found.leads.extend(of_usual_calls(case));
    }
}

/// The span in which the slowest calls compute or block themselves, or else the span of their tree
/// that most often held workers while they waited.
fn culprit(case: &Case<'_>, found: &Found) -> Option<SpanName> {
    let own =
        found.leads.iter().find(|it| matches!(it.kind, FindingKind::Cpu | FindingKind::Blocked));
    let holders = case.sample.slow.0.iter().flat_map(|&(call, weight)| {
        call.stall.iter().flat_map(|stall| &stall.holders).map(move |it| (&it.span, weight))
    });
    let in_this_tree = holders.filter(|(span, _)| case.places.own_time_in(span).is_some());
    own.and_then(Lead::span).or_else(|| Some(heaviest(in_this_tree)?.0)).cloned()
}

/// A call that is the slowest for holding a worker itself may still hold up others.
fn of_other_calls(sample: &Sample<'_>, culprit: Option<&SpanName>) -> Option<Stalls> {
    let is_victim = |it: &&Example| {
        let extra_ns = sample.extra_ns(it);
        extra_ns >= HICCUP_NS.max(sample.typical_ns / 2) as f64
            && it.stalled_ns as f64 >= MOST * extra_ns
            && it.stall.iter().flat_map(|stall| &stall.holders).any(|by| Some(&by.span) == culprit)
    };
    let victims =
        Some(separate(sample.all.iter().filter(is_victim))).filter(|all| all.len() >= TIMES)?;
    Stalls::of(&Weighted::new(victims.into_iter().map(|it| (it, 1.0))), culprit)
}

/// Stalls that are so common that they make no tail.
fn of_usual_calls(case: &Case<'_>) -> Option<Lead> {
    let (usual, fair) = (&case.sample.usual_of_all, case.fair);
    // With a worker to spare, a call may only have been waiting for its own reasons meanwhile.
    let in_full = |it: &Example| it.stall.as_ref().is_some_and(|stall| stall.held == stall.workers);
    let stalled_ns = usual.mean(|it| if in_full(it) { it.stalled_ns as f64 } else { 0.0 });
    let part = stalled_ns / usual.mean(|it| it.wall_ns as f64).max(1.0);
    let stalls = Stalls::of(&usual.only(in_full), None)?;
    let spend = format!(" spend {} of their time waiting ", rough_percent(part));
    let text = say!["even usual calls of ", &case.span(), spend];
    let lead =
        Lead::whole(FindingKind::Executor, Rank::Aside, fair.calls as f64 * stalled_ns, text);
    (fair.has_enough_calls() && part >= CAUSE_SHARE && stalls.count >= TIMES)
        .then(|| stalls.lead(lead))
}

/// If the calls themselves hold the workers, their own time there and the stalls are one cause.
fn add(case: &Case<'_>, stalls: &Stalls, lead: Lead, found: &mut Found) {
    // A function that they all call may hold the workers only when a job calls it.
    let held_here = |it: &&Holder| {
        case.places.longest_busy_ns(&it.span).is_some_and(|ns| ns >= stalls.longest.ns / 4)
    };
    let holder = stalls.holder.as_ref().filter(held_here);
    let own = holder.and_then(|it| case.places.own_time_in(&it.span).zip(it.doing));
    let Some((place, doing)) = own else { return found.leads.push(lead) };
    let says_the_same = |it: &Lead| {
        matches!(it.kind, FindingKind::Cpu | FindingKind::Blocked | FindingKind::Child)
            && it.span() == Some(&place.span)
    };
    found.leads.retain(|it| !says_the_same(it));
    match doing {
        // They wait for something that another tree has, such as a lock. The stall only follows.
        FindingKind::Blocked if found.has(FindingKind::Overlap) => {
            return found.leads.push(queued_behind(
                case,
                &place,
                stalls,
                lead.share.unwrap_or(0.0),
            ));
        }
        _ if place.share == 0.0 => {}
        FindingKind::Blocked if place.share < PLACE_SHARE => {}
        FindingKind::Blocked => {
            found.leads.push(Lead { rank: Rank::Aside, ..blocked(case, &place) })
        }
        _ => found.leads.push(computing(&place)),
    }
    found.leads.push(lead);
}

fn queued_behind(case: &Case<'_>, place: &Place, stalls: &Stalls, stalled_share: f64) -> Lead {
    let text = say![
        "blocked in ",
        place.path(),
        guess_at_what_blocks(case),
        ", or queued behind calls that were. That stalled the runtime ",
        stalls.how_often(),
    ];
    Lead::new(FindingKind::Blocked, Rank::Cause, (place.share + stalled_share).min(1.0), text)
        .about(&place.span)
}

impl Stalls {
    /// `culprit` is named as their holder if it was one.
    fn of(calls: &Weighted<'_>, culprit: Option<&SpanName>) -> Option<Self> {
        let by_lost_time = calls.0.iter().map(|&(it, weight)| (it, weight * it.stalled_ns as f64));
        let calls = Weighted::new(by_lost_time);
        let met = calls.0.iter().filter_map(|&(it, weight)| Some((it.stall.as_ref()?, weight)));
        let mut stalls = Vec::from_iter(met.clone().map(|(stall, _)| stall));
        stalls.order_by_key(|stall| stall.start_unix_us);
        // Each example has its own reckoning of the time of day.
        stalls.dedup_by(|next, stall| next.start_unix_us - stall.start_unix_us < stall.ns / 2000);

        let part_of = |holds: &dyn Fn(&Stall) -> bool| {
            calls.fraction(|it| it.stall.as_ref().is_some_and(holds))
        };
        let by_time = met.flat_map(|(stall, weight)| {
            let per_ns = weight / stall.ns.max(1) as f64;
            stall.holders.iter().map(move |it| (&it.span, per_ns * it.ns as f64))
        });
        let holder = |span: &SpanName| {
            let (mut ns, mut split) = (0u64, Split::default());
            for holder in
                stalls.iter().flat_map(|stall| &stall.holders).filter(|it| it.span == *span)
            {
                ns = ns.saturating_add(holder.ns);
                split.merge(holder.split);
            }
            let kinds =
                [(FindingKind::Blocked, split.blocked_ns), (FindingKind::Cpu, split.computing_ns)];
            let doing =
                kinds.into_iter().find(|&(_, part_ns)| part_ns > ns / 2).map(|(kind, _)| kind);
            let part = part_of(&|stall| stall.holders.iter().any(|it| it.span == *span));
            (part >= PLACE_SHARE).then(|| Holder { span: span.clone(), doing, part })
        };
        Some(Self {
            count: stalls.len(),
            longest: (*stalls.iter().max_by_key(|stall| stall.ns)?).clone(),
            all_held: part_of(&|stall| stall.held == stall.workers) >= MOST,
            holder: culprit
                .into_iter()
                .chain(heaviest(by_time).map(|(span, _)| span))
                .find_map(holder),
        })
    }

    fn doing(&self) -> Option<FindingKind> {
        self.holder.as_ref()?.doing
    }

    /// Completes a lead whose text says whom the stalls held up.
    fn lead(&self, whom: Lead) -> Lead {
        let workers = match (self.longest.workers, self.all_held) {
            (1, _) => "its thread was".to_owned(),
            (_, false) => "a worker was".to_owned(),
            (2, _) => "both workers were".to_owned(),
            (count, _) => format!("all {count} workers were"),
        };
        let (verb, advice) = match (&self.holder, self.doing()) {
            (None, _) => (
                "busy, and in no one span",
                "Look for a task without a span that blocks or computes, or for too much work",
            ),
            (_, Some(FindingKind::Cpu)) => ("computing in ", "Move that to spawn_blocking"),
            (_, Some(_)) => (
                "blocked in ",
                "If that is a lock, see what holds it. Move blocking I/O or a sleep off the workers",
            ),
            (_, None) => ("held in ", "Look there for code that blocks or computes"),
        };
        let holder = self.holder.as_ref().map(|Holder { span, part, .. }| {
            say![
                span,
                (*part < NEARLY_ALL).then(|| format!(" in {} of that time", rough_percent(*part)))
            ]
        });
        let text = say![
            whom.text.clone(),
            format!("while the runtime was stalled: {workers} {verb}"),
            holder,
            (!self.all_held).then_some(" while the others slept"),
            format!(", {}", self.how_often()),
        ];
        // Computing is the cause, and has a lead of its own.
        let rank = if self.doing() == Some(FindingKind::Cpu) { Rank::Aside } else { whom.rank };
        let lead = Lead {
            text,
            rank,
            advice: Some(advice),
            sign: Sign::Pause(PauseKind::Stall),
            ..whom.always_alarming()
        };
        match &self.holder {
            Some(holder) => lead.about(&holder.span),
            None => lead,
        }
    }

    fn how_often(&self) -> String {
        match self.count {
            1 => format!("for {}", time(self.longest.ns)),
            count => format!("{count} times or more, one of them for {}", time(self.longest.ns)),
        }
    }
}
