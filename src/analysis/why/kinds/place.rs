//! `child`, `waiting`, `calls`, `cpu` and `blocked`: where the extra time went, and what was done there.

use std::collections::HashSet;

use super::pauses::starvation;
use crate::analysis::tail::{Compared, Mean};
use crate::analysis::thresholds::{
    CAUSE_SHARE, FAR_SLOWER, MOST, NEARLY_ALL, NOTICEABLE_NS, PLACE_SHARE, SLOWER, TIMES,
};
use crate::analysis::why::case::{Case, Found, is_from_an_event};
use crate::analysis::why::earlier::Rise;
use crate::analysis::why::lead::{Alarm, FindingKind, Lead, Opening, Rank, Sign};
use crate::analysis::why::places::{Place, Places, both, grown, stands_out};
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::{grouped, length, time};
use crate::snapshot::Call;
use crate::sorting::Sorting;

/// Compares the slowest calls with usual ones.
pub(super) fn of_the_slowest(case: &Case<'_>, found: &mut Found) {
    if case.has_a_tail() {
        found.leads.extend(leads(case, &case.places, case.may_name_a_cause()));
    }
}

/// Compares usual calls with those of the stretch before, if they have become slower.
pub(super) fn of_a_rise(case: &Case<'_>, found: &mut Found) {
    // A small rise that came with timing more may be just what that costs.
    let is_real = |it: &&Rise| it.timed_the_same_spans || it.compared.extra_ns() >= NOTICEABLE_NS;
    let Some(rise) = case.rise.filter(is_real) else { return };
    let places = Places::new(case.snapshot, &rise.compared, true);
    let mut all = leads(case, &places, rise.timed_the_same_spans);
    if let share @ MOST.. = places.starved_share() {
        all.retain(|it| matches!(it.kind, FindingKind::Cpu | FindingKind::Calls));
        all.push(starvation(share, false));
    }
    let [now, then] = [rise.p50.now_ns, rise.p50.then_ns].map(time);
    let opening = Opening::Rise(format!(
        "take {now}, up from {then} in the {} before",
        length(rise.earlier_ns)
    ));
    let lost_ns = Some(case.tail.calls as f64 * rise.compared.extra_ns() as f64);
    let alarm =
        if rise.compared.extra_ns() >= NOTICEABLE_NS { Alarm::Always } else { Alarm::Never };
    found.leads.extend(all.into_iter().map(|it| Lead {
        rank: Rank::Change,
        alarm,
        opening: opening.clone(),
        lost_ns,
        ..it
    }));
}

/// Largest share first. Unless it `may_name_a_cause`, each says only where the time went.
fn leads(case: &Case<'_>, places: &Places<'_>, may_name_a_cause: bool) -> Vec<Lead> {
    let (mut all, mut counted) = (Vec::new(), HashSet::new());
    // Parents first, so that 150 queries are not told as 150 of each step of a query too.
    for compared in places.tail.by_path.iter().skip(1).filter(|_| may_name_a_cause) {
        let path = &case.snapshot.paths[compared.path];
        let (_, paths) = &places.names[places.names.partition_point(|it| it.0 < path.name)];
        if path.place.parent().is_some_and(|parent| counted.contains(&parent)) {
            counted.insert(compared.path);
        } else if paths[0].path == compared.path
            && let Some(lead) = more_calls(places, paths)
        {
            counted.extend(paths.iter().map(|it| it.path));
            all.push(lead);
        }
    }
    for (_, paths) in &places.names {
        let rest = Vec::from_iter(paths.iter().copied().filter(|it| !counted.contains(&it.path)));
        all.extend(outside_children(case, places, &rest, may_name_a_cause));
    }
    if all.is_empty() {
        // The extra time is spread over many spans, so the deepest one that has half of it is named.
        let deepest_first = places.tail.by_path.iter().skip(1).rev();
        let mut each = deepest_first.map(|it| places.place(&[it], |mean| mean.with_children));
        all.extend(each.find(|place| place.share >= MOST).map(|it| child(&it, it.both_times())));
    }
    all.order_by(|a, b| b.share.unwrap_or(0.0).total_cmp(&a.share.unwrap_or(0.0)));
    all
}

fn more_calls(places: &Places<'_>, paths: &[&Compared]) -> Option<Lead> {
    let (usual, slow) = both(paths, |mean| mean.calls);
    let place = places.place(paths, |mean| mean.with_children);
    // At the usual time for each, the added calls must account for most of what was added.
    let explains = match usual < 0.5 {
        true => slow >= 3.0,
        false => {
            let added_ns = (slow - usual) * place.usual_ns as f64 / usual;
            slow >= (SLOWER * usual).max(usual + 0.9)
                && (added_ns >= MOST * grown(paths, |mean| mean.with_children)
                    || slow >= FAR_SLOWER as f64 * usual)
        }
    };
    let counts =
        format!(" {} times, against {}", mean_count(slow), place.usual(&mean_count(usual)));
    (explains && place.share >= CAUSE_SHARE).then(|| {
        lead(FindingKind::Calls, Rank::Cause, &place, say!["calling ", place.path(), counts])
    })
}

fn outside_children(
    case: &Case<'_>,
    places: &Places<'_>,
    paths: &[&Compared],
    may_name_a_cause: bool,
) -> Option<Lead> {
    let all = grown(paths, Mean::outside_children);
    let has_clear_cause = places.share(places.clear_growth) >= PLACE_SHARE;
    if places.share(all) < PLACE_SHARE || has_clear_cause && !stands_out(paths) {
        return None;
    }
    let is_most = |of: fn(&Mean) -> f64| grown(paths, of) > MOST * all;
    // Its thread ran other tasks, or slept between them, while it seemed to be entered.
    let is_misused = case.snapshot.names[case.snapshot.paths[paths[0].path].name].held_across_await;
    let may_name_a_cause = may_name_a_cause
        && !is_misused
        && all >= CAUSE_SHARE * if has_clear_cause { places.clear_growth } else { places.growth };
    // On a busy machine, a thread that computes for long also waits for its turns.
    let computes = is_most(|mean| mean.computing + mean.starved)
        && 4.0 * grown(paths, |mean| mean.computing) > all;
    // Short stretches are not split, so only their whole time is known of usual calls.
    let entered = |of: fn(&Mean) -> f64| {
        let mut place = places.place(paths, |mean| mean.own);
        place.share = places.share(grown(paths, of));
        place
    };
    let is_root = paths[0].path == places.tail.index;
    if may_name_a_cause && is_most(|mean| mean.blocked) {
        Some(blocked(case, &entered(|mean| mean.blocked)))
    } else if may_name_a_cause && computes {
        Some(computing(&entered(|mean| mean.computing)))
    } else if is_most(|mean| mean.waiting) && (is_root || waits_unexpectedly(places, paths)) {
        let is_early = is_root && !places.against_before && waits_before_its_children(case, paths);
        Some(waiting(case, &places.place(paths, |mean| mean.waiting), is_early))
    } else if is_root && is_most(|mean| mean.untracked) {
        None
    } else {
        let place = places.place(paths, Mean::outside_children);
        let is_misleading =
            usual_wall_ns(places, paths).is_some_and(|ns| ns > SLOWER * place.usual_ns as f64);
        Some(child(&place, if is_misleading { place.extra_time() } else { place.both_times() }))
    }
}

/// What the calls of a span with no children take in a usual call of the root. Beside a sibling that
/// usually ends later, little of that is on the critical path.
fn usual_wall_ns(places: &Places<'_>, paths: &[&Compared]) -> Option<f64> {
    let each = paths.iter().map(|it| {
        let is_leaf = it.slow.with_children <= it.slow.outside_children();
        (is_leaf && !places.against_before && it.path != places.tail.index).then_some(())?;
        Some(it.typical.calls * places.snapshot.paths[it.path].wall().percentile_ns(50.0)? as f64)
    });
    each.sum()
}

/// Whether a span has children to do its waiting, unlike a query, whose wait is its work.
fn waits_unexpectedly(places: &Places<'_>, paths: &[&Compared]) -> bool {
    let is_parent = |it: &Compared| {
        let parent = places.snapshot.paths[it.path].place.parent();
        paths.iter().any(|own| Some(own.path) == parent)
    };
    let (waiting, whole) = (both(paths, |it| it.waiting).0, both(paths, |it| it.with_children).0);
    let is_the_whole_call = whole >= NEARLY_ALL * places.tail.typical_ns as f64;
    places.tail.by_path.iter().any(is_parent)
        && (waiting < 0.25 * whole || is_the_whole_call && waiting < 0.75 * whole)
}

fn lead(kind: FindingKind, rank: Rank, place: &Place, text: Sentence) -> Lead {
    Lead {
        sign: Sign::TimeInSubject,
        ..Lead::new(kind, rank, place.share, text).about(&place.span)
    }
}

fn child(place: &Place, figures: String) -> Lead {
    let within = if place.under.is_some() { place.path() } else { "its own time".into() };
    lead(FindingKind::Child, Rank::Place, place, say!["in ", within, ": ", figures])
}

/// Whether most of the extra time of the slowest calls had passed when their first child began.
fn waits_before_its_children(case: &Case<'_>, root: &[&Compared]) -> bool {
    let (usual_ns, _) = both(root, Mean::outside_children);
    let slowest = &case.snapshot.names[case.path().name].slowest;
    let is_early = |call: &&Call| {
        let children = call.timeline.iter().flat_map(|it| it.steps.iter().skip(1));
        let extra_ns = call.wall_ns.saturating_sub(case.fair.typical_ns) as f64;
        children
            .map(|it| it.start_ns)
            .min()
            .is_some_and(|ns| ns as f64 - usual_ns > MOST * extra_ns)
    };
    let early = slowest.iter().filter(is_early).count();
    early >= TIMES && early as f64 >= NEARLY_ALL * slowest.len() as f64
}

fn waiting(case: &Case<'_>, place: &Place, is_early: bool) -> Lead {
    let when = if is_early { ", before its first child began" } else { ", outside any child" };
    let advice = (!is_from_an_event((&place.span.0, &place.span.1))).then_some(
        if !case.snapshot.times_the_same_spans_since(case.snapshot.start_unix_us) {
            "What is timed has changed in this time, so ask about the time since, with --last"
        } else if is_early {
            "Look at what it awaits first. For a request, that is middleware and the reading of its body"
        } else {
            "If it awaits something, put a span on that"
        },
    );
    let text = say!["waiting", place.under.as_ref().map(|_| say![" in ", place.path()]), when];
    Lead { advice, ..lead(FindingKind::Waiting, Rank::Place, place, text) }
}

pub(super) fn computing(place: &Place) -> Lead {
    lead(
        FindingKind::Cpu,
        Rank::Cause,
        place,
        say!["computing in ", place.path(), ": ", place.both_times()],
    )
}

pub(super) fn blocked(case: &Case<'_>, place: &Place) -> Lead {
    let text =
        say!["blocked in ", place.path(), guess_at_what_blocks(case), ": ", place.both_times()];
    lead(FindingKind::Blocked, Rank::Symptom, place, text)
}

/// It is taken out again if a sample of the thread shows what that was.
pub(super) fn guess_at_what_blocks(case: &Case<'_>) -> String {
    format!(
        ", on {}a lock, blocking I/O or a sleep",
        if case.uses_a_gpu { "the GPU, " } else { "" }
    )
}

pub(super) fn mean_count(mean: f64) -> String {
    match mean >= 9.95 || (mean - mean.round()).abs() < 0.05 {
        true => grouped(mean.round() as u64, ','),
        false => format!("{mean:.1}"),
    }
}
