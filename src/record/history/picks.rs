//! The single calls that the history keeps: the slowest, and examples.
//!
//! A stretch that is asked for always ends now. So a call is of no more use once enough calls of
//! its class have come since that rank before it, and an hour needs few more than a minute does.

use hashbrown::HashMap;

use crate::record::SeriesId;
use crate::record::calls::SlowCall;
use crate::record::evidence::{Entry, Kept, Room, SLOWEST};
use crate::record::stats::SeriesStats;
use crate::snapshot::SLOWEST_CALLS;

/// The class of a path's slowest calls. Their timelines are in [`SLOWEST`].
const SLOW_CALLS: u16 = SLOWEST - 1;

#[derive(Debug, Clone)]
pub(super) struct Pick {
    pub(super) series: SeriesId,
    call: Picked,
}

#[derive(Debug, Clone)]
enum Picked {
    Slow(SlowCall),
    Evidence(Box<Entry>),
}

impl Pick {
    pub(super) fn all_of(series: SeriesId, stats: &SeriesStats) -> impl Iterator<Item = Self> {
        let entries = stats.evidence.iter().flat_map(|evidence| evidence.entries());
        let evidence = entries.map(|entry| Picked::Evidence(Box::new(entry.clone())));
        let calls = stats.slowest.iter().cloned().map(Picked::Slow).chain(evidence);
        calls.map(move |call| Self { series, call })
    }

    /// Gives it back to its series, for a stretch that began at this time of day.
    pub(super) fn add_to(&self, stats: &mut SeriesStats, start_unix_us: u64) {
        match &self.call {
            Picked::Slow(call) => stats.slowest.add(call.clone()),
            // An example is described a moment after its end, and so may be filed a slice late.
            Picked::Evidence(entry) => match &entry.kept {
                Kept::Example(example) if example.end_unix_us < start_unix_us => {}
                _ => _ = stats.evidence.get_or_insert_default().add(*entry.clone(), Room::Plenty),
            },
        }
    }

    pub(super) fn relabel(&mut self, heirs: &HashMap<SeriesId, SeriesId>) {
        if let Picked::Slow(call) = &mut self.call {
            call.series = heirs.get(&call.series).copied().unwrap_or(call.series);
        }
    }

    pub(super) fn keep_only_values(&mut self, fields: &[String]) {
        if let Picked::Evidence(entry) = &mut self.call {
            entry.keep_only_values(fields);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + if let Picked::Evidence(entry) = &self.call { entry.bytes } else { 0 }
    }

    fn class_and_rank(&self) -> (u16, u64) {
        match &self.call {
            Picked::Slow(call) => (SLOW_CALLS, !call.wall_ns),
            Picked::Evidence(entry) => (entry.class, entry.rank),
        }
    }
}

/// Leaves the calls that are among the first `per_class` of their own list and those before it.
pub(super) fn prune<'a>(newest_first: impl Iterator<Item = &'a mut Vec<Pick>>, per_class: usize) {
    let mut lowest_ranks = HashMap::<_, Vec<u64>>::new();
    for picks in newest_first {
        picks.sort_by_key(|pick| (pick.series, pick.class_and_rank()));
        picks.retain(|pick| {
            let (class, rank) = pick.class_and_rank();
            let most = if class >= SLOW_CALLS { SLOWEST_CALLS.min(per_class) } else { per_class };
            let lowest = lowest_ranks.entry((pick.series, class)).or_default();
            let place = lowest.partition_point(|&other| other <= rank);
            lowest.insert(place, rank);
            lowest.truncate(most);
            place < most
        });
        picks.shrink_to_fit();
    }
}
