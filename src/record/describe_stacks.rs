//! Finds the samples of threads that concern a kept call, or the calls that are still open.

use std::ops::Range;

use super::evidence::ClosedCall;
use super::marks::MarkKind;
use super::thread_sample::{ThreadSample, ThreadSampleLog};
use super::{SeriesId, Store, intersection, length};
use crate::snapshot::{Sampled, ThreadRole};
use crate::sorting::Sorting;

/// An example keeps so many different samples of each [`ThreadRole`].
const MAX_IN_EXAMPLE: u64 = 8;
/// A thread that has been held for this long may be why calls are stuck.
const ONGOING_NS: u64 = 1_000_000_000;

impl ThreadSampleLog {
    /// The samples that concern a call, and the file that it was blocked on for longest. `stalls` are
    /// the stalls that held it up.
    pub(super) fn of_call(
        &self,
        call: &ClosedCall,
        stalls: &[Range<u64>],
        store: &Store,
    ) -> (Vec<Sampled>, Option<String>) {
        let (mut all, mut files) = (Vec::new(), Vec::new());
        for sample in &self.0 {
            let during = intersection(&sample.during, &call.window);
            if during.is_empty() {
                continue;
            }
            let ticks_in = |range: &Range<u64>| length(&intersection(&during, range));
            let mut add = |role, within, ticks| {
                if ticks > 0 {
                    all.push(sample.as_sampled(role, within, ticks, store));
                    files.extend(sample.file.iter().map(|file| (ticks, file)));
                }
            };
            let path = sample.call.map(|it| it.path);
            if sample.call.is_some_and(|it| {
                it.owners.contains(&call.window.start) && store.is_within(it.path, call.path)
            }) {
                add(ThreadRole::Own, path, length(&during));
                continue;
            }
            if sample.stalled.is_some() && sample.stalled == call.runtime {
                add(ThreadRole::Worker, path, stalls.iter().map(ticks_in).sum());
            }
            // Each wrapper that a wake passes through marks it, so only the first mark counts.
            let wait = call.marks.iter().find(|it| {
                matches!(it.mark.kind, MarkKind::Pool { thread } if thread == sample.thread)
                    && it.mark.during.contains(&sample.taken)
            });
            if let Some(wait) = wait {
                add(ThreadRole::Pool, Some(wait.within), ticks_in(&wait.mark.during));
            }
        }
        (thin_out(all), files.into_iter().max().map(|(_, file)| file.clone()))
    }

    /// The samples of the last second, of threads that have been held for longer than that.
    fn ongoing(&self, store: &Store) -> Vec<Sampled> {
        let lately = store.clock.now().saturating_sub(store.clock.ticks(ONGOING_NS));
        let all = self.0.iter().filter(|it| it.held_since <= lately && it.during.end > lately);
        let each = all.map(|it| {
            let role = match (it.call, it.stalled) {
                (Some(_), _) => ThreadRole::Own,
                (None, Some(_)) => ThreadRole::Worker,
                (None, None) => ThreadRole::Pool,
            };
            it.as_sampled(role, it.call.map(|it| it.path), length(&it.during), store)
        });
        thin_out(each.collect())
    }
}

impl ThreadSample {
    fn as_sampled(
        &self,
        thread: ThreadRole,
        within: Option<SeriesId>,
        ticks: u64,
        store: &Store,
    ) -> Sampled {
        let (within, ns) = (within.map(|path| store.span_name(path)), store.clock.ns(ticks));
        Sampled { thread, within, ns, doing: self.doing.clone(), stack: self.stack.clone() }
    }
}

impl Store {
    /// See [`StackTable::ongoing`](crate::snapshot::StackTable::ongoing).
    pub(crate) fn ongoing_samples(&self) -> Vec<Sampled> {
        self.surroundings.filed().journal.samples.ongoing(self)
    }
}

/// Adds up those that are alike. If a role has too many then, its time is cut into equal parts, and
/// each part goes to the sample that has its middle. So each function keeps about its share.
fn thin_out(mut all: Vec<Sampled>) -> Vec<Sampled> {
    let key = |it: &Sampled| {
        let outermost_first = Vec::from_iter(it.stack.iter().rev().map(|frame| frame.0.id));
        (it.thread, it.within.clone(), it.doing.clone(), outermost_first)
    };
    all.order_by_key(key);
    all.dedup_by(|next, kept| (key(next) == key(kept)).then(|| kept.ns += next.ns).is_some());
    for alike in all.chunk_by_mut(|a, b| a.thread == b.thread) {
        if alike.len() as u64 > MAX_IN_EXAMPLE {
            let part_ns = (alike.iter().map(|it| it.ns).sum::<u64>() / MAX_IN_EXAMPLE).max(1);
            let parts_in = |ns: u64| ((ns + part_ns / 2) / part_ns).min(MAX_IN_EXAMPLE);
            let mut so_far_ns = 0;
            for sample in alike {
                let before = parts_in(so_far_ns);
                so_far_ns += sample.ns;
                sample.ns = (parts_in(so_far_ns) - before) * part_ns;
            }
        }
    }
    all.retain(|it| it.ns > 0);
    all.shrink_to_fit();
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{SharedFrame, StackFrame};

    fn sample(ids: [u64; 2], ns: u64) -> Sampled {
        let frame = |id| SharedFrame(StackFrame { id, ..StackFrame::default() }.into());
        Sampled { ns, stack: ids.map(frame).into(), ..Sampled::default() }
    }

    #[test]
    fn thinning_leaves_each_caller_about_its_share() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let count = random.u64(1..60);
            let all =
                (0..count).map(|leaf| sample([leaf, random.u64(..2)], random.u64(1000..9000)));
            let all = Vec::from_iter(all);
            let of = |all: &[Sampled], caller| -> u64 {
                all.iter().filter(|it| it.stack[1].0.id == caller).map(|it| it.ns).sum()
            };
            let (thinned, part) = (thin_out(all.clone()), (of(&all, 0) + of(&all, 1)) / 8);
            assert!(thinned.len() <= 8);
            assert!((0..2).all(|it| of(&thinned, it).abs_diff(of(&all, it)) <= part / 2 + 8));
        }
    }
}
