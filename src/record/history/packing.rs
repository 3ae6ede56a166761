//! The figures of a series as bytes. A quiet series takes about fifty of them.
//!
//! The bytes never leave the process, so their layout may change freely.

use serde::{Deserialize, Serialize};

use crate::histogram::{CompactHistogram, Geometry, Histogram};
use crate::record::SeriesId;
use crate::record::stats::{HistogramKey, SeriesStats};
use crate::record::tallies::Tallies;
use crate::snapshot::{Part, Split};

/// The tail follows these, so that a reader who has no use for it can stop here.
#[derive(Serialize, Deserialize)]
struct Figures<'a> {
    started: i64,
    reentries: u64,
    reuses: u64,
    self_ns: u128,
    tallies: Tallies,
    #[serde(borrow)]
    histograms: Vec<(HistogramKey, CompactHistogram<'a>)>,
}

/// The key and the fields of a [`Part`]. Its own serde form leaves out zeros, and so needs a format
/// that names its fields.
type TailEntry = ((u32, SeriesId), u64, [u128; 3], [u64; 3]);

/// Appends a value to some bytes.
pub(super) fn append(bytes: &mut Vec<u8>, value: &impl Serialize) {
    // It fails only for a sequence of unknown length, and we have none.
    *bytes = postcard::to_extend(value, std::mem::take(bytes)).unwrap_or_default();
}

/// Takes a value from the front of some bytes.
pub(super) fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    *bytes = rest;
    Some(value)
}

/// Appends everything but its single calls.
pub(super) fn pack(stats: &mut SeriesStats, bytes: &mut Vec<u8>) {
    let SeriesStats { started, reentries, reuses, self_ns, .. } = *stats;
    let tallies = stats.tallies.clone();
    let histograms = stats.measured().map(|(key, histogram)| (key, histogram.compact())).collect();
    append(bytes, &Figures { started, reentries, reuses, self_ns, tallies, histograms });
    for (&key, &Part { calls, own_ns, waiting_ns, untracked_ns, split }) in &stats.tail {
        let entry: TailEntry = (key, calls, [own_ns, waiting_ns, untracked_ns], split.to_array());
        append(bytes, &entry);
    }
}

pub(super) fn unpack(mut bytes: &[u8]) -> Option<SeriesStats> {
    let mut stats = histograms_and_counts(&mut bytes)?;
    while let Some((key, calls, times, split)) = take::<TailEntry>(&mut bytes) {
        let ([own_ns, waiting_ns, untracked_ns], split) = (times, Split::from_array(split));
        stats.tail.insert(key, Part { calls, own_ns, waiting_ns, untracked_ns, split });
    }
    Some(stats)
}

/// Leaves the tail in `bytes`.
pub(super) fn histograms_and_counts(bytes: &mut &[u8]) -> Option<SeriesStats> {
    let Figures { started, reentries, reuses, self_ns, tallies, histograms } = take(bytes)?;
    let mut stats = SeriesStats::new(Geometry::default());
    (stats.started, stats.self_ns) = (started, self_ns);
    (stats.reentries, stats.reuses, stats.tallies) = (reentries, reuses, tallies);
    for (key, compact) in histograms {
        *stats.histogram(key) = Histogram::from_compact(&compact)?;
    }
    Some(stats)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Distribution;
    use crate::snapshot::Measure;

    #[test]
    fn every_measure_comes_back_as_itself() {
        let recorded = Measure::ALL.iter().filter(|&&measure| measure != Measure::Wall);
        let keys = recorded.map(|&measure| (measure, 0)).chain([(Measure::Gpu, u32::MAX)]);
        let (mut stats, mut bytes) = (SeriesStats::new(Geometry::default()), Vec::new());
        for (key, ns) in keys.clone().zip(1..) {
            _ = stats.histogram(key).add(ns);
        }
        pack(&mut stats, &mut bytes);
        let mut back = unpack(&bytes).unwrap();
        for (key, ns) in keys.zip(1..) {
            assert_eq!(back.histogram(key).read(), Distribution::of([ns]), "{key:?}");
        }
    }

    #[test]
    fn the_largest_counts_and_tails_come_back() {
        let (mut stats, mut bytes) = (SeriesStats::new(Geometry::default()), Vec::new());
        (stats.started, stats.reentries, stats.reuses, stats.self_ns) = (-1, 2, 3, u128::MAX);
        let (own_ns, split) = (u128::from(u64::MAX) + 1, Split::from_array([7, 8, u64::MAX]));
        let part = Part { calls: 4, own_ns, waiting_ns: 5, untracked_ns: 6, split };
        stats.tail.extend([((9, 10), part), ((0, 0), Part::default())]);
        pack(&mut stats, &mut bytes);
        let back = unpack(&bytes).unwrap();
        assert_eq!(
            (back.started, back.reentries, back.reuses, back.self_ns),
            (-1, 2, 3, u128::MAX)
        );
        assert_eq!(back.tail, stats.tail);
    }

    #[test]
    fn a_quiet_series_takes_about_fifty_bytes() {
        let (mut stats, mut bytes) = (SeriesStats::new(Geometry::default()), Vec::new());
        (stats.started, stats.self_ns) = (1, 250_000);
        for measure in [Measure::Succeeded, Measure::Busy, Measure::Entry] {
            _ = stats.histogram((measure, 0)).add(250_000);
        }
        pack(&mut stats, &mut bytes);
        assert!(bytes.len() <= 50, "{}", bytes.len());
    }
}
