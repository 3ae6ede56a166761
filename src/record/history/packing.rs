//! The figures of a series as bytes. A quiet series takes about thirty of them.

use crate::histogram::{Geometry, Histogram};
use crate::record::SeriesId;
use crate::record::stats::SeriesStats;
use crate::snapshot::{Measure, Part, Split};
use crate::varint::{pull, pull_wide, push, push_wide};

/// All but its single calls.
pub(super) fn pack(stats: &mut SeriesStats, bytes: &mut Vec<u8>) {
    for count in [stats.started as u64, stats.reentries, stats.reuses] {
        push(bytes, count);
    }
    push_wide(bytes, stats.self_ns);
    push(bytes, stats.measured().count() as u64);
    for ((measure, device), histogram) in stats.measured() {
        push(bytes, u64::from(device) * Measure::ALL.len() as u64 + measure as u64);
        histogram.write_bytes(bytes);
    }
    for (&(band, path), part) in &stats.tail {
        for number in [band.into(), path.into(), part.calls] {
            push(bytes, number);
        }
        for ns in [part.own_ns, part.waiting_ns, part.untracked_ns] {
            push_wide(bytes, ns);
        }
        part.split.to_array().into_iter().for_each(|ns| push(bytes, ns));
    }
}

pub(super) fn unpack(mut bytes: &[u8]) -> Option<SeriesStats> {
    let bytes = &mut bytes;
    let mut stats = histograms_and_counts(bytes)?;
    while let Some(band) = pull(bytes) {
        let key = (band as u32, pull(bytes)? as SeriesId);
        let part = Part {
            calls: pull(bytes)?,
            own_ns: pull_wide(bytes)?,
            waiting_ns: pull_wide(bytes)?,
            untracked_ns: pull_wide(bytes)?,
            split: Split::from_array([pull(bytes)?, pull(bytes)?, pull(bytes)?]),
        };
        stats.tail.insert(key, part);
    }
    Some(stats)
}

/// Leaves the tail in `bytes`.
pub(super) fn histograms_and_counts(bytes: &mut &[u8]) -> Option<SeriesStats> {
    let mut stats = SeriesStats::new(Geometry::default());
    (stats.started, stats.reentries, stats.reuses) =
        (pull(bytes)? as i64, pull(bytes)?, pull(bytes)?);
    stats.self_ns = pull_wide(bytes)?;
    for _ in 0..pull(bytes)? {
        let (number, measures) = (pull(bytes)?, Measure::ALL.len() as u64);
        let key = (Measure::ALL[(number % measures) as usize], (number / measures) as u32);
        *stats.histogram(key) = Histogram::from_bytes(bytes)?;
    }
    Some(stats)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Distribution;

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
}
