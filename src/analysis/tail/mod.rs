//! Why the slowest calls are slow: what is found, and for which call paths.

mod explain;
#[cfg(test)]
mod finds_the_cause;

use self::explain::Paths;
use crate::Snapshot;
use crate::snapshot::Place;

/// The fewest calls among which one lies beyond p99.
pub(crate) const FEWEST_CALLS: u64 = 100;

/// The slowest 1% of one call path, compared with its calls around the median.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tail {
    /// Target and name of each span from the root down to this one.
    pub(crate) path: Vec<(String, String)>,
    pub(crate) calls: u64,
    /// Those beyond p99, or fewer in an `inner` tail.
    pub(crate) slow_calls: u64,
    pub(crate) verdict: Verdict,
    /// The mean wall time of the calls from p45 to p55. Zero with too few calls.
    pub(crate) typical_ns: u64,
    /// The mean wall time of the slow calls. Zero with too few calls.
    pub(crate) slow_ns: u64,
    /// Where the extra time went, largest share first. Empty unless [`Verdict::Explained`].
    pub(crate) causes: Vec<Cause>,
    /// If a child took over half of the extra time, leaving aside [`Culprit::OtherChildren`], that
    /// child's own tail, if it is explained.
    ///
    /// It covers the child's slowest calls, no more of them than this tail has. They are likely,
    /// but not certain, to be the ones inside this span's slow calls.
    pub(crate) inner: Option<Box<Tail>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    TooFewCalls,
    /// The slowest calls are too close to typical ones to tell what made the difference.
    Even,
    Explained,
}

/// One place where the slowest calls spend more time than typical ones.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cause {
    pub(crate) culprit: Culprit,
    /// Its fraction of the extra time. The shares of one tail add up to 1.
    pub(crate) share: f64,
    /// The mean time that a typical call spends here.
    pub(crate) typical_ns: u64,
    /// The mean time that one of the slowest calls spends here.
    pub(crate) slow_ns: u64,
}

/// Where a call's time can go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Culprit {
    /// A direct child. Children that are open together share that time.
    Child { name: String, target: String },
    /// The span was entered, and no child was open.
    OwnTime,
    /// The span was not entered, and no child was open.
    Waiting,
    /// Recursive calls, children whose path was past a cap, and those of a call with too many.
    OtherChildren,
}

impl Snapshot {
    /// The tail of each outermost span or scope that completed, most total time first.
    ///
    /// A span with no completed call, such as an accept loop, gives way to its children. One with
    /// too few calls is listed, and so are its outermost descendants that have enough.
    pub(crate) fn tails(&self) -> Vec<Tail> {
        let paths = Paths { snapshot: self, children: self.children_by_path() };
        let roots = (0..self.paths.len()).filter(|&index| self.paths[index].place == Place::Root);
        let mut pending: Vec<_> = roots.map(|index| (index, true)).collect();
        let mut tails = Vec::new();
        while let Some((index, outermost)) = pending.pop() {
            let wall = self.paths[index].total().wall();
            let enough = wall.count() >= FEWEST_CALLS;
            if enough || (outermost && !wall.is_empty()) {
                tails.push((wall.sum_ns(), index, paths.tail(index, &wall, u64::MAX)));
            }
            if !enough {
                let outermost = outermost && wall.is_empty();
                pending.extend(paths.children[index].iter().map(|&child| (child, outermost)));
            }
        }
        tails.sort_by_key(|&(time, index, _)| (std::cmp::Reverse(time), index));
        tails.into_iter().map(|(.., tail)| tail).collect()
    }
}
