//! Chooses the calls whose timelines go into the tail's totals.
//!
//! Calls are grouped by duration. Every call of a rare duration is taken, so no threshold has to
//! say what is slow. Of a common duration ever fewer are taken, at random, and each then stands
//! for the calls that were passed over.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicU64};

use crate::snapshot::holds_work;

/// Four to each doubling, so durations that share a group are alike or over a billion times apart.
const GROUPS: usize = 128;
/// The effort after which half as many calls of a group are taken.
const STEP: u16 = 128;
/// At least one call in two to the power of this is taken.
const MAX_HALVINGS: u16 = 10;
/// After this long, twice as many are taken again, so that a new incident is seen whole.
const RECOVERY_NS: u64 = 4_000_000_000;

/// Relaxed throughout, and with no atomic updates: a lost one only takes a call more or fewer.
#[derive(Debug)]
pub(super) struct Sampler {
    effort: [AtomicU16; GROUPS],
    recovered_at_ns: AtomicU64,
    /// What a call must take to be among the slowest.
    slowest_from_ns: AtomicU64,
    /// How many calls those that were taken stand for.
    calls: AtomicU32,
    /// How many of those lasted long and had many children.
    long_lived: AtomicU32,
    has_examples: AtomicBool,
    /// Whether any of its calls has followed from another.
    pub(super) follows: AtomicBool,
}

impl Sampler {
    pub(super) fn new() -> Self {
        let (recovered_at_ns, slowest_from_ns, calls, long_lived, has_examples, follows) =
            Default::default();
        let effort = [const { AtomicU16::new(0) }; GROUPS];
        Self { effort, recovered_at_ns, slowest_from_ns, calls, long_lived, has_examples, follows }
    }

    #[inline(always)]
    pub(super) fn slowest_from_ns(&self) -> u64 {
        self.slowest_from_ns.load(Relaxed)
    }

    pub(super) fn keep_slower_than(&self, wall_ns: u64) {
        self.slowest_from_ns.store(wall_ns.saturating_add(1), Relaxed);
    }

    /// Counts a call that was taken, and stands for `weight` calls.
    pub(super) fn count(&self, weight: u64, is_long_lived: bool) {
        let weight = weight.try_into().unwrap_or(u32::MAX);
        let add = |to: &AtomicU32| to.store(to.load(Relaxed).saturating_add(weight), Relaxed);
        add(&self.calls);
        if is_long_lived {
            add(&self.long_lived);
        }
    }

    pub(super) fn holds_work(&self) -> bool {
        let calls = self.calls.load(Relaxed);
        holds_work(calls.into(), self.long_lived.load(Relaxed) > calls / 2)
    }

    pub(super) fn has_examples(&self) -> bool {
        self.has_examples.load(Relaxed)
    }

    pub(super) fn note_example(&self) {
        self.has_examples.store(true, Relaxed);
    }

    #[inline(always)]
    fn effort(&self, wall_ns: u64) -> &AtomicU16 {
        // A float's exponent and first two bits are the quickest logarithm.
        &self.effort[((wall_ns as i64 as f32).to_bits() >> 21) as usize % GROUPS]
    }

    /// If a call is to be taken, how many calls it stands for.
    #[inline(always)]
    pub(super) fn draw(&self, wall_ns: u64, random: u32) -> Option<u64> {
        let weight = 1 << (self.effort(wall_ns).load(Relaxed) / STEP);
        (u64::from(random) & (weight - 1) == 0).then_some(weight)
    }

    /// Notes that a call was taken at `now_ns`. After `wanted` such calls, half as many are.
    pub(super) fn note(&self, wall_ns: u64, wanted: u16, now_ns: u64) {
        let periods = now_ns.abs_diff(self.recovered_at_ns.load(Relaxed)) / RECOVERY_NS;
        if periods > 0 {
            self.recovered_at_ns.store(now_ns, Relaxed);
            self.recover(periods.min(MAX_HALVINGS.into()) as u16);
        }
        let effort = self.effort(wall_ns);
        effort.store((effort.load(Relaxed) + STEP / wanted).min(STEP * MAX_HALVINGS), Relaxed);
    }

    /// Takes every call again, as at first.
    pub(super) fn restart(&self) {
        self.recover(MAX_HALVINGS);
        self.forget_slowest();
    }

    pub(super) fn forget_slowest(&self) {
        self.slowest_from_ns.store(0, Relaxed);
    }

    fn recover(&self, halvings: u16) {
        for effort in &self.effort {
            effort.store(effort.load(Relaxed).saturating_sub(STEP * halvings), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of `calls` are taken, and how many those stand for.
    fn offer(sampler: &Sampler, wall_ns: u64, calls: u64, now_ns: u64) -> (u64, u64) {
        let mut random = fastrand::Rng::with_seed(1);
        let taken = (0..calls).filter_map(|_| sampler.draw(wall_ns, random.u32(..)));
        let taken = taken.inspect(|_| sampler.note(wall_ns, 128, now_ns));
        taken.fold((0, 0), |(count, sum), weight| (count + 1, sum + weight))
    }

    #[test]
    fn few_common_calls_stand_for_all_and_every_rare_one_is_taken() {
        let sampler = Sampler::new();
        let (taken, stood_for) = offer(&sampler, 1_000_000, 1_000_000, 0);
        assert!(taken < 6000 && stood_for.abs_diff(1_000_000) < 50_000, "{taken}, {stood_for}");
        for rare_ns in [0, 1_300_000, u64::MAX] {
            assert_eq!(offer(&sampler, rare_ns, 128, 0), (128, 128));
        }
    }

    #[test]
    fn a_duration_that_was_common_long_ago_is_rare_again() {
        let sampler = Sampler::new();
        offer(&sampler, 1_000_000, 100_000, 0);
        offer(&sampler, 1000, 1, 60_000_000_000);
        assert_eq!(offer(&sampler, 1_000_000, 128, 60_000_000_000), (128, 128));
    }
}
