//! How many calls arrive, and how many are open at once. Both are worked out from the calls that have
//! closed, so that opening one costs nothing.

use std::collections::VecDeque;
use std::ops::Range;

use super::time_ranges::length;
use crate::record::SeriesId;
use crate::snapshot::{ARRIVALS_NS, MAX_OPEN};

/// Arrivals are counted in steps of this length.
pub(super) const STEP_NS: u64 = ARRIVALS_NS / STEPS;
const STEPS: u64 = 5;

/// For each recent step in which calls of one path began, its number and their count, oldest first.
#[derive(Debug, Default)]
pub(super) struct Arrivals(VecDeque<(u64, u32)>);

impl Arrivals {
    pub(super) fn add(&mut self, step: u64, calls: u32, max_len: usize) {
        // Most calls began in one of the latest steps.
        match self.0.iter().rposition(|it| it.0 <= step) {
            Some(at) if self.0[at].0 == step => self.0[at].1 = self.0[at].1.saturating_add(calls),
            before => self.0.insert(before.map_or(0, |at| at + 1), (step, calls)),
        }
        if self.0.len() >= max_len {
            self.0.pop_front();
        }
    }

    pub(super) fn last_step(&self) -> u64 {
        self.0.back().map_or(0, |it| it.0)
    }

    /// In this step and those just before it.
    pub(super) fn up_to(&self, step: u64) -> u32 {
        let recent =
            self.0.range(self.0.partition_point(|it| it.0.saturating_add(STEPS) <= step)..);
        recent.take_while(|it| it.0 <= step).fold(0, |sum, it| it.1.saturating_add(sum))
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.0.capacity() * size_of::<(u64, u32)>()
    }
}

/// The calls of one name. Times are in ticks.
#[derive(Debug, Default)]
pub(in crate::record) struct Concurrency {
    /// The path that gets the figures.
    pub(in crate::record) path: SeriesId,
    /// For each number of open calls, how long it has lasted since this was last emptied.
    pub(in crate::record) time_by_open: Vec<u64>,
    /// The calls that ended after `counted_until`.
    calls: Vec<Range<u64>>,
    counted_until: u64,
    /// How many calls were left at the last count.
    left: usize,
}

impl Concurrency {
    pub(super) fn new(path: SeriesId) -> Self {
        Self { path, ..Self::default() }
    }

    pub(super) fn add(&mut self, call: Range<u64>) {
        self.calls.push(call);
    }

    /// Whether enough calls have come to be worth counting now.
    pub(super) fn is_due(&self, max_len: usize) -> bool {
        self.calls.len() >= (2 * self.left).max(64).min(max_len)
    }

    /// Counts the time up to which we probably know all calls. One that is still open may have begun as
    /// long ago as the longest known one lasted. If it began earlier, that part of it is missed.
    pub(super) fn count(&mut self, max_len: usize, starts: &mut Vec<u64>) {
        // They come nearly in this order, which the stable sort makes use of.
        self.calls.sort_by_key(|call| call.end);
        let Some(last) = self.calls.last() else { return };
        let longest = self.calls.iter().map(length).max().unwrap_or(0);
        let to_make_room = self.calls.iter().rev().nth(max_len / 2).map_or(0, |call| call.end);
        let until = last.end.saturating_sub(longest).max(to_make_room).max(self.counted_until);

        let mut since = self.counted_until;
        let mut open = self.calls.iter().filter(|call| call.start <= since).count() as isize;
        starts.clear();
        starts.extend(self.calls.iter().map(|it| it.start).filter(|&at| since < at && at < until));
        starts.sort_unstable();

        let mut change_at = |tick: u64, by: isize| {
            if open > 0 && tick > since {
                let at = open.min(MAX_OPEN as isize) as usize;
                self.time_by_open.resize(self.time_by_open.len().max(at + 1), 0);
                self.time_by_open[at] += tick - since;
            }
            (open, since) = (open + by, since.max(tick));
        };
        let ended = self.calls.partition_point(|call| call.end <= until);
        let mut starts = starts.iter().copied().peekable();
        for end in self.calls.drain(..ended).map(|call| call.end).chain([until]) {
            while let Some(start) = starts.next_if(|&start| start < end) {
                change_at(start, 1);
            }
            change_at(end, -1);
        }
        (self.counted_until, self.left) = (until, self.calls.len());
    }

    pub(super) fn has_news(&self) -> bool {
        self.calls.len() > self.left
    }

    pub(super) fn last_end(&self) -> u64 {
        self.calls.last().map_or(self.counted_until, |call| call.end)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + 16 * self.calls.capacity() + 8 * self.time_by_open.capacity()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrivals_are_counted_in_their_steps_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let steps = Vec::from_iter((0..200).map(|_| random.u64(..100)));
        let mut arrivals = Arrivals::default();
        steps.iter().for_each(|&step| arrivals.add(step, 1, 512));
        for last in 0..110 {
            let exact = steps.iter().filter(|&&step| step <= last && last < step + STEPS).count();
            assert_eq!(arrivals.up_to(last) as usize, exact);
        }
    }

    #[test]
    fn the_time_with_each_number_of_open_calls_is_that_of_a_count_at_every_tick() {
        let mut random = fastrand::Rng::with_seed(1);
        // None is longer than the first, and the last leaves all others behind it.
        let mut calls =
            Vec::from_iter((0..2000).map(|_| random.u64(100..9000)).map(|at| at..at + 40));
        calls.extend([0..40, 20_000..20_040]);
        calls.sort_by_key(|call| call.end);
        let (mut concurrency, mut scratch) = (Concurrency::new(0), Vec::new());
        for some in calls.chunks(100) {
            some.iter().for_each(|call| concurrency.add(call.clone()));
            concurrency.count(2048, &mut scratch);
        }

        let mut exact = vec![0; concurrency.time_by_open.len()];
        (0..20_000)
            .for_each(|tick| exact[calls.iter().filter(|it| it.contains(&tick)).count()] += 1);
        assert_eq!(concurrency.time_by_open[1..], exact[1..]);
    }
}
