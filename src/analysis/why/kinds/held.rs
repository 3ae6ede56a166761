//! `held`: the calls waited for another call, which woke them or which follows from them.

use crate::analysis::chance;
use crate::analysis::thresholds::{
    CAUSE_SHARE, FAR_SLOWER, HOLDER_BY_CHANCE, MORE_COMMON, MOST, NEARLY_ALL, PLACE_SHARE,
    STRIKING, STRIKING_NS,
};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{Alarm, FindingKind, Lead, Rank, Sign};
use crate::analysis::why::sample::separate;
use crate::analysis::why::sentence::{Sentence, say};
use crate::analysis::why::spent::{Among, Spent};
use crate::number::time;
use crate::snapshot::{Example, Held, SpanName, descendants};
use crate::sorting::{Sorting, distinct, groups};

/// Waits, each with its part of all the time that was waited.
struct Waits<'a>(Vec<(&'a Held, f64)>);

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    let is_here = |it: &&Held| case.has(&it.within);
    let held_ns = |call: &Example| {
        call.notes.held.iter().filter(is_here).fold(0, |sum, it| it.ns.saturating_add(sum))
    };
    let Some(spent) = Spent::find(case, held_ns) else { return };
    let all_ns = spent.calls.mean(|call| held_ns(call) as f64);
    let mut left = Waits(Vec::from_iter(spent.calls.0.iter().flat_map(|&(call, weight)| {
        let waits = call.notes.held.iter().filter(is_here);
        waits.map(move |it| (it, weight * it.ns as f64 / all_ns))
    })));
    if spent.among == Among::Slowest {
        found.explain_in(&left.places(), spent.share);
        // A wake says for sure what a coincidence only suggests. A mere queue does not say who made it.
        if left.holder(case, &spent).is_some() {
            found.leads.retain(|it| it.kind != FindingKind::Overlap);
        }
    }

    let mut told = Vec::new();
    while left.part() * spent.share >= PLACE_SHARE {
        let holder = left.holder(case, &spent);
        let is_its = |(it, _): &mut (&Held, f64)| holder.is_none_or(|span| it.by.contains(span));
        let waits = Waits(left.0.extract_if(.., is_its).collect());
        // The queue that a holder has made takes a while to drain, and that is no second cause.
        if holder.is_some() || !told.contains(waits.places()[0]) {
            found.leads.push(waits.lead(case, &spent, holder));
        }
        told.extend(waits.places().into_iter().cloned());
    }
}

impl<'a> Waits<'a> {
    fn part(&self) -> f64 {
        self.0.iter().map(|(_, part)| part).sum()
    }

    /// The spans that waited, the one with most of the time first.
    fn places(&self) -> Vec<&'a SpanName> {
        self.by_place().into_iter().map(|(span, _)| span).collect()
    }

    fn by_place(&self) -> Vec<(&'a SpanName, f64)> {
        let places = groups(self.0.iter().map(|&(it, part)| (&it.within, part))).into_iter();
        let mut all = Vec::from_iter(places.map(|(span, parts)| (span, parts.iter().sum::<f64>())));
        all.order_by(|a, b| b.1.total_cmp(&a.1));
        all
    }

    /// The spans that the other calls were in, outermost first, each with its part of all waits.
    fn blame(&self) -> Vec<(&'a SpanName, f64)> {
        let each = self.0.iter().flat_map(|&(wait, part)| {
            let depth = |span| wait.by.iter().position(|it| it == span);
            distinct(&wait.by).into_iter().map(move |span| (span, (depth(span), part)))
        });
        let mut all = groups(each);
        all.order_by_key(|(_, waits)| waits.iter().map(|&(depth, _)| depth).min());
        all.into_iter().map(|(span, waits)| (span, waits.iter().map(|it| it.1).sum())).collect()
    }

    /// The span each of whose calls gets far more of the blame than other calls do. Where calls just
    /// queue for each other, a route with longer turns gets only somewhat more.
    fn holder(&self, case: &Case<'_>, spent: &Spent<'_>) -> Option<&'a SpanName> {
        let (whole, odds) = (self.part(), |part: f64| part / (1.0 - part).max(0.0));
        let each = self.blame().into_iter();
        let mut all =
            Vec::from_iter(each.map(|(it, of)| (it, of / whole, part_of_the_calls(case, it))));
        all.retain(|&(_, blame, calls)| {
            blame >= CAUSE_SHARE.max(2.0 * calls) && odds(blame) >= FAR_SLOWER as f64 * odds(calls)
        });
        let slow = || spent.calls.examples().chain(case.sample.about_as_slow());
        let incidents = |blames: &dyn Fn(&Held) -> bool| {
            separate(slow().filter(|call| call.notes.held.iter().any(blames))).len()
        };
        let tries = incidents(&|_| true);
        all.retain(|&(span, _, calls)| {
            let hits = incidents(&|it| it.by.contains(span));
            chance::of_at_least(hits, tries.max(hits), calls) <= HOLDER_BY_CHANCE
        });
        let most = all.iter().map(|&(_, blame, _)| blame).fold(0.0, f64::max);
        all.retain(|&(_, blame, _)| blame >= NEARLY_ALL * most);
        // The outermost is named, unless only a rare step of it holds others up.
        let rarest = all.iter().map(|&(_, _, calls)| calls).fold(1.0, f64::min);
        all.into_iter().find(|&(_, _, calls)| calls <= MORE_COMMON * rarest).map(|(span, ..)| span)
    }

    fn lead(&self, case: &Case<'_>, spent: &Spent<'_>, holder: Option<&SpanName>) -> Lead {
        let (whole, places) = (self.part(), self.by_place());
        let (place, place_part) = places[0];
        let mostly = self.blame().into_iter().rev().find(|&(_, part)| part > MOST * whole);
        let doing = mostly.map(|(span, _)| span).filter(|&span| Some(span) != holder);
        let follows = self.0.iter().filter(|(it, _)| it.follows).map(|(_, part)| part);
        let follows = follows.sum::<f64>() > MOST * whole;

        let mean_ns = self.0.iter().map(|(it, part)| it.ns as f64 * part / whole).sum::<f64>();

        let within = match place_part >= NEARLY_ALL * whole {
            true => {
                let path = case.places.path_of(place).filter(|_| spent.among == Among::Slowest);
                path.unwrap_or_else(|| place.into())
            }
            false => say![place, " and other spans"],
        };
        let was_in = |verb| doing.map(|span| say![verb, " mostly in ", span]);
        let how = match holder {
            Some(holder) if follows => {
                say![" for ", holder, ", which follows from them", was_in(" and was")]
            }
            Some(holder) if STRIKING * (wall_ns(case, holder, 100.0) as f64) < mean_ns => {
                let most = time(wall_ns(case, holder, 100.0));
                say![
                    " for their turn with ",
                    holder,
                    format!(", which itself takes at most {most}")
                ]
            }
            Some(holder) => say![", held up by ", holder, was_in(", which was")],
            None if doing.is_none_or(|span| case.tail.path.contains(span)) => {
                say![", queued behind other calls"]
            }
            None if doing == Some(place) => say![", queued behind other calls of it"],
            None => say![", queued behind other calls", was_in(", which were")],
        };
        let subject = holder.or(doing).unwrap_or(place);
        let mut lead = Lead {
            advice: (!follows).then_some("Look for a lock, a pool or a queue that they share"),
            sign: Sign::Held(place.clone()),
            explains: self.places().into_iter().chain(doing).cloned().collect(),
            ..spent.lead(case, FindingKind::Held, whole, say!["waiting in ", within, how])
        };
        // Usual calls may well wait for a worker to do their part, but not for a long queue.
        let is_a_queue =
            holder.is_none_or(|it| spent.ns >= STRIKING * wall_ns(case, it, 50.0) as f64);
        if spent.among == Among::Usual && is_a_queue && spent.ns * whole >= STRIKING_NS as f64 {
            (lead.rank, lead.alarm) = (Rank::Cause, Alarm::Always);
        }
        lead.about(subject)
    }
}

/// How often a span is called for each call of the unit of work. 0 if it is of another tree.
fn part_of_the_calls(case: &Case<'_>, span: &SpanName) -> f64 {
    if case.tail.path.contains(span) && !case.snapshot.is_named(case.tail.index, span) {
        return 1.0;
    }
    let calls = |at: usize| case.snapshot.paths[at].completed() as f64;
    let below = descendants(&case.paths.children, case.unit).into_iter().map(|(at, _)| at);
    below.filter(|&at| case.snapshot.is_named(at, span)).map(calls).sum::<f64>()
        / calls(case.unit).max(1.0)
}

fn wall_ns(case: &Case<'_>, span: &SpanName, percentile: f64) -> u64 {
    case.snapshot.wall_of(span).percentile_ns(percentile).unwrap_or(u64::MAX)
}
