//! Names the cause of slow calls.
//!
//! The tail says where their time went. The examples say what went on around them, and what their
//! fields held. A wrong lead is worse than none, so each kind of reason has its own test to pass.

mod cancelled;
mod chance;
#[cfg(test)]
mod compares_like_with_like;
mod device;
mod fields;
#[cfg(test)]
mod finds_what_is_planted;
mod model;
mod onset;
mod overlaps;
mod pauses;
mod places;
mod reasons;
mod sample;
#[cfg(test)]
mod simulated;
mod trend;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::HashSet;

pub(super) use self::chance::is_more_common;
pub(crate) use self::model::*;
use self::places::Places;
use self::reasons::LEAST_RATIO;
use self::sample::Sample;
use self::trend::Earlier;
use super::tail::{Handler, Paths, Tail};
use crate::Snapshot;
use crate::snapshot::SpanName;
use crate::sorting::Sorting;

/// A handler gets an explanation of its own, and fields are offered, from this ratio.
const STRIKING_RATIO: f64 = 3.0;

impl Snapshot {
    /// An explanation for each root, and for each handler whose own tail that one does not explain.
    /// Those with reasons come first, and of those the one whose calls lost most time.
    pub(crate) fn explanations(&self) -> Vec<Explanation> {
        let (paths, tails) = (Paths::new(self), self.tails());
        let places = tails.iter().map(|it| LazyCell::new(|| Places::new(self, it).reasons(false)));
        let places = Vec::from_iter(places);
        let main_place = |root: &SpanName| {
            let at = tails.iter().position(|tail| tail.path.last() == Some(root))?;
            Some(places[at].first()?.span()?.1.clone())
        };
        let (mut all, uses_a_gpu) = (Vec::new(), self.uses_a_gpu());
        for tail in &tails {
            let (fair, handlers) = paths.like_for_like(tail);
            let path = &self.paths[tail.index];
            let sample = Sample::new(path, &path.examples, &fair, &handlers);
            let mut reasons = reasons::of_the_slowest(self, &fair, &sample, main_place);
            let has_stalls = |it: &Reason| {
                matches!(it, Reason::Executor(_) | Reason::Blocked { stalls: Some(_), .. })
            };
            if tail.has_enough_calls() && !reasons.iter().any(has_stalls) {
                reasons.extend(pauses::usual_stalls(&sample).map(Reason::Executor));
            }
            reasons.extend(
                cancelled::find(self, &paths.children, tail, &sample).map(Reason::Cancelled),
            );
            if !reasons.iter().any(|it| matches!(it, Reason::Device(_))) {
                reasons.extend(device::of_usual_calls(&sample, &self.gpus).map(Reason::Device));
            }
            reasons.extend(slower_handler(tail, &fair, &handlers));

            let root = self.explanation(tail.clone(), fair, reasons, uses_a_gpu);
            // What holds up the whole process holds up each handler.
            let is_shared = |it: &Reason| {
                has_stalls(it) || matches!(it, Reason::Starved(_) | Reason::Overlap(_))
            };
            for handler in handlers.iter().filter(|_| !root.reasons.iter().any(is_shared)) {
                let own = self.explain_inner(&paths, handler.index, uses_a_gpu);
                let is_new = |it: &Reason| root.reasons.iter().all(|told| told.span() != it.span());
                if own.reasons.first().is_some_and(is_new) && own.fair.is_slower_by(STRIKING_RATIO)
                {
                    all.push(Explanation { root: root.root.clone(), ..own });
                }
            }
            all.push(root);
        }
        self.look_back(&paths, &mut all);
        all.order_by_key(|it| Reverse(it.time_lost()));
        all
    }

    /// Those about the spans whose target and name are `wanted`, whether they are roots or not.
    #[cfg(feature = "cli")]
    pub(crate) fn explanations_of(
        &self,
        wanted: impl Fn((&str, &str)) -> bool,
    ) -> Vec<Explanation> {
        let (paths, mut all) = (Paths::new(self), self.explanations());
        let is_wanted = |index: usize| wanted(self.names[self.paths[index].name].key());
        all.retain(|it| is_wanted(it.tail.index) || wanted((&it.root.0, &it.root.1)));
        let told: HashSet<_> = all.iter().map(|it| it.tail.index).collect();
        let others = (0..self.paths.len()).filter(|at| is_wanted(*at) && !told.contains(at));
        let uses_a_gpu = self.uses_a_gpu();
        let others = others.map(|at| self.explain_inner(&paths, at, uses_a_gpu));
        let mut others = Vec::from_iter(others.filter(|it| it.tail.has_enough_calls()));
        self.look_back(&paths, &mut others);
        all.append(&mut others);
        all
    }

    /// Adds what has changed against the stretch before, and when.
    fn look_back(&self, paths: &Paths<'_>, all: &mut [Explanation]) {
        let earlier = Earlier::of(self);
        for it in all {
            let of_the_tail = it.reasons.iter().any(|it| it.share().is_some()).then_some(Shift {
                then_ns: it.fair.typical_ns,
                now_ns: it.fair.slow_ns,
                is_clear: true,
            });
            it.before = earlier.as_ref().and_then(|earlier| earlier.before(&it.tail));
            if let Some((earlier, before)) = earlier.as_ref().zip(it.before.as_ref()) {
                it.reasons.splice(..0, earlier.reasons(paths, &it.tail, before));
            }
            let shifts =
                it.before.iter().flat_map(|it| [Some(it.p50), it.p99]).chain([of_the_tail]);
            let mut rises = shifts.flatten().filter(|shift| shift.has_risen());
            it.onset =
                rises.find_map(|rise| onset::find(&self.past, it.tail.index, rise.between_ns()));
        }
    }

    /// Only roots have examples, so this says where the time went and what the thread did there.
    fn explain_inner(&self, paths: &Paths<'_>, index: usize, uses_a_gpu: bool) -> Explanation {
        let tail = paths.tail(index, &self.paths[index].wall());
        let (fair, _) = paths.like_for_like(&tail);
        let sample = Sample::new(&self.paths[index], &[], &fair, &[]);
        let reasons = reasons::of_the_slowest(self, &fair, &sample, |_| None);
        self.explanation(tail, fair, reasons, uses_a_gpu)
    }

    /// This looks at every series, so it is asked once and not for each root.
    fn uses_a_gpu(&self) -> bool {
        self.has_gpus() || self.gpus.problem.is_some()
    }

    fn explanation(
        &self,
        tail: Tail,
        fair: Tail,
        reasons: Vec<Reason>,
        uses_a_gpu: bool,
    ) -> Explanation {
        let is_place = |it: &Reason| it.place().is_some() || matches!(it, Reason::Handler(..));
        let is_unexplained = fair.is_slower_by(STRIKING_RATIO) && reasons.iter().all(is_place);
        let paths = tail.by_path.iter().filter(|_| is_unexplained && self.setup.fields.is_empty());
        let fields = paths.flat_map(|it| &self.names[self.paths[it.path].name].fields);
        let mut seen = HashSet::new();
        let is_a_setting = |name: &str| name.starts_with("otel.") || uses_a_gpu && name == "gpu";
        // A label with one value marks no call. Of any other, FIELDS can tell more than its cells do.
        let cells = &self.paths[tail.index].cells;
        let is_constant = |name: &str| {
            let mut values = cells.iter().map(|cell| cell.labels.get(name));
            values.next().flatten().is_some_and(|first| values.all(|it| it == Some(first)))
        };
        let fields =
            fields.filter(|name| seen.insert(*name) && !is_a_setting(name) && !is_constant(name));
        Explanation {
            untried_fields: fields.cloned().collect(),
            reasons: reasons::in_order(reasons),
            root: tail.path.last().cloned().unwrap_or_default(),
            tail,
            fair,
            uses_a_gpu,
            before: None,
            onset: None,
        }
    }
}

/// The handler that most slow calls go through, if that alone makes them slow.
fn slower_handler(tail: &Tail, fair: &Tail, handlers: &[Handler]) -> Option<Reason> {
    let is_slower = |it: &&Handler| it.typical_ns as f64 >= LEAST_RATIO * tail.typical_ns as f64;
    let handler = handlers.iter().filter(is_slower).find(|it| it.of_slowest > 0.5)?;
    let share =
        fair.typical_ns.saturating_sub(tail.typical_ns) as f64 / tail.extra_ns().max(1) as f64;
    (share >= places::LEAST_SHARE).then(|| Reason::Handler(handler.clone(), share.min(1.0)))
}

impl Explanation {
    /// Whether it is too slight to be read beside the other one.
    pub(crate) fn is_minor_beside(&self, other: &Self) -> bool {
        let has_risen = self.before.as_ref().is_some_and(|before| before.p50.has_risen());
        let is_quick = self.tail.slow_ns.max(self.tail.typical_ns) < other.tail.typical_ns / 20;
        self.reasons.is_empty() && !has_risen
            || is_quick && self.time_lost() < other.time_lost() / 100
    }

    fn time_lost(&self) -> u128 {
        let Tail { calls, slow_calls, typical_ns, .. } = self.fair;
        let lost = |reason: &Reason| match reason {
            Reason::Cancelled(it) => u128::from(it.count) * u128::from(it.median_ns),
            Reason::Executor(Stalls { victims: Victims::Usual(part), .. }) => {
                (part * calls as f64 * typical_ns as f64) as u128
            }
            Reason::Device(DeviceTime { ns, usual_ns: None, .. }) => {
                u128::from(calls) * u128::from(*ns)
            }
            Reason::Handler(..) => 1,
            Reason::Rise(rise) => u128::from(calls) * u128::from(rise.compared.extra_ns()),
            _ => u128::from(slow_calls) * u128::from(self.fair.extra_ns()),
        };
        self.reasons.iter().map(lost).max().unwrap_or(0)
    }
}
