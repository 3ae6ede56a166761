//! A kind of time that examples record, such as waits for other calls, set against the calls' whole time.

use std::ops::Range;

use super::case::Case;
use super::lead::{Alarm, FindingKind, Lead, Rank};
use super::sample::Weighted;
use super::sentence::{Sentence, say};
use crate::analysis::chance;
use crate::analysis::thresholds::{
    BY_CHANCE, CAUSE_SHARE, FEWEST_TO_COMPARE, MOST, NOTICEABLE_NS, PLACE_SHARE,
};
use crate::number::{rough_percent, time};
use crate::snapshot::Example;

/// The calls that have much of it. The first of these that fits is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Among {
    /// It has much of their extra time.
    Slowest,
    /// It has most of what calls have gained in a change.
    Changed,
    /// It has most of their time.
    Usual,
}

pub(super) struct Spent<'a> {
    pub(super) among: Among,
    pub(super) calls: Weighted<'a>,
    /// Of the extra time, or of a usual call's whole time.
    pub(super) share: f64,
    /// What one of `calls` has of it, on average.
    pub(super) ns: f64,
}

impl<'a> Spent<'a> {
    /// `ns` gives what a call has of it.
    pub(super) fn find(case: &'a Case<'_>, ns: impl Fn(&Example) -> u64) -> Option<Self> {
        // A wait that lasts through a stall or a pause would have been long in any case.
        let own = |it: &Example| {
            ns(it).min(it.wall_ns.saturating_sub(it.stalled_ns.max(it.paused_ns))) as f64
        };
        Self::of_the_slowest(case, &own)
            .or_else(|| Self::of_a_change(case, &own))
            .or_else(|| Self::of_usual_calls(case, &own))
    }

    fn of_the_slowest(case: &'a Case<'_>, own: &dyn Fn(&Example) -> f64) -> Option<Self> {
        let sample = &case.sample;
        let (ns, extra_ns) = (sample.slow.mean(own), sample.slow.mean(|it| sample.extra_ns(it)));
        let share = ((ns - sample.usual.mean(own)) / extra_ns.max(1.0)).min(1.0);
        (case.may_name_a_cause() && share >= CAUSE_SHARE).then(|| Self {
            among: Among::Slowest,
            calls: sample.slow.clone(),
            share,
            ns,
        })
    }

    /// The very slowest calls may be the ones that hold up all the others.
    fn of_a_change(case: &'a Case<'_>, own: &dyn Fn(&Example) -> f64) -> Option<Self> {
        let (times, (_, change)) = (&case.snapshot.past.times_unix_us, case.change?);
        let ended_in = |steps: &Range<usize>| {
            let during = times[steps.start]..times[steps.end];
            case.sample.every.only(|it| during.contains(&it.end_unix_us))
        };
        let (quick, slow) = (ended_in(&change.quick), ended_in(&change.slow));
        let gained = |of: &dyn Fn(&Example) -> f64| slow.mean(of) - quick.mean(of);
        let share = (gained(own) / gained(&|it| it.wall_ns as f64).max(1.0)).min(1.0);
        let is_sure = quick.0.len().min(slow.0.len()) as u64 >= FEWEST_TO_COMPARE;
        (is_sure && (MOST..).contains(&share) && gained(own) >= NOTICEABLE_NS as f64)
            .then(|| Self { among: Among::Changed, ns: gained(own), calls: slow.clone(), share })
    }

    fn of_usual_calls(case: &'a Case<'_>, own: &dyn Fn(&Example) -> f64) -> Option<Self> {
        let usual = &case.sample.usual_of_all;
        let ns = usual.mean(own);
        let share = ns / usual.mean(|it| it.wall_ns as f64).max(1.0);
        // A rare handler has few examples, and then nearly all of them must agree.
        let hits = usual.examples().filter(|it| own(it) >= MOST * it.wall_ns as f64).count();
        let is_sure = usual.0.len() as u64 >= FEWEST_TO_COMPARE
            || chance::of_at_least(hits, usual.0.len(), PLACE_SHARE) <= BY_CHANCE;
        (is_sure && share >= MOST && ns >= NOTICEABLE_NS as f64).then(|| Self {
            among: Among::Usual,
            calls: usual.clone(),
            share,
            ns,
        })
    }

    /// Says how this `part` of it was spent. What usual calls do is no alarm by itself.
    pub(super) fn lead(
        &self,
        case: &Case<'_>,
        kind: FindingKind,
        part: f64,
        how: Sentence,
    ) -> Lead {
        let (share, ns) = (rough_percent(self.share * part), self.ns * part);
        let (span, each) = (case.span(), time(ns as u64));
        match self.among {
            Among::Slowest => Lead::new(kind, Rank::Cause, self.share * part, how),
            Among::Changed => {
                let spend = format!(" spend {share} of their extra time ({each} on average) ");
                let text = say!["in the slow time, calls of ", &span, spend, how];
                Lead::whole(kind, Rank::Cause, 0.0, text)
            }
            Among::Usual => {
                let spend = format!(" spend {share} of their time ({each}) ");
                let text = say!["usual calls of ", &span, spend, how];
                let lost_ns = case.fair.calls as f64 * ns;
                Lead { alarm: Alarm::Never, ..Lead::whole(kind, Rank::Habit, lost_ns, text) }
            }
        }
    }
}
