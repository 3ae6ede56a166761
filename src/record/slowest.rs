use std::cmp::Reverse;
use std::sync::Arc;

use super::NodeId;
use crate::snapshot::SLOWEST_CALLS;

#[derive(Debug, Clone)]
pub(super) struct SlowCall {
    pub(super) wall_ns: u64,
    pub(super) end_unix_us: u64,
    pub(super) thread: Arc<str>,
    /// For its labels.
    pub(super) node: NodeId,
    pub(super) failed: bool,
}

/// The slowest calls of a name. Each interval starts afresh, so that it has slowest calls too.
#[derive(Debug, Default)]
pub(super) struct Slowest {
    interval: Vec<SlowCall>,
    earlier: Vec<SlowCall>,
}

impl Slowest {
    /// Keeps `call` if it is slow enough, and returns the least that the next one must take.
    pub(super) fn offer(&mut self, call: SlowCall) -> u64 {
        let rank = self.interval.partition_point(|kept| kept.wall_ns >= call.wall_ns);
        self.interval.insert(rank, call);
        self.interval.truncate(SLOWEST_CALLS);
        self.interval.get(SLOWEST_CALLS - 1).map_or(0, |last| last.wall_ns.saturating_add(1))
    }

    /// Those of this interval and those from before it, slowest first.
    pub(super) fn both(&self) -> Vec<SlowCall> {
        let mut calls = [&self.earlier[..], &self.interval[..]].concat();
        calls.sort_by_key(|call| Reverse(call.wall_ns));
        calls
    }

    pub(super) fn end_interval(&mut self) {
        self.earlier = self.both();
        self.earlier.truncate(SLOWEST_CALLS);
        self.interval.clear();
    }
}
