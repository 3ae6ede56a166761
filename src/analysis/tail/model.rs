//! What is found out about a tail.

use crate::Distribution;
use crate::snapshot::FEW_CALLS;

/// The slowest 1% of one call path, compared with its calls around the median.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tail {
    /// Target and name of each span from the root down to this one.
    pub(crate) path: Vec<(String, String)>,
    /// Its index among the snapshot's paths.
    pub(crate) index: usize,
    /// The wall time of all its calls. It is kept, since adding up thousands of label sets is slow.
    pub(crate) wall: Distribution,
    pub(crate) calls: u64,
    /// Those beyond p99.
    pub(crate) slow_calls: u64,
    pub(crate) verdict: Verdict,
    /// The mean wall time of the calls from p45 to p55. Zero with too few calls.
    pub(crate) typical_ns: u64,
    /// The mean wall time of the slow calls. Zero with too few calls.
    pub(crate) slow_ns: u64,
    /// Where the extra time went, largest share first. Empty unless [`Verdict::Explained`].
    pub(crate) causes: Vec<Cause>,
    /// The largest cause, then the largest within that, and so on while they explain enough.
    pub(crate) trail: Vec<Cause>,
    /// For it and each path below it, parents first. Empty unless [`Verdict::Explained`].
    pub(crate) by_path: Vec<Compared>,
}

impl Tail {
    pub(crate) fn has_enough_calls(&self) -> bool {
        self.calls >= FEW_CALLS
    }

    pub(in crate::analysis) fn is_slower_by(&self, ratio: f64) -> bool {
        self.extra_ns() > 0 && self.slow_ns as f64 >= ratio * self.typical_ns as f64
    }

    pub(crate) fn extra_ns(&self) -> u64 {
        self.slow_ns.saturating_sub(self.typical_ns)
    }
}

/// One of the spans among which a root divides its calls, such as a route's.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Handler {
    /// Its index among the snapshot's paths.
    pub(crate) index: usize,
    pub(crate) span: (String, String),
    /// The fraction of the root's slow calls that go through it.
    pub(crate) of_slowest: f64,
    /// About the median, and the third quartile, of the root's calls that go through it.
    pub(crate) typical_ns: u64,
    pub(crate) usual_up_to_ns: u64,
}

/// What one path is to typical calls and to slow ones.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Compared {
    pub(crate) path: usize,
    pub(crate) typical: Mean,
    pub(crate) slow: Mean,
}

/// How often one of some calls is in a path, and the nanoseconds that it spends there, on average.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Mean {
    pub(crate) calls: f64,
    pub(crate) own: f64,
    /// These three are the known parts of `own`.
    pub(crate) computing: f64,
    pub(crate) blocked: f64,
    pub(crate) starved: f64,
    pub(crate) waiting: f64,
    pub(crate) untracked: f64,
    pub(crate) with_children: f64,
}

impl Mean {
    pub(crate) fn outside_children(&self) -> f64 {
        self.own + self.waiting + self.untracked
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    TooFewCalls,
    /// The slowest calls are too close to typical ones to tell what made the difference.
    Even,
    /// No timeline of the slowest calls, or none of typical ones, was kept.
    NoTimelines,
    Explained,
}

/// One place where the slowest calls spend more time than typical ones.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Cause {
    pub(crate) culprit: Culprit,
    /// Its fraction of the extra time. The shares of a tail's `causes` add up to 1.
    pub(crate) share: f64,
    /// The mean time that a typical call spends here.
    pub(crate) typical_ns: u64,
    /// The mean time that one of the slowest calls spends here.
    pub(crate) slow_ns: u64,
}

/// Where a call's time can go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Culprit {
    /// A child, with all below it, while it was on the critical path.
    Child { name: String, target: String },
    /// The span was entered, outside any other call.
    OwnTime,
    /// The span was not entered, and was not waiting for a child.
    Waiting,
    /// Calls that are not told apart, such as those past a cap.
    Untracked,
}
