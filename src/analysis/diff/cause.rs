//! Why a span got worse: its own time, a slower descendant, or one that is called more often.
//!
//! Both sides' trees below it are laid over each other by name. Each span there is charged with the
//! growth of its own time for each call, and with the calls that it gained at their old price. Those
//! add up to the whole change.

use std::collections::{BTreeMap, HashMap};

use super::metric::{Metric, Statistic};
use super::pairing::{Key, among};
use crate::analysis::tail::{Mean, Paths};
use crate::histogram::rank;
use crate::snapshot::{Cell, Labels, Measure, descendants};
use crate::sorting::Sorting;
use crate::{Distribution, Snapshot};

/// Calls for each call of the parent must differ by this part to count as changed.
const MORE_CALLS: f64 = 0.02;
/// With less of the change than this, no one span is the cause.
const LEAST_SHARE: f64 = 0.4;
/// If the mean grew so many times as much as a percentile, that only moved up among unlike calls.
const MEAN_PREVAILS: f64 = 3.0;
/// Children that add up to so many times their parent's time ran side by side.
const OVERLAP: f64 = 1.2;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cause {
    /// The name of the span that has most of the change, if one has enough, with what it did.
    pub(crate) culprit: Option<(String, Fault)>,
    /// Its fraction of all that grew.
    pub(crate) share: f64,
    /// The same for the span's own time, for slower descendants, and for more calls. They add up to 1.
    pub(crate) parts: [f64; 3],
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Fault {
    Slower,
    /// The calls for each call of this parent, before and after.
    MoreCalls(String, [f64; 2]),
    /// How many of its children were open at once, before and after.
    FewerThreads([f64; 2]),
}

/// A name below the span, on each side.
#[derive(Default)]
struct Node<'a> {
    /// For each call of the span.
    means: [Mean; 2],
    /// All its calls here, exactly.
    calls: [f64; 2],
    children: BTreeMap<&'a str, Node<'a>>,
}

pub(super) struct Causes<'a> {
    sides: [(&'a Snapshot, Paths<'a>); 2],
    by: &'a [String],
}

impl<'a> Causes<'a> {
    pub(super) fn new(sides: [&'a Snapshot; 2], by: &'a [String]) -> Self {
        Self { sides: sides.map(|side| (side, Paths::new(side))), by }
    }

    /// `None` if the snapshots cannot tell.
    pub(super) fn of(&self, key: &Key, metric: Metric) -> Option<Cause> {
        let only = |culprit, parts| Some(Cause { culprit: Some(culprit), share: 1.0, parts });
        let (measure, statistic) = match metric {
            Metric::Time(measure @ (Measure::Wall | Measure::Busy | Measure::Cpu), statistic) => {
                (measure, statistic)
            }
            Metric::SelfTime => return only((key.name.clone(), Fault::Slower), [1.0, 0.0, 0.0]),
            Metric::Count => return only(self.called_more(key)?, [0.0, 0.0, 1.0]),
            _ => return None,
        };
        if statistic == Statistic::Total
            && let Some(culprit) = self.called_more(key)
        {
            return only(culprit, [0.0, 0.0, 1.0]);
        }
        if measure == Measure::Wall
            && let Some(culprit) = self.less_parallel(key)
        {
            return only(culprit, [1.0, 0.0, 0.0]);
        }
        let split = |statistic| self.split(key, (measure, statistic));
        let of_all = split(Statistic::Mean).filter(|(cause, _)| cause.share >= 0.6);
        match (split(statistic), of_all.filter(|_| statistic == Statistic::Percentile(50.0))) {
            (Some((_, ns)), Some((cause, mean_ns))) if mean_ns > MEAN_PREVAILS * ns => Some(cause),
            (own, of_all) => own.or(of_all).map(|(cause, _)| cause),
        }
    }

    /// With all that grew, in nanoseconds for each call.
    fn split(&self, key: &Key, metric: (Measure, Statistic)) -> Option<(Cause, f64)> {
        let mut root = Node::default();
        let is_spread = (0..2).any(|side| self.spread_below(side, key).next().is_some());
        for side in 0..2 {
            self.add_side(&mut root, side, key, metric, is_spread)?;
        }
        let mut charges = Vec::new();
        root.charge(&key.name, &mut charges);
        let mut sums = HashMap::<_, (f64, Fault, f64)>::new();
        for (name, fault, ns) in charges {
            let sum =
                sums.entry((name, fault == Fault::Slower)).or_insert((0.0, fault.clone(), ns));
            *sum = if ns > sum.2 {
                (sum.0 + ns, fault, ns)
            } else {
                (sum.0 + ns, sum.1.clone(), sum.2)
            };
        }
        let mut grown = Vec::from_iter(sums.into_iter().filter(|(_, sum)| sum.0 > 0.0));
        grown.order_by(|a, b| b.1.0.total_cmp(&a.1.0).then(a.0.cmp(&b.0)));
        let all: f64 = grown.iter().map(|(_, sum)| sum.0).sum();
        let mut parts = [0.0; 3];
        for &((name, is_slower), (ns, ..)) in &grown {
            parts[if !is_slower { 2 } else { usize::from(name != key.name) }] += ns / all;
        }
        let ((name, _), (ns, fault, _)) = grown.into_iter().next()?;
        let share = ns / all;
        let culprit = (share >= LEAST_SHARE).then(|| (name.to_owned(), fault));
        Some((Cause { culprit, share, parts }, all))
    }

    /// A path's wall time and its children's, added up.
    fn totals_ns(&self, side: usize, path: usize) -> (f64, f64) {
        let (snapshot, paths) = &self.sides[side];
        let below = paths.children[path].iter().map(|&child| snapshot.wall_sum_ns(child));
        (snapshot.wall_sum_ns(path), below.sum())
    }

    /// The paths at or below a span that hand many like tasks to other threads.
    fn spread_below(&self, side: usize, key: &Key) -> impl Iterator<Item = usize> {
        let (snapshot, paths) = &self.sides[side];
        let below = |top| descendants(&paths.children, top).into_iter().map(|(path, _)| path);
        self.paths_of(side, key).into_iter().flat_map(below).filter(move |&path| {
            let ((own, below), calls) =
                (self.totals_ns(side, path), |at: usize| snapshot.paths[at].completed());
            let has_tasks = paths.children[path].iter().any(|&at| calls(at) / 4 >= calls(path));
            own > 0.0 && below > OVERLAP * own && has_tasks
        })
    }

    /// A stage whose tasks overlap less than they did, if that is most of what the span has gained.
    fn less_parallel(&self, key: &Key) -> Option<(String, Fault)> {
        let [(before, _), (after, _)] = &self.sides;
        let [(then_ns, _), (now_ns, calls)] = [0, 1].map(|side| {
            let paths = self.paths_of(side, key).into_iter();
            let wall = Distribution::merged(&Vec::from_iter(
                paths.map(|at| self.sides[side].0.paths[at].wall()),
            ));
            (wall.mean_ns().unwrap_or(0) as f64, wall.count() as f64)
        });
        let same = after.find_paths(before, &after.find_names(before));
        self.spread_below(0, key).find_map(|path| {
            let (then, now) = (self.totals_ns(0, path), self.totals_ns(1, same[path]?));
            let threads = [then.1 / then.0, now.1 / now.0];
            let lost_ns = (now.0 - now.1 / threads[0]) / calls;
            // With fewer tasks, it is the stage's own time that has grown.
            let is_cause = threads[0] > OVERLAP * threads[1]
                && threads[1] > 0.8
                && 2.0 * lost_ns > now_ns - then_ns;
            is_cause.then(|| {
                (before.names[before.paths[path].name].name.clone(), Fault::FewerThreads(threads))
            })
        })
    }

    /// The paths of a span that are not below another of its paths.
    fn paths_of(&self, side: usize, key: &Key) -> Vec<usize> {
        let snapshot = self.sides[side].0;
        let is_it = |at: &usize| {
            let name = &snapshot.names[snapshot.paths[*at].name];
            name.name == key.name && key.target.as_ref().is_none_or(|target| *target == name.target)
        };
        let above = |at: usize| {
            std::iter::successors(snapshot.paths[at].place.parent(), |&at| {
                snapshot.paths[at].place.parent()
            })
        };
        (0..snapshot.paths.len())
            .filter(|at| is_it(at) && !above(*at).any(|at| is_it(&at)))
            .collect()
    }

    fn samples(
        &self,
        (side, path): (usize, usize),
        labels: &Option<Labels>,
        measure: Measure,
    ) -> Distribution {
        let cells = self.sides[side].0.paths[path].cells.iter();
        let cells = cells.filter(|cell| {
            labels.as_ref().is_none_or(|labels| among(&cell.labels, self.by) == *labels)
        });
        let of = |cell: &Cell| match measure {
            Measure::Cpu => cell.cpu.clone(),
            // A scope is busy for all its wall time.
            Measure::Busy if !cell.busy.is_empty() => cell.busy.clone(),
            _ => cell.wall(),
        };
        Distribution::merged(&Vec::from_iter(cells.map(of)))
    }

    fn add_side(
        &self,
        root: &mut Node<'a>,
        side: usize,
        key: &Key,
        (measure, statistic): (Measure, Statistic),
        is_spread: bool,
    ) -> Option<()> {
        let (snapshot, paths) = &self.sides[side];
        let samples = |path| self.samples((side, path), &key.labels, measure);
        let tops =
            Vec::from_iter(self.paths_of(side, key).into_iter().map(|top| (top, samples(top))));
        let all_calls: f64 = tops.iter().map(|(_, it)| it.count() as f64).sum();
        for (top, own) in tops.iter().filter(|(_, own)| !own.is_empty()) {
            let [from, to] = percentiles_like(statistic).map(|it| rank(it, own.count()));
            let positions = from.saturating_sub(1)..to;
            // Only the critical path tells which of two concurrent children mattered. Of tasks that
            // share a pool, all matter.
            let critical = (measure == Measure::Wall && key.labels.is_none() && !is_spread)
                .then(|| paths.means(*top, own, positions.clone()).1);
            let means = critical
                .flatten()
                .or_else(|| self.by_totals((side, *top), key, measure, positions, is_spread))?;
            for (path, _) in descendants(&paths.children, *top) {
                let upwards =
                    std::iter::successors(Some(path), |&at| snapshot.paths[at].place.parent());
                let names = Vec::from_iter(
                    upwards
                        .take_while(|at| at != top)
                        .map(|at| &*snapshot.names[snapshot.paths[at].name].name),
                );
                let node = names
                    .into_iter()
                    .rev()
                    .fold(&mut *root, |node, name| node.children.entry(name).or_default());
                let (weight, mean, sum) =
                    (own.count() as f64 / all_calls, means[&path], &mut node.means[side]);
                sum.calls += weight * mean.calls;
                sum.own += weight * mean.outside_children();
                sum.with_children += weight * mean.with_children;
                node.calls[side] += samples(path).count() as f64;
            }
        }
        (all_calls > 0.0).then_some(())
    }

    /// Without timelines. A child that is longer than these calls of its ancestor was in none of them.
    /// `None` for the slowest calls, and if children lack the labels, or overlap and are no pool of tasks.
    fn by_totals(
        &self,
        (side, top): (usize, usize),
        key: &Key,
        measure: Measure,
        positions: std::ops::Range<u64>,
        is_spread: bool,
    ) -> Option<HashMap<usize, Mean>> {
        let (snapshot, paths) = &self.sides[side];
        let own = self.samples((side, top), &key.labels, measure);
        let is_slowest = positions.start > own.count() / 4 * 3;
        let longest_ns = own.at_rank(positions.end)?;
        let mut means = HashMap::<usize, Mean>::new();
        for (path, _) in descendants(&paths.children, top).into_iter().rev() {
            let is_labelled = |cell: &Cell| {
                key.labels
                    .iter()
                    .all(|it| it.is_empty() || !among(&cell.labels, self.by).is_empty())
            };
            (snapshot.paths[path].cells.iter().all(is_labelled) && (path == top || !is_slowest))
                .then_some(())?;
            let samples = self.samples((side, path), &key.labels, measure);
            let fitting =
                samples.buckets().take_while(|it| it.low <= longest_ns).map(|it| it.count).sum();
            let bands = samples.by_band(if path == top { positions.clone() } else { 0..fitting });
            let (count, ns) =
                bands.values().fold((0.0, 0.0), |sum, it| (sum.0 + it.0 as f64, sum.1 + it.1));
            let calls = samples.count() as f64 / own.count() as f64;
            let below: f64 =
                paths.children[path].iter().map(|child| means[child].with_children).sum();
            let all = calls * ns / f64::max(count, 1.0);
            let with_children = match is_spread {
                true => all.max(below),
                false => Some(all).filter(|&all| below <= 1.25 * all)?,
            };
            means.insert(
                path,
                Mean { calls, own: with_children - below, with_children, ..Mean::default() },
            );
        }
        Some(means)
    }

    /// The outermost span on its main path that is called more often than its parent is.
    fn called_more(&self, key: &Key) -> Option<(String, Fault)> {
        let [(before, _), (after, _)] = &self.sides;
        let calls = |side: usize, path: usize| {
            let of_labels = self.samples((side, path), &key.labels, Measure::Wall).count();
            (if of_labels > 0 { of_labels } else { self.sides[side].0.paths[path].completed() })
                as f64
        };
        let main = self.paths_of(1, key).into_iter().max_by_key(|&path| calls(1, path) as u64)?;
        let same = before.find_paths(after, &before.find_names(after));
        let upwards = std::iter::successors(Some(main), |&at| after.paths[at].place.parent());
        let grown = upwards.filter_map(|path| {
            let parent = after.paths[path].place.parent()?;
            let each = [
                same[path].map_or(0.0, |at| calls(0, at)) / calls(0, same[parent]?),
                calls(1, path) / calls(1, parent),
            ];
            let name = |at: usize| after.names[after.paths[at].name].name.clone();
            (each[1].is_finite() && each[1] > each[0] * (1.0 + MORE_CALLS))
                .then(|| (name(path), Fault::MoreCalls(name(parent), each)))
        });
        grown.last()
    }
}

/// From which percentile to which the calls lie that a statistic stands for.
fn percentiles_like(statistic: Statistic) -> [f64; 2] {
    match statistic {
        Statistic::Percentile(p) => {
            let reach = (p.min(100.0 - p) / 2.0).min(10.0);
            [p - reach, p + reach]
        }
        Statistic::Mean | Statistic::Total => [0.0, 100.0],
        Statistic::Min => [0.0, 10.0],
        Statistic::Max => [100.0, 100.0],
    }
}

impl<'a> Node<'a> {
    fn charge(&self, name: &'a str, charges: &mut Vec<(&'a str, Fault, f64)>) {
        let [before, after] = self.means;
        let scale = after.calls / before.calls.max(1e-12);
        let mut own_ns = after.own - scale * before.own;
        for (&child_name, child) in &self.children {
            let each = [0, 1].map(|side| child.calls[side] / self.calls[side].max(1.0));
            let fault = match each[1] > each[0] * (1.0 + MORE_CALLS) {
                true => Fault::MoreCalls(name.to_owned(), each),
                false => Fault::Slower,
            };
            let [then, now] = child.means;
            if then.calls == 0.0 || now.calls == 0.0 {
                // Time that only moved into or out of a span of its own has not changed.
                let ns = now.with_children - scale * then.with_children;
                let moved =
                    if ns * own_ns < 0.0 { ns.abs().min(own_ns.abs()).copysign(ns) } else { 0.0 };
                own_ns += moved;
                charges.push((child_name, fault, ns - moved));
            } else {
                charges.push((
                    child_name,
                    fault,
                    (now.calls - scale * then.calls) * then.with_children / then.calls,
                ));
                child.charge(child_name, charges);
            }
        }
        charges.push((name, Fault::Slower, own_ns));
    }
}
