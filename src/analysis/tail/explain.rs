//! Works out where one path's slowest calls spend their extra time.
//!
//! Recording keeps, for each band of a path's wall time, where the time of those calls went. The
//! slowest and the typical calls are two ranges of ranks, and so two weighted sets of bands.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Cause, Culprit, FEWEST_CALLS, Tail, Verdict};
use crate::histogram::{Geometry, rank};
use crate::snapshot::Path;
use crate::{Distribution, Snapshot};

/// Slow calls that take less than this fraction longer than typical ones are no tail.
const LEAST_EXTRA: f64 = 0.01;

pub(super) struct Paths<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) children: Vec<Vec<usize>>,
}

/// A [`Culprit`], with a child as the index of its path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Child(usize),
    Own,
    Waiting,
    Folded,
}

/// Some of a path's calls: how many, and their wall time as the histogram has it.
#[derive(Clone, Copy, Default)]
struct Calls {
    count: f64,
    wall_ns: f64,
}

type ByBand = BTreeMap<u32, Calls>;

impl Paths<'_> {
    /// Explains the calls beyond p99, or only the slowest `most` of them.
    pub(super) fn tail(&self, index: usize, wall: &Distribution, most: u64) -> Tail {
        let calls = wall.count();
        let slow_calls = calls.saturating_sub(rank(99.0, calls)).min(most);
        let mut tail = Tail {
            path: self.names_down_to(index),
            calls,
            slow_calls,
            verdict: Verdict::TooFewCalls,
            typical_ns: 0,
            slow_ns: 0,
            causes: Vec::new(),
            inner: None,
        };
        if calls < FEWEST_CALLS {
            return tail;
        }
        let all = by_band(wall, 0..calls);
        let typical = by_band(wall, rank(45.0, calls)..rank(55.0, calls));
        let slow = by_band(wall, calls - slow_calls..calls);
        let (typical_ns, slow_ns) = (mean_wall(&typical), mean_wall(&slow));
        (tail.typical_ns, tail.slow_ns) = (typical_ns.round() as u64, slow_ns.round() as u64);

        let typical = self.mean_parts(index, &typical, &all);
        let slow = self.mean_parts(index, &slow, &all);
        let mut grown: Vec<_> = (slow.iter())
            .map(|(&part, &slow)| (part, typical.get(&part).copied().unwrap_or(0.0), slow))
            // Less than this is rounding in the means, not time.
            .filter(|&(_, typical, slow)| slow - typical > slow_ns * 1e-9)
            .collect();
        grown.sort_by(|a, b| (b.2 - b.1).total_cmp(&(a.2 - a.1)));
        let explained: f64 = grown.iter().map(|(_, typical, slow)| slow - typical).sum();

        // Calls in one band look alike, so a difference inside a band has no cause that we can see.
        let extra = slow_ns - typical_ns;
        if extra <= typical_ns * LEAST_EXTRA || explained < extra / 2.0 {
            tail.verdict = Verdict::Even;
            return tail;
        }
        tail.verdict = Verdict::Explained;
        tail.causes.extend(grown.iter().map(|&(part, typical, slow)| Cause {
            culprit: self.culprit(part),
            share: (slow - typical) / explained,
            typical_ns: typical.round() as u64,
            slow_ns: slow.round() as u64,
        }));
        // Recursive calls land on this path or above, so their time is in the other parts too.
        grown.retain(|&(part, ..)| part != Part::Folded);
        let placed: f64 = grown.iter().map(|(_, typical, slow)| slow - typical).sum();
        if let Some(&(Part::Child(child), typical, slow)) = grown.first()
            && slow - typical > placed / 2.0
        {
            // A child that runs many times per call has a 1% in which our few stalls would drown.
            let inner = self.tail(child, &self.path(child).total().wall(), slow_calls);
            tail.inner = (inner.verdict == Verdict::Explained).then(|| Box::new(inner));
        }
        tail
    }

    /// The mean time in each part of one of the `chosen` calls, each taken as its band's average.
    fn mean_parts(&self, index: usize, chosen: &ByBand, all: &ByBand) -> BTreeMap<Part, f64> {
        let total: f64 = chosen.values().map(|calls| calls.count).sum();
        let mut means = BTreeMap::new();
        for (band, calls) in chosen {
            for (part, ns) in self.band_parts(index, *band, all[band]) {
                *means.entry(part).or_default() += ns * calls.count / total;
            }
        }
        means
    }

    /// The mean time in each part of one call in a band that holds `all` these calls.
    fn band_parts(&self, index: usize, band: u32, all: Calls) -> Vec<(Part, f64)> {
        let counted = self.path(index).bands.get(&band).copied().unwrap_or_default();
        let share = |&child: &usize| {
            self.path(child).share_ns.get(&band).map(|&ns| (Part::Child(child), ns as f64))
        };
        let mut parts = vec![
            (Part::Own, counted.own_ns as f64),
            (Part::Waiting, counted.waiting_ns as f64),
            (Part::Folded, counted.folded_ns as f64),
        ];
        parts.extend(self.children[index].iter().filter_map(share));

        // The calls that the band did not count were all own time, and take what wall time is left.
        let plain = (all.count - counted.calls as f64).max(0.0);
        let left = all.wall_ns - parts.iter().map(|(_, ns)| ns).sum::<f64>();
        let (low, high) = Geometry::BANDS.bounds(band);
        parts[0].1 += left.clamp(plain * low as f64, plain * high as f64);

        let calls = plain + counted.calls as f64;
        parts.into_iter().map(|(part, ns)| (part, ns / calls)).collect()
    }

    fn culprit(&self, part: Part) -> Culprit {
        match part {
            Part::Child(child) => {
                let (target, name) = self.name(child);
                Culprit::Child { name, target }
            }
            Part::Own => Culprit::OwnTime,
            Part::Waiting => Culprit::Waiting,
            Part::Folded => Culprit::OtherChildren,
        }
    }

    fn names_down_to(&self, index: usize) -> Vec<(String, String)> {
        let upwards = std::iter::successors(Some(index), |&at| self.path(at).place.parent());
        let mut names: Vec<_> = upwards.map(|at| self.name(at)).collect();
        names.reverse();
        names
    }

    fn name(&self, index: usize) -> (String, String) {
        let name = &self.snapshot.names[self.path(index).name];
        (name.target.clone(), name.name.clone())
    }

    fn path(&self, index: usize) -> &Path {
        &self.snapshot.paths[index]
    }
}

/// The calls at these positions, counted from 0 for the fastest, by band.
fn by_band(wall: &Distribution, positions: Range<u64>) -> ByBand {
    let mut bands = ByBand::new();
    let mut start = 0u64;
    for bucket in wall.buckets() {
        let end = start.saturating_add(bucket.count);
        let taken = end.min(positions.end).saturating_sub(start.max(positions.start));
        if taken > 0 {
            let calls = bands.entry(Geometry::BANDS.index(bucket.low)).or_default();
            calls.count += taken as f64;
            calls.wall_ns += taken as f64 * bucket.middle();
        }
        start = end;
    }
    bands
}

fn mean_wall(bands: &ByBand) -> f64 {
    let wall: f64 = bands.values().map(|calls| calls.wall_ns).sum();
    wall / bands.values().map(|calls| calls.count).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_of_ranks_takes_part_of_a_bucket() {
        let wall = Distribution::of([100, 100, 100, 101, 900, 900]);
        let taken = by_band(&wall, 2..5).into_values().map(|calls| (calls.count, calls.wall_ns));
        assert_eq!(taken.collect::<Vec<_>>(), [(2.0, 201.0), (1.0, 900.0)]);
    }
}
