//! Why the slowest calls are slow, and for which call paths that is asked.

mod earlier;
mod explain;
#[cfg(test)]
mod finds_the_cause;
#[cfg(test)]
mod follows_the_critical_path;
mod handlers;
mod model;

pub(crate) use self::explain::Paths;
pub(crate) use self::model::{
    Cause, Compared, Culprit, FEWEST_CALLS, Handler, Mean, Tail, Verdict,
};
use crate::Snapshot;
use crate::snapshot::Place;
use crate::sorting::Sorting;

impl Snapshot {
    /// The tail of each outermost span or scope that completed, most total time first.
    ///
    /// A span with no completed call, such as an accept loop, gives way to its children. One with
    /// too few calls is listed, and so are its outermost descendants that have enough.
    pub(crate) fn tails(&self) -> Vec<Tail> {
        let paths = Paths::new(self);
        let roots = (0..self.paths.len()).filter(|&index| self.paths[index].place == Place::Root);
        let mut pending: Vec<_> = roots.map(|index| (index, true)).collect();
        let mut tails = Vec::new();
        while let Some((index, outermost)) = pending.pop() {
            let wall = self.paths[index].wall();
            let enough = wall.count() >= FEWEST_CALLS;
            if enough || (outermost && !wall.is_empty()) {
                tails.push((wall.sum_ns(), index, paths.tail(index, &wall)));
            }
            if !enough {
                let outermost = outermost && wall.is_empty();
                pending.extend(paths.children[index].iter().map(|&child| (child, outermost)));
            }
        }
        tails.order_by_key(|&(time, index, _)| (std::cmp::Reverse(time), index));
        tails.into_iter().map(|(.., tail)| tail).collect()
    }
}
