//! `load`: more calls arrived than usual, a span had as many open as it ever has, or the workers were saturated.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Distribution;
use crate::analysis::chance::is_more_common;
use crate::analysis::thresholds::{
    AT_A_LIMIT, FULL_PART, GRAVE_NS, MINOR_PART, MORE_COMMON, MORE_TRAFFIC, MOST, OVER_A_LIMIT,
};
use crate::analysis::why::case::{Case, Found, is_from_an_event};
use crate::analysis::why::lead::{Alarm, FindingKind, Lead, Opening, Rank};
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::{percent, rate, rough_percent};
use crate::snapshot::{ARRIVALS_NS, Example, MAX_OPEN, Path, Tallies};
use crate::sorting::distinct;

const CLIENTS_WAIT: &str =
    "Requests probably queue before their span opens, so clients wait longer than these figures";

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let limit = limited_child(case, found);
    let lasting = [case.unit, case.tail.index].into_iter().find_map(|at| lasting_traffic(case, at));
    let traffic = lasting.or_else(|| burst(case));
    if traffic.as_ref().is_some_and(Lead::is_about_the_slowest) {
        // In a rush, other calls are open more often as well.
        found.leads.retain(|it| it.kind != FindingKind::Overlap);
    }
    found.leads.extend(traffic);
    found.leads.extend(saturation(case).or_else(|| limited_root(case)));
    found.leads.extend(limit);
}

/// The slow calls began when more calls were arriving.
fn burst(case: &Case<'_>) -> Option<Lead> {
    let sample = &case.sample;
    let usual = sample.usual.only(|it| it.arrivals > 0).median(|it| it.arrivals.into())?;
    let is_in_a_burst =
        |it: &Example| is_more_common((it.arrivals.into(), 1), (usual, 1), MORE_TRAFFIC);
    let share = sample.share_of(is_in_a_burst);
    (case.may_name_a_cause() && share >= MOST).then_some(())?;
    let slow = sample.slow.only(is_in_a_burst).median(|it| it.arrivals.into())?;
    let [slow, usual] = [slow, usual].map(|calls| rate(calls as f64 * 1e9 / ARRIVALS_NS as f64));
    let text = say![
        "began in a burst of traffic: ",
        format!("{slow} calls of "),
        &case.snapshot.span_at(case.unit),
        format!(" a second, against a usual {usual}"),
    ];
    let opening = Opening::Calls(sample.slow.fraction(is_in_a_burst));
    Some(Lead { opening, ..Lead::new(FindingKind::Load, Rank::Cause, share, text) })
}

/// Usual calls became slower, and more calls of this path have been arriving since.
fn lasting_traffic(case: &Case<'_>, path: usize) -> Option<Lead> {
    let (past, (_, change)) = (&case.snapshot.past, case.change?);
    let course = past.course(path, None)?;
    let count = |steps: &Range<usize>| {
        let started = course.points[steps.clone()].iter().map(|it| it.started);
        let us = past.times_unix_us[steps.end].saturating_sub(past.times_unix_us[steps.start]);
        (started.fold(0, u64::saturating_add), us)
    };
    let (quick, slow) = (count(&change.quick), count(&change.slow));
    (quick.0 > 0 && is_more_common(slow, quick, MORE_TRAFFIC)).then_some(())?;
    let [slow, quick] = [slow, quick].map(|(calls, us)| rate(calls as f64 * 1e6 / us as f64));
    let text = say![
        format!("traffic was higher in the slow time: {slow} calls of "),
        &case.snapshot.span_at(path),
        format!(" began each second, against {quick}"),
    ];
    Some(Lead::whole(FindingKind::Load, Rank::Cause, 0.0, text))
}

fn saturation(case: &Case<'_>) -> Option<Lead> {
    let Case { sample, tail, .. } = case;
    serves_clients(case).then_some(())?;
    let of_all = case.path().tallies.saturated_calls as f64 / tail.calls as f64;
    let share = sample.share_of(|it| it.saturated);
    let lead = if of_all >= FULL_PART {
        let part = rough_percent(of_all.min(1.0));
        let text = say![
            format!("{part} of the calls of "),
            &case.span(),
            " ran while the workers were saturated"
        ];
        Lead::whole(FindingKind::Load, Rank::Symptom, case.path().wall_sum_ns() as f64, text)
    } else {
        (case.may_name_a_cause() && share >= MOST).then_some(())?;
        let text = "ran while the workers were saturated".into();
        let opening = Opening::Calls(sample.slow.fraction(|it| it.saturated));
        Lead { opening, ..Lead::new(FindingKind::Load, Rank::Symptom, share, text) }
    };
    Some(Lead { advice: Some(CLIENTS_WAIT), ..lead })
}

fn limited_root(case: &Case<'_>) -> Option<Lead> {
    let limit = Limit::of(case, case.path().name).filter(|it| it.sharpness >= MORE_COMMON)?;
    (serves_clients(case) && limit.part_of_the_time >= FULL_PART).then_some(())?;
    let text =
        say![limit.words(case, case.tail.index), "a limit, unless there are just so many clients"];
    let lead =
        Lead::whole(FindingKind::Load, Rank::Symptom, case.path().wall_sum_ns() as f64, text);
    Some(Lead { advice: Some(CLIENTS_WAIT), ..lead.about(&case.span()) })
}

/// Only a span that has fewer open than its callers can be what they queue for, and they queue outside it.
fn limited_child(case: &Case<'_>, found: &Found) -> Option<Lead> {
    let paths = &case.snapshot.paths;
    let (path, limit) = case.fair.by_path.iter().skip(1).find_map(|it| {
        let name = paths[it.path].name;
        let limit = Limit::of(case, name)?;
        let may_be_a_queue = |lead: &Lead| {
            let is_elsewhere = lead.span().is_some_and(|at| !case.snapshot.is_named(it.path, at));
            lead.kind == FindingKind::Held
                || lead.rank == Rank::Place && is_elsewhere && limit.part_of_the_time >= MINOR_PART
        };
        found.leads.iter().any(may_be_a_queue).then_some(())?;
        let callers = paths.iter().filter(|it| it.name == name).filter_map(|it| it.place.parent());
        let most_open = |name| open_ns(case, name).last_key_value().map_or(0, |(&open, _)| open);
        let open = distinct(callers.map(|at| paths[at].name))
            .into_iter()
            .map(most_open)
            .fold(0, u32::saturating_add);
        (open > limit.calls + 1).then_some((it.path, limit))
    })?;
    let text = say![limit.words(case, path), format!("a pool or a limit of {}", limit.calls)];
    let lead = Lead::whole(FindingKind::Load, Rank::Detail, 0.0, text);
    Some(Lead { alarm: Alarm::Never, ..lead.about(&case.snapshot.span_at(path)) })
}

/// Whether it is the unit of work with the most calls, which in a service are the requests.
fn serves_clients(case: &Case<'_>) -> bool {
    case.is_a_unit() && case.is_busiest && case.tail.has_enough_calls()
}

/// For how long each number of calls of a name was open.
fn open_ns(case: &Case<'_>, name: usize) -> BTreeMap<u32, u64> {
    let mut all = Tallies::default();
    let paths = case.snapshot.paths.iter().filter(|it| it.name == name);
    paths.for_each(|it| all.merge(&it.tallies));
    all.open_ns
}

/// A number of open calls that is common, while any larger one is all but unknown.
struct Limit {
    calls: u32,
    /// How many times as long it lasted as the number below it.
    sharpness: f64,
    part_of_the_time: f64,
    /// The next call can begin a moment before the span of the last one closes.
    was_passed: bool,
}

impl Limit {
    fn of(case: &Case<'_>, name: usize) -> Option<Self> {
        let (open_ns, mut above_ns) = (open_ns(case, name), 0.0);
        let paths = case.snapshot.paths.iter().filter(|it| it.name == name);
        open_ns.last_key_value().filter(|&(&most, _)| most > 1)?;
        // Spans that keep their thread are only as many as the threads.
        let busy = paths.clone().flat_map(|it| &it.cells).filter(|it| !it.busy.is_empty());
        let busy_ns = busy.map(|it| it.busy.sum_ns()).reduce(u128::saturating_add);
        let wall_ns = paths.clone().map(Path::wall_sum_ns).fold(0, u128::saturating_add);
        let is_async = busy_ns.is_some_and(|ns| ns < wall_ns / 2);
        (is_async || is_from_an_event(case.snapshot.names[name].key())).then_some(())?;
        // Calls that pile up behind something stay at their peak too, but for less long than one takes.
        let wall = Distribution::merged(&Vec::from_iter(paths.map(Path::wall)));
        let slow_ns = wall.percentile_ns(99.0)?;
        let (&calls, &ns) = open_ns.iter().rev().find(|&(_, &ns)| {
            let is_the_top = ns >= GRAVE_NS.max(slow_ns) && above_ns <= OVER_A_LIMIT * ns as f64;
            above_ns += ns as f64;
            is_the_top
        })?;
        let sharpness =
            ns as f64 / open_ns.get(&calls.checked_sub(1)?).map_or(1.0, |&ns| ns as f64);
        ((2..MAX_OPEN).contains(&calls) && sharpness >= AT_A_LIMIT).then(|| Self {
            calls,
            sharpness,
            part_of_the_time: (ns as f64 / case.snapshot.elapsed_ns.max(1) as f64).min(1.0),
            was_passed: above_ns > ns as f64,
        })
    }

    fn words(&self, case: &Case<'_>, path: usize) -> Sentence {
        let (part, ever) = (
            percent(self.part_of_the_time, 0),
            if self.was_passed { "hardly ever" } else { "never" },
        );
        say![
            format!("{} calls of ", self.calls),
            &case.snapshot.span_at(path),
            format!(" were open at once for {part} of the time, and {ever} more: that looks like "),
        ]
    }
}
