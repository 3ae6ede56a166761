//! Puts the reasons for one tail together, and in order.

use super::model::{Doing, Reason, Stalls, Victims};
use super::places::{LEAST_SHARE, Places};
use super::sample::Sample;
use super::{device, fields, overlaps, pauses};
use crate::Snapshot;
use crate::analysis::tail::Tail;
use crate::snapshot::SpanName;
use crate::sorting::Sorting;

/// Slow calls that take less than this many times as long as usual ones need no reason.
pub(super) const LEAST_RATIO: f64 = 1.5;
/// Of fewer slow calls than this we say only where the time went, unless they are far slower.
const FEWEST_SLOW_CALLS: u64 = 3;
const FAR_SLOWER: u64 = 10;

/// `main_place` gives the name of the span in which another root's slow calls lose most.
pub(super) fn of_the_slowest(
    snapshot: &Snapshot,
    tail: &Tail,
    sample: &Sample<'_>,
    main_place: impl Fn(&SpanName) -> Option<String>,
) -> Vec<Reason> {
    if !tail.is_slower_by(LEAST_RATIO) {
        return Vec::new();
    }
    let places = &Places::new(snapshot, tail);
    let may_claim =
        tail.slow_calls >= FEWEST_SLOW_CALLS || tail.slow_ns / FAR_SLOWER >= tail.typical_ns;
    let mut reasons = places.reasons(may_claim);
    if let Some(device) = device::of_the_slowest(sample, &snapshot.gpus).filter(|_| may_claim) {
        // A thread that waits for a GPU may sleep or spin, and neither is the cause.
        reasons.retain(|it| matches!(it, Reason::Calls { .. }));
        reasons.push(Reason::Device(device));
    }
    if !may_claim {
        return reasons;
    }
    let is_own = |it: &&Reason| matches!(it, Reason::Cpu(_) | Reason::Blocked { .. });
    let in_this_tree =
        || pauses::holders(sample).into_iter().find(|it| places.own_time_in(it).is_some());
    let culprit = reasons.iter().find(is_own).and_then(Reason::span).or_else(in_this_tree).cloned();
    let stalls = pauses::stalls(sample, culprit.as_ref());
    let starved = pauses::starved(sample, places.starved_share());

    let paused = stalls.iter().filter(|it| it.victims == Victims::Slowest).map(|it| it.share);
    let paused: f64 = paused.chain(starved.iter().map(|it| it.share)).sum();
    let own_place = reasons.first().and_then(Reason::span).map(|(_, name)| name.clone());
    let is_victim =
        |other: &SpanName| paused > 0.0 || own_place.is_some() && main_place(other) == own_place;
    let overlap = overlaps::find(snapshot, sample, is_victim);
    // The spans that happened to be waiting during a pause are not to blame for it.
    reasons.retain(|reason| match reason {
        Reason::Child(place) | Reason::Waiting(place) => place.share - paused >= LEAST_SHARE,
        _ => true,
    });

    if let Some(stalls) = stalls {
        add_stalls(&mut reasons, stalls, places, overlap.is_some());
    }
    reasons.extend(starved.map(Reason::Starved));
    reasons.extend(overlap.map(Reason::Overlap));
    let own_fields = &snapshot.names[snapshot.paths[tail.index].name].fields;
    // A handler's span says as much as its route does.
    let label = || {
        (!sample.has_handlers())
            .then(|| fields::among_labels(&snapshot.paths[tail.index], &tail.wall))?
    };
    reasons.extend(fields::find(sample, own_fields).or_else(label).map(Reason::Field));
    reasons
}

/// If the calls themselves hold the workers, their own time there and the stalls are one cause.
fn add_stalls(reasons: &mut Vec<Reason>, stalls: Stalls, places: &Places<'_>, has_overlap: bool) {
    // A function that they all call may hold the workers only when a job calls it.
    let held_here =
        |span| places.longest_busy_ns(span).is_some_and(|ns| ns >= stalls.longest_ns / 4);
    let holder = stalls.holder.as_ref().filter(|(span, _)| held_here(span));
    let own = holder.and_then(|(span, doing)| Some((places.own_time_in(span)?, *doing)));
    let Some((mut place, doing @ (Doing::Blocked | Doing::Computing))) = own else {
        return reasons.push(Reason::Executor(stalls));
    };
    reasons.retain(|it| !matches!(it, Reason::Cpu(own) | Reason::Blocked { place: own, .. } | Reason::Child(own) if own.span == place.span));
    match doing {
        // They wait for something that another tree has, such as a lock. The stall only follows.
        Doing::Blocked if has_overlap => {
            place.share = (place.share + stalls.share).min(1.0);
            return reasons.push(Reason::Blocked { place, stalls: Some(stalls) });
        }
        _ if place.share == 0.0 => {}
        Doing::Blocked => reasons.push(Reason::Blocked { place, stalls: None }),
        _ => reasons.push(Reason::Cpu(place)),
    }
    reasons.push(Reason::Executor(stalls));
}

/// Most important first.
pub(super) fn in_order(reasons: Vec<Reason>) -> Vec<Reason> {
    // If the executor's finding has said where they block, that need not be second as well.
    let is_told = |it: &Reason| {
        let held =
            |other: &Reason| matches!(other, Reason::Executor(_)) && other.span() == it.span();
        matches!(it, Reason::Blocked { .. }) && reasons.iter().any(held)
    };
    let ranks = Vec::from_iter(reasons.iter().map(|it| if is_told(it) { 7 } else { it.rank() }));
    let mut ranked = Vec::from_iter(ranks.into_iter().zip(reasons));
    ranked.order_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, reason)| reason).collect()
}

impl Reason {
    /// A cause comes before its effects, and the place of a delay last. Equals stay in their order.
    fn rank(&self) -> u8 {
        match self {
            Self::Rise(_) => 0,
            Self::Cancelled(it) if it.of_slowest >= 1.0 / 3.0 => 0,
            Self::Device(it) => {
                if it.usual_ns.is_some() {
                    1
                } else {
                    8
                }
            }
            Self::Cpu(_) => 1,
            Self::Starved(it) if it.share >= 0.5 => 2,
            Self::Calls { .. } | Self::Blocked { stalls: Some(_), .. } => 2,
            Self::Executor(Stalls { holder: Some((_, Doing::Computing)), .. }) => 7,
            Self::Executor(Stalls { victims: Victims::Usual(_), .. }) => 8,
            Self::Executor(_) => 3,
            Self::Blocked { .. } => 4,
            Self::Overlap(_) => 5,
            Self::Field(_) => 6,
            Self::Starved(_) | Self::Cancelled(_) => 8,
            Self::Child(_) | Self::Waiting(_) => 9,
            Self::Handler(..) => 10,
        }
    }
}
