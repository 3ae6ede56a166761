//! How long the roots of each name usually take.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Mutex;

use hashbrown::{DefaultHashBuilder, HashMap};

use crate::Distribution;
use crate::histogram::Geometry;
use crate::sync::lock_std;

const SHARDS: usize = 8;
/// Further names share one norm.
const MAX_NAMES_PER_SHARD: usize = 128;
/// Percentiles are worked out again after a sixteenth more calls, but at least this often.
const MAX_STALE_CALLS: u64 = 1024;

/// Kept apart from the recorder's histograms, so that a verdict costs no snapshot and can be
/// reached in a pipeline that has no recorder behind it.
#[derive(Debug, Default)]
pub(super) struct Norms {
    hasher: DefaultHashBuilder,
    shards: [Mutex<HashMap<String, History>>; SHARDS],
}

/// The percentiles of earlier calls, within 1%.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Norm {
    pub(super) calls: u64,
    pub(super) p50_ns: u64,
    pub(super) p99_ns: u64,
}

#[derive(Debug, Default)]
struct History {
    counts: BTreeMap<u32, u64>,
    calls: u64,
    norm: Norm,
}

impl Norms {
    /// Adds a call, and returns the norm from before it. The first call is its own norm.
    pub(super) fn add(&self, name: &str, nanos: u64) -> Norm {
        let mut names = lock_std(&self.shards[self.hasher.hash_one(name) as usize % SHARDS]);
        if let Some(history) = names.get_mut(name) {
            return history.add(nanos);
        }
        let name = if names.len() < MAX_NAMES_PER_SHARD { name } else { "" };
        names.entry(name.to_owned()).or_default().add(nanos)
    }

    pub(super) fn clear(&self) {
        self.shards.iter().for_each(|shard| lock_std(shard).clear());
    }
}

impl History {
    fn add(&mut self, nanos: u64) -> Norm {
        let before = match self.calls {
            0 => Norm { calls: 0, p50_ns: nanos, p99_ns: nanos },
            _ => self.norm,
        };
        let geometry = Geometry::with_digits(2).unwrap_or_default();
        *self.counts.entry(geometry.index(nanos)).or_default() += 1;
        self.calls += 1;
        // Early on, one slow call can move the p99, and a stale one would let a whole burst through.
        let moved = nanos > self.norm.p99_ns && self.calls <= MAX_STALE_CALLS;
        if moved || self.calls - self.norm.calls > (self.norm.calls / 16).min(MAX_STALE_CALLS) {
            // With the extremes wide open a percentile is the top of its bucket, so calls that all
            // take the same time are not beyond it.
            let counts = self.counts.iter().map(|(&index, &count)| (index, count));
            let all = Distribution::new(geometry, counts, 0, (0, u64::MAX));
            let percentile = |p| all.percentile_ns(p).unwrap_or(nanos);
            self.norm =
                Norm { calls: self.calls, p50_ns: percentile(50.0), p99_ns: percentile(99.0) };
        }
        before
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn about_one_call_in_a_hundred_is_beyond_the_running_p99() {
        let norms = Norms::default();
        let durations = (0..100_000u64).map(|call| 1_000_000 + call * 7919 % 10_007 * 1000);
        let beyond = durations.filter(|&nanos| nanos > norms.add("a", nanos).p99_ns).count();
        assert!((300..=1100).contains(&beyond), "{beyond}");
        let norm = norms.add("a", 0);
        assert!(norm.p50_ns.abs_diff(6_003_000) < 60_000, "{norm:?}");
        assert!(norm.p99_ns.abs_diff(10_906_000) < 109_000, "{norm:?}");
    }

    #[test]
    fn names_past_the_cap_share_a_norm() {
        let norms = Norms::default();
        let firsts = (0..50_000).filter(|n| norms.add(&n.to_string(), 1).calls == 0).count();
        assert_eq!(firsts, SHARDS * (MAX_NAMES_PER_SHARD + 1));
    }
}
