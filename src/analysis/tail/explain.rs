//! Works out where one path's slowest calls spend their extra time.
//!
//! Recording keeps, for each band of a path's wall time, the critical path of those calls. The
//! slowest and the typical calls are two ranges of ranks, and so two weighted sets of bands.

use std::collections::HashMap;
use std::ops::Range;

use super::{Cause, Compared, Culprit, Mean, Tail, Verdict};
use crate::analysis::thresholds::{CAUSE_SHARE, EVEN};
use crate::histogram::rank;
use crate::snapshot::{BRIEF_NS, FEW_CALLS, descendants};
use crate::sorting::Sorting;
use crate::{Distribution, Snapshot};

pub(crate) struct Paths<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(crate) children: Vec<Vec<usize>>,
}

/// A [`Culprit`], with a child as the index of its path.
#[derive(Clone, Copy)]
enum Where {
    Child(usize),
    Own,
    Waiting,
    Untracked,
}

/// By path, for a path and all below it.
pub(in crate::analysis) type Means = HashMap<usize, Mean>;

impl<'a> Paths<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, children: snapshot.children_by_path() }
    }

    /// Explains the calls beyond p99.
    pub(crate) fn tail(&self, index: usize, wall: &Distribution) -> Tail {
        let calls = wall.count();
        let slow_calls = calls.saturating_sub(rank(99.0, calls));
        let (typical_ns, slow_ns, causes, trail, by_path) = Default::default();
        let (path, verdict) = (self.snapshot.spans_down_to(index), Verdict::TooFewCalls);
        let mut tail = Tail {
            path,
            index,
            wall: wall.clone(),
            calls,
            slow_calls,
            verdict,
            typical_ns,
            slow_ns,
            causes,
            trail,
            by_path,
        };
        if calls < FEW_CALLS {
            return tail;
        }
        let ranges = [rank(45.0, calls)..rank(55.0, calls), calls - slow_calls..calls];
        let [(typical_ns, typical), (slow_ns, slow)] = ranges.map(|at| self.means(index, wall, at));
        (tail.typical_ns, tail.slow_ns) = (typical_ns.round() as u64, slow_ns.round() as u64);
        let extra = slow_ns - typical_ns;
        tail.verdict = Verdict::Even;
        if extra <= typical_ns * EVEN {
            return tail;
        }
        // Brief calls that have left no timeline had no children.
        let all_own = || {
            let paths = descendants(&self.children, index).into_iter();
            let own = |path| Mean {
                own: if path == index { typical_ns } else { 0.0 },
                ..Mean::default()
            };
            paths.map(|(path, _)| (path, own(path))).collect()
        };
        let typical = typical.or_else(|| (typical_ns < BRIEF_NS as f64).then(all_own));
        let Some((typical, slow)) = typical.zip(slow) else {
            return Tail { verdict: Verdict::NoTimelines, ..tail };
        };

        let grown_in = |path| self.grown(path, &typical, &slow, slow_ns);
        let grown = grown_in(index);
        let explained: f64 = grown.iter().map(|(_, typical, slow)| slow - typical).sum();
        // Calls in one band look alike, so a difference inside a band has no cause that we can see.
        if explained < extra / 2.0 {
            return tail;
        }
        let cause = |&(place, typical, slow): &(Where, f64, f64)| Cause {
            culprit: self.culprit(place),
            share: ((slow - typical) / explained).min(1.0),
            typical_ns: typical.round() as u64,
            slow_ns: slow.round() as u64,
        };
        let deeper = |step: &(Where, f64, f64)| match step.0 {
            Where::Child(child) => grown_in(child).first().copied(),
            _ => None,
        };
        let steps = std::iter::successors(grown.first().copied(), deeper).map(|step| cause(&step));
        tail.trail = steps.take_while(|step| step.share >= CAUSE_SHARE).collect();
        let compared = |(path, _)| Compared { path, typical: typical[&path], slow: slow[&path] };
        tail.by_path = descendants(&self.children, index).into_iter().map(compared).collect();
        Tail { verdict: Verdict::Explained, causes: grown.iter().map(cause).collect(), ..tail }
    }

    /// The places directly in `path` where slow calls spend longer, with the time of typical and of
    /// slow calls there. The largest difference is first.
    fn grown(
        &self,
        path: usize,
        typical: &Means,
        slow: &Means,
        slow_ns: f64,
    ) -> Vec<(Where, f64, f64)> {
        let time = |means: &Means, place| match place {
            Where::Child(child) => means[&child].with_children,
            Where::Own => means[&path].own,
            Where::Waiting => means[&path].waiting,
            Where::Untracked => means[&path].untracked,
        };
        let children = self.children[path].iter().map(|&child| Where::Child(child));
        let places = children.chain([Where::Own, Where::Waiting, Where::Untracked]);
        let mut grown: Vec<_> = (places.map(|at| (at, time(typical, at), time(slow, at))))
            // Less than this is rounding in the means, not time.
            .filter(|&(_, typical, slow)| slow - typical > slow_ns * 1e-9)
            .collect();
        grown.order_by(|a, b| (b.2 - b.1).total_cmp(&(a.2 - a.1)));
        grown
    }

    /// The mean wall time of the calls at these positions, and where it went. Each call is taken as
    /// the average of its band. That is unknown if under half of them are in bands with a timeline.
    pub(in crate::analysis) fn means(
        &self,
        index: usize,
        wall: &Distribution,
        positions: Range<u64>,
    ) -> (f64, Option<Means>) {
        let (paths, bands) = (&self.snapshot.paths, wall.by_band(positions));
        let calls: f64 = bands.values().map(|&(count, _)| count as f64).sum();
        let mean_ns = bands.values().map(|(_, wall_ns)| wall_ns).sum::<f64>() / calls;
        let known = |(&band, &(count, _)): (&u32, &(u64, f64))| {
            let timelines = paths[index].part(0, band).calls;
            (timelines > 0).then_some((band, (count as f64, timelines as f64)))
        };
        let known: Vec<_> = bands.iter().filter_map(known).collect();
        let known_calls: f64 = known.iter().map(|(_, (count, _))| count).sum();

        let mut means = Means::new();
        for (path, level) in descendants(&self.children, index).into_iter().rev() {
            let mut mean = Mean::default();
            for &(band, (count, timelines)) in &known {
                let (part, weight) =
                    (paths[path].part(level, band), count / timelines / known_calls);
                mean.calls += part.calls as f64 * weight;
                mean.computing += part.split.computing_ns as f64 * weight;
                mean.blocked += part.split.blocked_ns as f64 * weight;
                mean.starved += part.split.starved_ns as f64 * weight;
                mean.own += part.own_ns as f64 * weight;
                mean.waiting += part.waiting_ns as f64 * weight;
                mean.untracked += part.untracked_ns as f64 * weight;
            }
            let below: f64 = self.children[path].iter().map(|at| means[at].with_children).sum();
            mean.with_children = mean.outside_children() + below;
            means.insert(path, mean);
        }
        (mean_ns, (2.0 * known_calls >= calls).then_some(means))
    }

    fn culprit(&self, place: Where) -> Culprit {
        match place {
            Where::Child(child) => {
                let (target, name) = self.snapshot.span_at(child);
                Culprit::Child { name, target }
            }
            Where::Own => Culprit::OwnTime,
            Where::Waiting => Culprit::Waiting,
            Where::Untracked => Culprit::Untracked,
        }
    }
}
