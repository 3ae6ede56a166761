//! A kind of time that examples record, such as waits for other calls, set against the calls' whole time.

use super::case::Case;
use super::lead::{Alarm, FindingKind, Lead, Rank};
use super::sample::Weighted;
use super::sentence::{Sentence, say};
use crate::analysis::thresholds::{CAUSE_SHARE, FEWEST_TO_COMPARE, MOST, NOTICEABLE_NS};
use crate::number::{rough_percent, time};
use crate::snapshot::Example;

/// It has much of the slowest calls' extra time, or else most of the time of usual calls.
pub(super) struct Spent<'a> {
    pub(super) calls: &'a Weighted<'a>,
    pub(super) is_usual: bool,
    /// Of the extra time, or of a usual call's whole time.
    pub(super) share: f64,
    /// What one of `calls` has of it, on average.
    pub(super) ns: f64,
}

impl<'a> Spent<'a> {
    /// `ns` gives what a call has of it.
    pub(super) fn find(case: &'a Case<'_>, ns: impl Fn(&Example) -> u64) -> Option<Self> {
        let sample = &case.sample;
        // A wait that lasts through a stall or a pause would have been long in any case.
        let own = |it: &Example| {
            ns(it).min(it.wall_ns.saturating_sub(it.stalled_ns.max(it.paused_ns))) as f64
        };
        let [slow_ns, usual_ns] = [&sample.slow, &sample.usual].map(|calls| calls.mean(own));
        let of_extra = (slow_ns - usual_ns) / sample.slow.mean(|it| sample.extra_ns(it)).max(1.0);
        let of_usual = usual_ns / sample.usual.mean(|it| it.wall_ns as f64).max(1.0);
        if case.may_name_a_cause() && of_extra >= CAUSE_SHARE {
            let share = of_extra.min(1.0);
            return Some(Self { calls: &sample.slow, is_usual: false, share, ns: slow_ns });
        }
        (of_usual >= MOST
            && usual_ns >= NOTICEABLE_NS as f64
            && sample.usual.0.len() as u64 >= FEWEST_TO_COMPARE)
            .then_some(Self { calls: &sample.usual, is_usual: true, share: of_usual, ns: usual_ns })
    }

    /// Says how this `part` of it was spent. What usual calls do is no alarm by itself.
    pub(super) fn lead(
        &self,
        case: &Case<'_>,
        kind: FindingKind,
        part: f64,
        how: Sentence,
    ) -> Lead {
        if !self.is_usual {
            return Lead::new(kind, Rank::Cause, self.share * part, how);
        }
        let (share, ns) = (rough_percent(self.share * part), self.ns * part);
        let spend = format!(" spend {share} of their time ({}) ", time(ns as u64));
        let text = say!["usual calls of ", &case.span(), spend, how];
        let lost_ns = case.fair.calls as f64 * ns;
        Lead { alarm: Alarm::Never, ..Lead::whole(kind, Rank::Aside, lost_ns, text) }
    }
}
