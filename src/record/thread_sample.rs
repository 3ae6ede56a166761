//! One look at what a thread is doing, and the latest such looks.

// Without a sampler, none is ever made.
#![cfg_attr(
    not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")),
    allow(dead_code)
)]

use std::collections::VecDeque;
use std::ops::Range;

use super::{OWNERS, SeriesId};
use crate::runtimes::RuntimeId;
use crate::snapshot::{Doing, SharedFrame};

/// Times are in ticks.
#[derive(Debug, Clone, Default)]
pub(crate) struct ThreadSample {
    /// The kernel's number for the thread.
    pub(crate) thread: u32,
    pub(crate) taken: u64,
    /// The time that it stands for. It is told again, with a later end, while the thread sleeps on.
    pub(crate) during: Range<u64>,
    /// Since when the thread has been in this entry, in this stall, or asleep.
    pub(crate) held_since: u64,
    pub(crate) call: Option<SampledCall>,
    /// The runtime that is stalled, if the thread is a busy worker of that.
    pub(crate) stalled: Option<RuntimeId>,
    pub(crate) doing: Doing,
    pub(crate) stack: Vec<SharedFrame>,
    /// The path of the file that it is blocked on, if `FIELDS` asks for that.
    pub(crate) file: Option<String>,
}

/// The innermost call of a sampled thread.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct SampledCall {
    pub(crate) path: SeriesId,
    /// The first ticks of the call and of its outermost ancestors, by which those know it as theirs.
    pub(super) owners: [u64; OWNERS],
}

impl SampledCall {
    /// `starts` has the first tick of the call, then that of its parent, and so on.
    pub(crate) fn new(path: SeriesId, starts: impl Iterator<Item = u64>) -> Self {
        Self { path, owners: super::owners(starts) }
    }
}

/// The latest samples, oldest first.
#[derive(Debug, Default)]
pub(super) struct ThreadSampleLog(pub(super) VecDeque<ThreadSample>);

impl ThreadSampleLog {
    pub(super) fn add(&mut self, sample: ThreadSample, max_len: usize) {
        let is_same = |it: &ThreadSample| (it.thread, it.taken) == (sample.thread, sample.taken);
        // It moves to the end, so that the sample of a thread which sleeps for long is not pushed out.
        let earlier = (sample.during.end > sample.taken).then(|| self.0.iter().rposition(is_same));
        earlier.flatten().map(|at| self.0.remove(at));
        self.0.push_back(sample);
        if self.0.len() >= max_len {
            self.0.pop_front();
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let heap = self.0.iter().map(|it| 32 + size_of_val(&*it.stack));
        self.0.capacity() * size_of::<ThreadSample>() + heap.sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_that_is_told_again_replaces_the_earlier_one_and_outlasts_others() {
        let mut log = ThreadSampleLog::default();
        for now in 1..100 {
            log.add(ThreadSample { thread: 1, taken: 1, during: 0..now, ..Default::default() }, 8);
            log.add(
                ThreadSample { thread: 2, taken: now, during: 0..now, ..Default::default() },
                8,
            );
        }
        let of_sleeper = log.0.iter().filter(|it| it.thread == 1).map(|it| it.during.end);
        assert_eq!((Vec::from_iter(of_sleeper), log.0.len()), (vec![99], 7));
    }
}
