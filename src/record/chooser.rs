//! A thread's part in choosing timelines. The rest is in each path's sampler.

use super::{LONG_NS, SeriesId, Store};
use crate::snapshot::BRIEF_NS;

/// After a thread's first brief calls with no children, only one in `STRIDE` is put to its sampler.
const FIRST_BRIEF: u32 = 4096;
const STRIDE: u32 = 31;

#[derive(Debug)]
pub(crate) struct Chooser {
    random: fastrand::Rng,
    /// Counts down. At 0 it goes back to `STRIDE`.
    brief_left: u32,
}

impl Chooser {
    pub(crate) fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(seed), brief_left: FIRST_BRIEF + STRIDE }
    }

    /// Whether there is nothing to do with a plain call but to count it. A plain call has no children
    /// and no values. If this is false, [`Self::weight`] must be asked.
    #[inline(always)]
    pub(crate) fn skips(&mut self, wall_ns: u64) -> bool {
        wall_ns < BRIEF_NS && {
            self.brief_left -= 1;
            (1..STRIDE).contains(&self.brief_left)
        }
    }

    /// `None` unless there is more to do with a call than to count it. Then, how many calls its
    /// timeline stands for in the tail, which may be 0.
    #[inline(always)]
    pub(crate) fn weight(
        &mut self,
        store: &Store,
        path: SeriesId,
        wall_ns: u64,
        plain: bool,
    ) -> Option<u64> {
        let mut stands_for = 1;
        if self.brief_left == 0 {
            (self.brief_left, stands_for) = (STRIDE, STRIDE.into());
        }
        let sampler = &store.catalog.get(path)?.sampler;
        match sampler.draw(wall_ns, self.random.u32(..)) {
            Some(weight) => Some(stands_for * weight),
            None => {
                (wall_ns >= LONG_NS || !plain && wall_ns >= sampler.slowest_from_ns()).then_some(0)
            }
        }
    }

    /// A random priority for an example. Dividing by the weight makes this one call as likely to be
    /// kept as all that it stands for. `None` for a weight of 0.
    pub(crate) fn priority(&mut self, weight: u64) -> Option<u32> {
        Some(u64::from(self.random.u32(..)).checked_div(weight)? as u32)
    }
}
