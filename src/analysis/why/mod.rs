//! Names the cause of slow calls.
//!
//! The tail says where their time went. The examples say what went on around them, and what their
//! fields held. A wrong lead is worse than none, so each kind of reason has its own test to pass.

mod chance;
mod fields;
#[cfg(test)]
mod finds_what_is_planted;
mod model;
mod overlaps;
mod pauses;
mod places;
mod sample;
#[cfg(test)]
mod simulated;

use std::collections::BTreeSet;

pub(crate) use self::model::*;
use self::places::{LEAST_SHARE, Places};
use self::sample::{Sample, heaviest};
use super::tail::Tail;
use crate::snapshot::SpanName;
use crate::{Distribution, Snapshot};

/// Slow calls that take less than this many times as long as usual ones need no reason.
const LEAST_RATIO: f64 = 1.5;
/// Of fewer slow calls than this we say only where the time went, unless they are far slower.
const FEWEST_SLOW_CALLS: u64 = 3;
const FAR_SLOWER: u64 = 10;
/// Cancelled calls are reported from this fraction of all.
const LEAST_CANCELLED: f64 = 0.003;

impl Snapshot {
    /// An explanation for each tail. Those with reasons come first, and of those the one whose calls
    /// lost most time.
    pub(crate) fn explanations(&self) -> Vec<Explanation> {
        let tails = self.tails();
        let places =
            Vec::from_iter(tails.iter().map(|tail| Places::new(self, tail).reasons(false)));
        let main_place = |root: &SpanName| {
            let at = tails.iter().position(|tail| tail.path.last() == Some(root))?;
            Some(places[at].first()?.span()?.1.clone())
        };
        let explain = |tail: &Tail| {
            let reasons = self.reasons(tail, main_place);
            let untried_fields = self.untried_fields(tail, &reasons);
            Explanation { tail: tail.clone(), reasons, untried_fields }
        };
        let mut all = Vec::from_iter(tails.iter().map(explain));
        all.sort_by_key(|it| std::cmp::Reverse(it.time_lost()));
        all
    }

    /// `main_place` gives the name of the span in which another root's slow calls lose most.
    fn reasons(
        &self,
        tail: &Tail,
        main_place: impl Fn(&SpanName) -> Option<String>,
    ) -> Vec<Reason> {
        let sample = Sample::new(&self.paths[tail.index], tail);
        let mut reasons = Vec::new();
        if tail.extra_ns() > 0 && tail.slow_ns as f64 >= LEAST_RATIO * tail.typical_ns as f64 {
            let places = Places::new(self, tail);
            let may_claim = tail.slow_calls >= FEWEST_SLOW_CALLS
                || tail.slow_ns / FAR_SLOWER >= tail.typical_ns;
            reasons = places.reasons(may_claim);
            if may_claim {
                self.add_circumstances(&mut reasons, &sample, &places, main_place);
            }
        }
        if !reasons
            .iter()
            .any(|it| matches!(it, Reason::Executor(_) | Reason::Blocked { stalls: Some(_), .. }))
        {
            reasons.extend(pauses::usual_stalls(&sample).map(Reason::Executor));
        }
        reasons.extend(self.cancelled(tail, &sample).map(Reason::Cancelled));
        // If the executor's finding has said where they block, that need not be second as well.
        let is_told = |it: &Reason| {
            let held =
                |other: &Reason| matches!(other, Reason::Executor(_)) && other.span() == it.span();
            matches!(it, Reason::Blocked { .. }) && reasons.iter().any(held)
        };
        let ranks =
            Vec::from_iter(reasons.iter().map(|it| if is_told(it) { 7 } else { it.rank() }));
        let mut ranked = Vec::from_iter(ranks.into_iter().zip(reasons));
        ranked.sort_by_key(|&(rank, _)| rank);
        ranked.into_iter().map(|(_, reason)| reason).collect()
    }

    fn add_circumstances(
        &self,
        reasons: &mut Vec<Reason>,
        sample: &Sample<'_>,
        places: &Places<'_>,
        main_place: impl Fn(&SpanName) -> Option<String>,
    ) {
        let is_own = |it: &&Reason| matches!(it, Reason::Cpu(_) | Reason::Blocked { .. });
        let in_this_tree =
            || pauses::holders(sample).into_iter().find(|it| places.own_time_in(it).is_some());
        let culprit =
            reasons.iter().find(is_own).and_then(Reason::span).or_else(in_this_tree).cloned();
        let stalls = pauses::stalls(sample, culprit.as_ref());
        let starved = pauses::starved(sample, places.starved_share());

        let paused = stalls.iter().filter(|it| it.victims == Victims::Slowest).map(|it| it.share);
        let paused: f64 = paused.chain(starved.iter().map(|it| it.share)).sum();
        let own_place = reasons.first().and_then(Reason::span).map(|(_, name)| name.clone());
        let is_victim = |other: &SpanName| {
            paused > 0.0 || own_place.is_some() && main_place(other) == own_place
        };
        let overlap = overlaps::find(self, sample, is_victim);
        // The spans that happened to be waiting during a pause are not to blame for it.
        reasons.retain(|reason| match reason {
            Reason::Child(place) | Reason::Waiting(place) => place.share - paused >= LEAST_SHARE,
            _ => true,
        });

        if let Some(stalls) = stalls {
            add_stalls(reasons, stalls, places, overlap.is_some());
        }
        reasons.extend(starved.map(Reason::Starved));
        reasons.extend(overlap.map(Reason::Overlap));
        reasons.extend(fields::find(sample).map(Reason::Field));
    }

    fn cancelled(&self, tail: &Tail, sample: &Sample<'_>) -> Option<Cancelled> {
        let all = Distribution::merged(self.paths[tail.index].cells.iter().map(|it| &it.cancelled));
        let places = sample
            .cancelled
            .0
            .iter()
            .flat_map(|(it, weight)| it.cancelled_in.as_ref().zip(Some(*weight)));
        let is_in = |span| sample.cancelled.fraction(|it| it.cancelled_in.as_ref() == Some(span));
        let cancelled = Cancelled {
            count: all.count(),
            median_ns: all.percentile_ns(50.0)?,
            of_slowest: sample.slow.fraction(|it| it.cancelled_in.is_some()),
            place: heaviest(places).map(|(span, _)| (span.clone(), is_in(span))),
        };
        (all.count() as f64 >= LEAST_CANCELLED * tail.calls as f64).then_some(cancelled)
    }

    fn untried_fields(&self, tail: &Tail, reasons: &[Reason]) -> Vec<String> {
        let only_places = !reasons.is_empty() && reasons.iter().all(|it| it.place().is_some());
        let paths = tail.by_path.iter().filter(|_| only_places && self.setup.fields.is_empty());
        let fields = paths.flat_map(|it| &self.names[self.paths[it.path].name].fields);
        let mut seen = BTreeSet::new();
        fields.filter(|name| !name.starts_with("otel.") && seen.insert(*name)).cloned().collect()
    }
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

impl Reason {
    /// A cause comes before its effects, and the place of a delay last. Equals stay in their order.
    fn rank(&self) -> u8 {
        match self {
            Self::Cancelled(it) if it.of_slowest >= 1.0 / 3.0 => 0,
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
        }
    }
}

impl Explanation {
    fn time_lost(&self) -> u128 {
        let Tail { calls, slow_calls, typical_ns, .. } = self.tail;
        let lost = |reason: &Reason| match reason {
            Reason::Cancelled(it) => u128::from(it.count) * u128::from(it.median_ns),
            Reason::Executor(Stalls { victims: Victims::Usual(part), .. }) => {
                (part * calls as f64 * typical_ns as f64) as u128
            }
            _ => u128::from(slow_calls) * u128::from(self.tail.extra_ns()),
        };
        self.reasons.iter().map(lost).max().unwrap_or(0)
    }
}
