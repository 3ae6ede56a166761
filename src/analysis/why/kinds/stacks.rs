//! Gives `cpu`, `blocked` and `executor` their function, and finds waits for the blocking pool.

use super::place::guess_at_what_blocks;
use crate::analysis::stacks::{Culprit, Weighed, culprits};
use crate::analysis::thresholds::{MOST, SAMPLED_PART};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Opening, Rank, SWITCH_STACKS_ON, Sign};
use crate::analysis::why::sample::Weighted;
use crate::analysis::why::sentence::{Sentence, say};
use crate::analysis::why::spent::{Among, Spent};
use crate::snapshot::{Example, FILE, Lack, Sampled, SpanName, ThreadRole};
use crate::sorting::heaviest;

/// What a mean call has of the samples that are `wanted`.
fn weighed<'a>(calls: &Weighted<'a>, wanted: impl Fn(&Sampled) -> bool) -> Weighed<'a> {
    let all = calls.0.iter().flat_map(|&(call, weight)| {
        call.stacks.iter().map(move |sample| (sample, weight * sample.ns as f64))
    });
    all.filter(|(sample, _)| wanted(sample)).collect()
}

fn total_ns(samples: &Weighed<'_>) -> f64 {
    samples.iter().map(|(_, ns)| ns).sum()
}

/// The samples of the slowest calls, for a flame graph.
#[cfg(feature = "html")]
pub(in crate::analysis::why) fn of_the_slowest(case: &Case<'_>) -> Vec<Sampled> {
    let all = weighed(&case.sample.slow, |it| !it.stack.is_empty()).into_iter();
    all.map(|(sample, ns)| Sampled { ns: ns as u64, ..sample.clone() }).collect()
}

/// The calls waited for a thread of the blocking pool, which was sampled meanwhile.
pub(super) fn of_the_pool(case: &Case<'_>, found: &mut Found) {
    let is_it = |it: &Sampled| {
        it.thread == ThreadRole::Pool && it.within.as_ref().is_some_and(|span| case.has(span))
    };
    let ns = |call: &Example| {
        call.stacks.iter().filter(|it| is_it(it)).fold(0, |sum, it| it.ns.saturating_add(sum))
    };
    let lead = Spent::find(case, ns).and_then(|spent| {
        let all = weighed(&spent.calls, is_it);
        let (span, _) =
            heaviest(all.iter().filter_map(|(it, ns)| Some((it.within.as_ref()?, *ns))))?;
        let is_there = |it: &Sampled| is_it(it) && it.within.as_ref() == Some(span);
        let usual = (spent.among == Among::Slowest).then(|| weighed(&case.sample.usual, is_there));
        let there = weighed(&spent.calls, is_there);
        let found = culprits(case.own_code, (&there, &usual.unwrap_or_default()), 0.0);
        let (first, words) = (found.first()?, Culprit::all_words(&found, true)?);
        let kind = if first.is_blocked { FindingKind::Blocked } else { FindingKind::Cpu };
        let place = case.places.path_of(span).unwrap_or_else(|| span.into());
        let how = say![
            "waiting in ",
            place,
            " for a thread of the blocking pool, which was ",
            words,
            file_of(&spent.calls, &found)
        ];
        let lead = spent.lead(case, kind, total_ns(&there) / total_ns(&all), how).about(span);
        Some(Lead {
            sign: Sign::TimeInSubject,
            explains: vec![span.clone()],
            stack: first.stack.clone(),
            for_a_stack: first.stack.is_empty().then(|| advice(case, !first.is_blocked)).flatten(),
            ..lead
        })
    });
    let Some(lead) = lead else { return };
    if lead.is_about_the_slowest() {
        found.explain_in(&Vec::from_iter(&lead.explains), lead.share.unwrap_or(0.0));
    }
    found.leads.push(lead);
}

/// Adds to each lead that is about a thread's own time what that thread was doing.
pub(super) fn name_functions(case: &Case<'_>, found: &mut Found) {
    let mut told = Vec::new();
    for lead in &mut found.leads {
        let is_blocked = match lead.kind {
            _ if !lead.explains.is_empty() => continue,
            FindingKind::Blocked => Some(true),
            FindingKind::Cpu => Some(false),
            FindingKind::Executor => None,
            _ => continue,
        };
        let own =
            is_blocked.zip(lead.span()).map(|(it, span)| of_own_threads(case, lead, span, it));
        let all =
            own.filter(|all| !all.is_empty()).unwrap_or_else(|| of_workers(case, lead, is_blocked));
        lead.stack = all.first().map(|it| it.stack.clone()).unwrap_or_default();
        if lead.stack.is_empty() {
            let computes = is_blocked.or(all.first().map(|it| it.is_blocked)) != Some(true);
            lead.for_a_stack = advice(case, computes);
        }
        // A stall that has a span says itself whether that computes.
        let has_more = all.iter().any(|it| it.is_blocked || !it.stack.is_empty());
        let with_state = is_blocked.is_none() && (lead.span().is_none() || has_more);
        let Some(words) = Culprit::all_words(&all, with_state) else { continue };
        lead.text.leave_out(&guess_at_what_blocks(case));
        if all[0].is_in_futex() {
            lead.advice = Some("See what holds that lock, or what the thread waits for");
        } else if lead.kind == FindingKind::Executor && has_more {
            lead.advice = lead.advice.map(|_| "Move that off the workers, as with spawn_blocking");
        }
        let calls =
            if lead.is_about_the_slowest() { &case.sample.slow } else { &case.sample.every };
        let file = file_of(calls, &all);
        let functions = Vec::from_iter(all.into_iter().map(|it| it.function));
        if functions.contains(&None) || !told.contains(&functions) {
            let who = if is_blocked.is_none() { ". A worker was " } else { ". The thread was " };
            lead.text = say![lead.text.clone(), who, words, file];
            told.push(functions);
        }
    }
}

/// The file that most of these calls were blocked on, if `FIELDS` has kept that.
fn file_of(calls: &Weighted<'_>, culprits: &[Culprit]) -> Option<String> {
    let with_files = calls.only(|it| it.fields.contains_key(FILE));
    let files = with_files.0.iter().map(|&(call, weight)| (&call.fields[FILE], weight));
    let (file, part) =
        heaviest(files).filter(|_| culprits.iter().any(Culprit::is_blocked_on_a_file))?;
    Some(format!(". {} was {file:?}", if part > MOST { "The file" } else { "One such file" }))
}

/// The calls that a lead is about, against their baseline, in its span.
fn of_own_threads(case: &Case<'_>, lead: &Lead, span: &SpanName, is_blocked: bool) -> Vec<Culprit> {
    let is_it = |it: &Sampled| {
        (it.thread, it.within.as_ref(), it.doing.blocked)
            == (ThreadRole::Own, Some(span), is_blocked)
    };
    let (slow, usual, unknown_ns, extra_ns) = match (&lead.opening, case.rise) {
        // The stretch before has no examples.
        (Opening::Rise(_), Some(rise)) => {
            let then =
                rise.compared.by_path.iter().filter(|it| case.snapshot.is_named(it.path, span));
            let then_ns = then.map(|it| it.typical.own).sum();
            (
                weighed(&case.sample.usual_of_all, is_it),
                Vec::new(),
                then_ns,
                rise.compared.extra_ns(),
            )
        }
        _ => {
            let [slow, usual] =
                [&case.sample.slow, &case.sample.usual].map(|it| weighed(it, is_it));
            (slow, usual, 0.0, case.fair.extra_ns())
        }
    };
    let sampled_ns = total_ns(&slow) - total_ns(&usual) - unknown_ns;
    match sampled_ns >= SAMPLED_PART * lead.share.unwrap_or(0.0) * extra_ns as f64 {
        true => culprits(case.own_code, (&slow, &usual), unknown_ns),
        false => Vec::new(),
    }
}

/// The busy workers of the stalls that held calls up, and of them those in the lead's span.
fn of_workers(case: &Case<'_>, lead: &Lead, is_blocked: Option<bool>) -> Vec<Culprit> {
    let calls = if lead.is_about_the_slowest() { &case.sample.slow } else { &case.sample.every };
    let all = weighed(calls, |it| {
        it.thread == ThreadRole::Worker
            && lead.span().is_none_or(|span| it.within.as_ref() == Some(span))
            && is_blocked.is_none_or(|blocked| blocked == it.doing.blocked)
    });
    match lead.rank != Rank::Change
        && total_ns(&all) >= SAMPLED_PART * calls.mean(|it| it.stalled_ns as f64)
    {
        true => culprits(case.own_code, (&all, &Vec::new()), 0.0),
        false => Vec::new(),
    }
}

/// What it would take to get a stack, or why there can be none.
fn advice(case: &Case<'_>, computes: bool) -> Option<&'static str> {
    let table = &case.snapshot.stacks;
    Some(match if computes { table.none_of_computing } else { table.none_of_blocked } {
        Some(Lack::Feature) => "To learn the function, build with our feature stacks",
        Some(Lack::Setting) => SWITCH_STACKS_ON,
        Some(Lack::Platform) => "The function is named only on x86-64 Linux",
        Some(Lack::ThreadTimes) => "The function is not named with THREAD_TIMES=off",
        Some(Lack::OldKernel) => "A computing function is named only on Linux 5.10 or later",
        Some(Lack::SignalInUse) => {
            "The function is not named, since the program uses SIGURG itself"
        }
        Some(Lack::WouldInterrupt) => {
            "A computing function is not named in a process that uses io_uring or KVM"
        }
        Some(Lack::Refused) => {
            "The function is not named, since the system refuses us the thread's stack, as it does if \
             a process is not dumpable"
        }
        None if table.dropped > table.taken => "Most stacks could not be unwound, and were dropped",
        None | Some(Lack::Unknown) => return None,
    })
}
