//! Which call paths are units of work, such as requests. Recording and analysis both go by this.
//!
//! A connection, a stream, a loop or `main` *holds* work, and is no unit itself. Every path that has
//! only such ancestors may be one.

use super::model::Snapshot;
use super::request_layer::is_event_stream;

/// A path with fewer calls than this has no tail, since none lies beyond p99.
pub(crate) const FEW_CALLS: u64 = 100;
/// A call that lasts this long, and has this many children, is one that holds work.
pub(crate) const LONG_LIVED_NS: u64 = 250_000_000;
pub(crate) const MANY_CHILDREN: u64 = 10;
/// What is below a call that is still open waits this long for it to end, before it is shipped or logged.
pub(crate) const OVERDUE_NS: u64 = 10_000_000_000;

/// `are_long_lived` says whether its calls mostly last long and have many children.
pub(crate) fn holds_work(calls: u64, are_long_lived: bool) -> bool {
    calls < FEW_CALLS || are_long_lived
}

impl Snapshot {
    /// For each path, whether its calls may be units of work.
    pub(crate) fn top_paths(&self) -> Vec<bool> {
        let (children, mut is_top) = (self.children_by_path(), vec![false; self.paths.len()]);
        for (at, path) in self.paths.iter().enumerate() {
            is_top[at] |= path.place.parent().is_none();
            if is_top[at] && self.holds_work(at, &children[at]) {
                children[at].iter().for_each(|&child| is_top[child] = true);
            }
        }
        is_top
    }

    pub(crate) fn holds_work(&self, path: usize, children: &[usize]) -> bool {
        let (calls, wall_ns) = (self.paths[path].completed(), self.paths[path].wall_sum_ns());
        let has_many = |&child: &usize| self.paths[child].completed() / MANY_CHILDREN >= calls;
        let are_long_lived = wall_ns >= u128::from(calls) * u128::from(LONG_LIVED_NS)
            && children.iter().any(has_many);
        holds_work(calls, are_long_lived) || self.is_event_stream(path)
    }

    pub(crate) fn is_event_stream(&self, path: usize) -> bool {
        is_event_stream(self.names[self.paths[path].name].key())
    }
}
