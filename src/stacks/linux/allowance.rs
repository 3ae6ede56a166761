//! Keeps the sampler's CPU time under a cap.

/// The sampler may use one part in this many of one core. The lookout takes under half as much again.
const SHARE: u64 = 400;
/// What it has not used is saved up to this much, so that an incident is sampled in full at first.
const MOST_SAVED_NS: i64 = 40_000_000;

#[derive(Debug)]
pub(super) struct Allowance {
    /// Below zero, it is in debt.
    left_ns: i64,
}

impl Allowance {
    pub(super) fn new() -> Self {
        Self { left_ns: MOST_SAVED_NS }
    }

    /// Notes that the sampler used so much CPU time in a stretch of this length.
    pub(super) fn settle(&mut self, used_ns: u64, elapsed_ns: u64) {
        let earned = (elapsed_ns / SHARE) as i64;
        self.left_ns = (self.left_ns + earned - used_ns as i64).min(MOST_SAVED_NS);
    }

    /// How long until it may sample a thread that is known to hold calls up.
    pub(super) fn rest_ns(&self) -> u64 {
        self.until_it_has(0)
    }

    /// The same for the blocking pool, whose threads may well be idle. It leaves half to the others.
    pub(super) fn rest_of_the_pool_ns(&self) -> u64 {
        self.until_it_has(MOST_SAVED_NS / 2)
    }

    fn until_it_has(&self, ns: i64) -> u64 {
        (ns - self.left_ns).max(0) as u64 * SHARE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_of_any_cost_take_a_quarter_of_a_percent_and_what_was_saved() {
        for cost_ns in [30_000, 200_000, 5_000_000] {
            let (mut allowance, mut used_ns, mut now_ns) = (Allowance::new(), 0, 0);
            allowance.settle(0, 3_600_000_000_000);
            while now_ns < 60_000_000_000 {
                let pause_ns = allowance.rest_ns().max(8_000_000);
                allowance.settle(cost_ns, pause_ns);
                (used_ns, now_ns) = (used_ns + cost_ns, now_ns + pause_ns);
            }
            assert!((185_000_000..=200_000_000).contains(&used_ns), "{used_ns}");
            assert!(allowance.rest_of_the_pool_ns() > allowance.rest_ns());
        }
    }
}
