//! `blocked`, for time that went into writing the program's log.

use crate::analysis::thresholds::{MOST, NEARLY_ALL};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Rank, Sign};
use crate::analysis::why::sentence::{Sentence, say};
use crate::analysis::why::spent::{Among, Spent};
use crate::snapshot::{Example, Logged, Stall};
use crate::sorting::{distinct, heaviest};

const ADVICE: &str = "See what reads the log, or write it from a thread of its own";

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let of_own = of_own_lines(case);
    let Some(lead) = of_stalls(case, found).or(of_own) else { return };
    if lead.is_about_the_slowest() {
        found.explain_in(&Vec::from_iter(&lead.explains), lead.share.unwrap_or(0.0));
    }
    let is_there = |it: &Lead| it.span().is_some_and(|span| lead.explains.contains(span));
    found.leads.retain(|it| it.kind != FindingKind::Blocked || !is_there(it));
    for stall in
        found.leads.iter_mut().filter(|it| it.kind == FindingKind::Executor && is_there(it))
    {
        (stall.rank, stall.advice) = (Rank::Aside, None);
    }
    found.leads.push(Lead { advice: Some(ADVICE), ..lead });
}

fn write_ns(call: &Example) -> u64 {
    call.notes.events.iter().fold(0, |sum, it| it.write_ns.saturating_add(sum))
}

fn of_own_lines(case: &Case<'_>) -> Option<Lead> {
    let spent = Spent::find(case, write_ns)?;
    let lines = spent.calls.0.iter().flat_map(|&(call, weight)| {
        call.notes.events.iter().map(move |it| (it, weight * it.write_ns as f64))
    });
    let lead = |how| spent.lead(case, FindingKind::Blocked, 1.0, say!["blocked ", how]);
    let lead = describe(&Vec::from_iter(lines), lead)?;
    Some(if spent.among == Among::Usual {
        Lead { rank: Rank::Cause, ..lead.always_alarming() }
    } else {
        lead
    })
}

/// A line that blocks a worker holds up calls that log nothing, and may be in another tree than they are.
fn of_stalls(case: &Case<'_>, found: &Found) -> Option<Lead> {
    let stalled = found.leads.iter().find(|it| it.kind == FindingKind::Executor);
    let stalled_share = stalled.and_then(|it| it.share)?;
    let stalls = Vec::from_iter(case.sample.slow.examples().filter_map(|it| it.stall.as_ref()));
    let calls = case.snapshot.paths.iter().flat_map(|path| &path.examples);
    let lines = calls.flat_map(|call| call.notes.events.iter().map(move |line| (call, line)));
    let lines = Vec::from_iter(lines.filter(|&(call, line)| {
        line.write_ns > 0 && stalls.iter().any(|stall| fills(call, line, stall))
    }));
    let is_filled = |call: &Example| {
        call.stall.as_ref().is_some_and(|stall| lines.iter().any(|it| fills(it.0, it.1, stall)))
    };
    let stalled_calls = case.sample.slow.only(|it| it.stall.is_some());
    (stalled_calls.fraction(is_filled) >= MOST).then_some(())?;

    let share = (stalled_share + case.sample.share_beyond_usual(write_ns)).min(1.0);
    let lead = |how| {
        let text = say!["blocked, or waiting for a worker that was blocked, ", how];
        Lead::new(FindingKind::Blocked, Rank::Cause, share, text).always_alarming()
    };
    describe(&Vec::from_iter(lines.iter().map(|&(_, it)| (it, it.write_ns as f64))), lead)
}

/// Whether a call was open in the middle of a stall, and wrote a line for most of its length.
fn fills(call: &Example, line: &Logged, stall: &Stall) -> bool {
    let middle_us = stall.start_unix_us.saturating_add(stall.ns / 2000);
    line.write_ns > stall.ns / 2 && (call.start_unix_us()..call.end_unix_us).contains(&middle_us)
}

/// Each line comes with its weight. `lead` gets the words for where they were written.
fn describe(lines: &[(&Logged, f64)], lead: impl Fn(Sentence) -> Lead) -> Option<Lead> {
    let ((site, span), ns) = heaviest(lines.iter().map(|&(it, ns)| ((&it.event, &it.within), ns)))?;
    let how = match ns >= NEARLY_ALL * lines.iter().map(|(_, ns)| ns).sum::<f64>() {
        true => say!["in ", span, format!(", writing the log line {site}")],
        false => say![format!("writing log lines, such as {site} in "), span],
    };
    let explains = lines.iter().filter(|(_, ns)| *ns > 0.0).map(|(it, _)| it.within.clone());
    let explains = distinct(explains);
    Some(Lead { sign: Sign::Event(site.clone()), explains, ..lead(how).about(span) })
}
