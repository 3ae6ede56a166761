//! A set of time ranges, such as those in which a thread waited for a CPU.

use std::collections::VecDeque;
use std::ops::Range;

/// Ranges of ticks, in order, with a gap between each two.
#[derive(Debug, Default)]
pub(in crate::record) struct TimeRanges {
    all: VecDeque<Range<u64>>,
    /// Nothing is known from before this.
    pub(in crate::record) forgotten_until: u64,
}

pub(crate) fn length(range: &Range<u64>) -> u64 {
    range.end.saturating_sub(range.start)
}

/// The result may be empty.
pub(crate) fn intersection(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    a.start.max(b.start)..a.end.min(b.end)
}

impl TimeRanges {
    /// Adds a range, and joins it with those that are at most `gap` away. Keeps the latest `max_len`.
    pub(super) fn add(&mut self, mut new: Range<u64>, gap: u64, max_len: usize) {
        if let Some(last) = self.all.back_mut()
            && (last.start..=last.end.saturating_add(gap)).contains(&new.start)
        {
            return last.end = last.end.max(new.end);
        }
        let first = self.all.partition_point(|old| old.end.saturating_add(gap) < new.start);
        let after = self.all.partition_point(|old| old.start <= new.end.saturating_add(gap));
        for old in self.all.drain(first..after.max(first)) {
            new = new.start.min(old.start)..new.end.max(old.end);
        }
        self.all.insert(first, new);
        if self.all.len() >= max_len {
            self.forgotten_until = self.all.pop_front().map_or(0, |oldest| oldest.end);
        }
    }

    /// The ranges that overlap `window`.
    pub(in crate::record) fn touching(
        &self,
        window: &Range<u64>,
    ) -> impl Iterator<Item = &Range<u64>> {
        let (first, end) = (self.all.partition_point(|it| it.end <= window.start), window.end);
        self.all.range(first..).take_while(move |it| it.start < end)
    }

    /// How much of `window` they cover.
    pub(in crate::record) fn cover(&self, window: &Range<u64>) -> u64 {
        self.touching(window).map(|it| length(&intersection(it, window))).sum()
    }

    /// If a window of `wall` ticks is put at a random place in `horizon`, the chance that one range
    /// covers `covered` ticks of it. `covered` must be at least half of `wall`, so that only one can.
    pub(in crate::record) fn chance(&self, covered: u64, wall: u64, horizon: &Range<u64>) -> f64 {
        let starts = horizon.start..horizon.end.saturating_sub(wall);
        let long_enough = self.touching(horizon).filter(|it| length(it) >= covered);
        let starts_of =
            |it: &Range<u64>| (it.start + covered).saturating_sub(wall)..it.end - covered;
        let hits: u64 = long_enough.map(|it| length(&intersection(&starts_of(it), &starts))).sum();
        // A little is added to both, since one window is known to be covered.
        let slack = wall as f64 / 16.0 + 1.0;
        ((hits as f64 + slack) / (length(&starts) as f64 + slack)).min(1.0)
    }

    pub(super) fn last_end(&self) -> u64 {
        self.all.back().map_or(0, |last| last.end)
    }

    pub(in crate::record) fn bytes(&self) -> usize {
        size_of::<Self>() + self.all.capacity() * size_of::<Range<u64>>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_cover_what_was_added_in_any_order() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let (mut ranges, mut ticks) = (TimeRanges::default(), [false; 300]);
            for _ in 0..random.usize(..20) {
                let start = random.usize(..280);
                let end = start + random.usize(1..20);
                ranges.add(start as u64..end as u64, 0, 100);
                ticks[start..end].fill(true);
            }
            let (from, to) = (random.usize(..150), random.usize(150..300));
            let covered = ticks[from..to].iter().filter(|&&tick| tick).count();
            assert_eq!(ranges.cover(&(from as u64..to as u64)), covered as u64);
        }
    }

    #[test]
    fn a_periodic_job_covers_half_of_a_short_window_as_often_as_it_runs_and_of_a_long_one_never() {
        let mut job = TimeRanges::default();
        (0..100).for_each(|n| job.add(n * 1000 + 500..n * 1000 + 600, 0, 200));
        let chance = |wall| job.chance(wall / 2, wall, &(0..100_000));
        assert!((chance(40) - 0.1).abs() < 0.001 && chance(3000) < 0.003);
    }
}
