//! Reads the tail of format version 1, which split a call only among its direct children.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::{Cell, Example, Part, Path, Place, Snapshot};
use crate::histogram::Geometry;

/// A path of any version.
#[derive(Deserialize)]
#[serde(rename = "Path")]
struct StoredPath {
    name: usize,
    place: Place,
    self_ns: u128,
    cells: Vec<Cell>,
    #[serde(default)]
    tail: Vec<BTreeMap<u32, Part>>,
    #[serde(default)]
    examples: Vec<Example>,
    #[serde(default)]
    tallies: super::Tallies,
    /// Version 1: its part in its own calls.
    #[serde(default)]
    bands: BTreeMap<u32, Band>,
    /// Version 1: its part in its parent's calls, with all that was below it.
    #[serde(default)]
    share_ns: BTreeMap<u32, u128>,
}

#[derive(Deserialize)]
struct Band {
    calls: u64,
    own_ns: u128,
    waiting_ns: u128,
    folded_ns: u128,
}

pub(super) fn read_paths<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Path>, D::Error> {
    let convert =
        |StoredPath { name, place, self_ns, cells, tail, examples, tallies, bands, share_ns }| {
            let mut path = Path { name, place, self_ns, cells, tail, examples, tallies };
            for (band, Band { calls, own_ns, waiting_ns, folded_ns: untracked_ns }) in bands {
                path.tail_mut(0).insert(
                    band,
                    Part { calls, own_ns, waiting_ns, untracked_ns, ..Part::default() },
                );
            }
            for (band, untracked_ns) in share_ns {
                path.tail_mut(1).insert(band, Part { untracked_ns, ..Part::default() });
            }
            path
        };
    Ok(Vec::deserialize(input)?.into_iter().map(convert).collect())
}

/// Version 1 left out the calls that were all own time. They take what is left of their band's time.
pub(super) fn add_plain_calls(snapshot: &mut Snapshot) {
    let children = snapshot.children_by_path();
    for (index, children) in children.into_iter().enumerate() {
        if snapshot.paths[index].place == Place::Detached {
            continue;
        }
        let wall = snapshot.paths[index].wall();
        for (band, (count, wall_ns)) in wall.by_band(0..wall.count()) {
            let counted = snapshot.paths[index].part(0, band);
            let parts = children.iter().map(|&child| snapshot.paths[child].part(1, band));
            let left = wall_ns - parts.chain([counted]).map(|p| p.total_ns() as f64).sum::<f64>();
            let calls = count.saturating_sub(counted.calls);
            let (low, high) = Geometry::BANDS.bounds(band);
            let own_ns = left.clamp(calls as f64 * low as f64, calls as f64 * high as f64) as u128;
            let plain = Part { calls, own_ns, ..Part::default() };
            snapshot.paths[index].tail_mut(0).entry(band).or_default().merge(&plain);
        }
    }
}
