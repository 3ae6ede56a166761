//! A root's examples, sorted into slow and usual ones, each weighted for the calls that it stands for.

use std::collections::BTreeMap;

use crate::Distribution;
use crate::analysis::tail::{Handler, Tail};
use crate::analysis::thresholds::{CAUSE_SHARE, GRAVE_NS, HICCUP_NS};
use crate::number::{grouped, percent};
use crate::snapshot::{Example, Path, class_of};
use crate::sorting::Sorting;

/// Calls up to this percentile are usual.
const USUAL: f64 = 75.0;

/// Examples with weights that add up to 1.
#[derive(Debug, Clone, Default)]
pub(super) struct Weighted<'a>(pub(super) Vec<(&'a Example, f64)>);

pub(super) struct Sample<'a> {
    pub(super) all: &'a [Example],
    pub(super) typical_ns: u64,
    handlers: &'a [Handler],
    pub(super) slow: Weighted<'a>,
    /// Of the handlers that the slow calls have, if there are any.
    pub(super) usual: Weighted<'a>,
    pub(super) usual_of_all: Weighted<'a>,
    pub(super) every: Weighted<'a>,
    pub(super) cancelled: Weighted<'a>,
}

impl<'a> Sample<'a> {
    pub(super) fn new(
        path: &Path,
        all: &'a [Example],
        tail: &Tail,
        handlers: &'a [Handler],
    ) -> Self {
        let cancelled = Distribution::merged(path.cells.iter().map(|cell| &cell.cancelled));
        let finished = path.cells.iter().flat_map(|cell| [&cell.succeeded, &cell.failed]);
        let wall = &tail.wall;
        let finished =
            if cancelled.is_empty() { wall.clone() } else { Distribution::merged(finished) };
        let by_outcome = [(&finished, false), (&cancelled, true)];
        let among = |wanted: &dyn Fn(u64, bool) -> bool| {
            let mut classes = BTreeMap::<_, (f64, Vec<_>)>::new();
            for (calls, cancelled) in by_outcome {
                for bucket in calls.buckets().filter(|bucket| wanted(bucket.high, cancelled)) {
                    classes.entry(class_of(bucket.low, cancelled)).or_default().0 +=
                        bucket.count as f64;
                }
            }
            for example in all.iter().filter(|it| wanted(it.wall_ns, it.cancelled_in.is_some())) {
                classes.entry(example.class()).and_modify(|(_, class)| class.push(example));
            }
            // Few of a class may be wanted, and none of those an example. Its others are the most like them.
            for (&class, (_, examples)) in classes.iter_mut().filter(|(_, it)| it.1.is_empty()) {
                examples.extend(all.iter().filter(|it| it.class() == class));
            }
            let each = classes.into_values().flat_map(|(calls, examples)| {
                let weight = calls / examples.len() as f64;
                examples.into_iter().map(move |example| (example, weight))
            });
            Weighted::new(each)
        };
        let [usual_ns, slow_ns] = [USUAL, 99.0].map(|at| wall.percentile_ns(at).unwrap_or(0));
        // If many calls take just as long as p99, the slowest 1% are some of those.
        let slow_from =
            slow_ns.min(tail.slow_ns - tail.slow_ns / 64).max(usual_ns.saturating_add(1));
        let usual = among(&|ns, _| ns <= usual_ns);
        let mut sample = Self {
            all,
            handlers,
            typical_ns: tail.typical_ns,
            slow: among(&|ns, _| ns >= slow_from),
            usual_of_all: usual.clone(),
            usual,
            every: among(&|_, _| true),
            cancelled: among(&|_, cancelled| cancelled),
        };
        let alike = sample.usual_of_the_same_handlers(&among(&|ns, _| ns < slow_from));
        if !alike.0.is_empty() {
            sample.usual = alike;
        }
        sample
    }

    /// Each handler's usual calls weigh as much as its slow ones have of the extra time.
    fn usual_of_the_same_handlers(&self, calls: &Weighted<'a>) -> Weighted<'a> {
        Weighted::new(self.handlers.iter().flat_map(|handler| {
            let is_its = |it: &Example| it.main.contains(&handler.span);
            let usual =
                calls.0.iter().filter(|(it, _)| is_its(it) && it.wall_ns <= handler.usual_up_to_ns);
            let share = self.share_of(is_its);
            Weighted::new(usual.copied())
                .0
                .into_iter()
                .map(move |(it, weight)| (it, weight * share))
        }))
    }

    pub(super) fn extra_ns(&self, example: &Example) -> f64 {
        let handler = self.handlers.iter().find(|it| example.main.contains(&it.span));
        example.wall_ns.saturating_sub(handler.map_or(self.typical_ns, |it| it.typical_ns)) as f64
    }

    /// The part of the slow calls' extra time that lies in those for which `holds` does.
    pub(super) fn share_of(&self, holds: impl Fn(&Example) -> bool) -> f64 {
        self.share_in(|example| if holds(example) { self.extra_ns(example) } else { 0.0 })
    }

    /// The part of their extra time that `ns` accounts for, beyond what as long a stretch of usual
    /// calls would have of it.
    pub(super) fn share_beyond_usual(&self, ns: impl Fn(&Example) -> u64) -> f64 {
        let usual = self.usual.mean(|it| ns(it) as f64 / it.wall_ns.max(1) as f64);
        self.share_in(|it| (ns(it) as f64 - usual * it.wall_ns as f64).min(self.extra_ns(it)))
    }

    fn share_in(&self, ns: impl Fn(&Example) -> f64) -> f64 {
        (self.slow.mean(ns) / self.slow.mean(|it| self.extra_ns(it)).max(1.0)).clamp(0.0, 1.0)
    }

    /// Whether a pause that has this share of the extra time was long enough, and came often enough,
    /// to be no hiccup. `ns` gives what a call has of it.
    pub(super) fn is_no_hiccup(
        &self,
        share: f64,
        ns: fn(&Example) -> u64,
        least_times: usize,
    ) -> bool {
        let pause_ns = share * self.slow.mean(|it| self.extra_ns(it));
        let is_hit =
            |it: &&Example| ns(it) >= HICCUP_NS.max((CAUSE_SHARE * self.extra_ns(it)) as u64);
        let times =
            separate(self.slow.examples().chain(self.about_as_slow()).filter(is_hit)).len().max(1);
        share >= CAUSE_SHARE
            && pause_ns >= self.typical_ns.clamp(HICCUP_NS, 2 * HICCUP_NS) as f64
            && (times >= least_times || pause_ns * times as f64 >= GRAVE_NS as f64)
    }

    /// The calls with at least half as much extra time as the slowest 1%. Those may all come from one
    /// incident, or have calls that are barely slow, and these are better evidence.
    pub(super) fn about_as_slow(&self) -> impl Iterator<Item = &'a Example> {
        let mean_extra_ns = self.slow.mean(|it| self.extra_ns(it));
        self.all.iter().filter(move |it| 2.0 * self.extra_ns(it) >= mean_extra_ns)
    }

    /// The slow calls that are evidence apart from each other, slowest first. One hiccup delays all
    /// the calls that are open, and those must not count as many.
    pub(super) fn separate_slow_calls(&self) -> Vec<&'a Example> {
        separate(self.slow.0.iter().map(|&(example, _)| example))
    }
}

/// The slowest of the calls, and each next one that was not open together with one so far.
pub(super) fn separate<'a>(calls: impl Iterator<Item = &'a Example>) -> Vec<&'a Example> {
    let (mut calls, mut apart) = (Vec::from_iter(calls), Vec::<&Example>::new());
    calls.order_by_key(|call| std::cmp::Reverse(call.wall_ns));
    for call in calls {
        let is_apart = |other: &&Example| {
            other.end_unix_us <= call.start_unix_us() || call.end_unix_us <= other.start_unix_us()
        };
        if apart.iter().all(is_apart) {
            apart.push(call);
        }
    }
    apart
}

impl<'a> Weighted<'a> {
    pub(super) fn new(all: impl Iterator<Item = (&'a Example, f64)>) -> Self {
        let mut all = Vec::from_iter(all.filter(|&(_, weight)| weight > 0.0));
        let total: f64 = all.iter().map(|(_, weight)| weight).sum();
        all.iter_mut().for_each(|(_, weight)| *weight /= total);
        Self(all)
    }

    pub(super) fn only(&self, holds: impl Fn(&Example) -> bool) -> Self {
        Self::new(self.0.iter().copied().filter(|(example, _)| holds(example)))
    }

    pub(super) fn examples(&self) -> impl Iterator<Item = &'a Example> + Clone {
        self.0.iter().map(|&(example, _)| example)
    }

    /// 0 if there are none.
    pub(super) fn mean(&self, of: impl Fn(&Example) -> f64) -> f64 {
        self.0.iter().fold(0.0, |sum, (example, weight)| sum + of(example) * weight)
    }

    pub(super) fn median(&self, of: impl Fn(&Example) -> u64) -> Option<u64> {
        let mut all = Vec::from_iter(self.0.iter().map(|&(example, weight)| (of(example), weight)));
        all.order_by_key(|&(value, _)| value);
        let mut so_far = 0.0;
        let is_the_middle = |&(_, weight): &(u64, f64)| {
            so_far += weight;
            so_far >= 0.5
        };
        all.into_iter().find(is_the_middle).map(|(value, _)| value)
    }

    /// How common something may be among the calls that these are a sample of, even if none of these has it.
    pub(super) fn rate(&self, holds: impl Fn(&Example) -> bool) -> f64 {
        let count = self.0.len() as f64;
        (self.fraction(holds) * count + 1.0) / (count + 2.0)
    }

    pub(super) fn fraction(&self, holds: impl Fn(&Example) -> bool) -> f64 {
        match self.examples().all(&holds) && !self.0.is_empty() {
            true => 1.0,
            false => self.mean(|example| f64::from(u8::from(holds(example)))),
        }
    }
}

/// Words for a fraction of so many usual calls.
pub(super) fn sampled_part(fraction: f64, calls: u64) -> String {
    match fraction {
        0.0 => format!("none of {} usual calls that were sampled", grouped(calls, ',')),
        part => format!("about {} of usual calls", percent(part, 0)),
    }
}
