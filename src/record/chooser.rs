//! A thread's part in choosing timelines. The rest is in each path's sampler.

use super::{SeriesId, Store};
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

    /// If the timeline of a call is wanted, how many calls it stands for.
    #[inline(always)]
    pub(crate) fn weight(
        &mut self,
        store: &Store,
        path: SeriesId,
        wall_ns: u64,
        childless: bool,
    ) -> Option<u64> {
        let mut stands_for = 1;
        if childless && wall_ns < BRIEF_NS {
            self.brief_left -= 1;
            match self.brief_left {
                1..STRIDE => return None,
                0 => (self.brief_left, stands_for) = (STRIDE, STRIDE.into()),
                _ => {}
            }
        }
        Some(stands_for * store.catalog.get(path)?.sampler.draw(wall_ns, self.random.u32(..))?)
    }
}
