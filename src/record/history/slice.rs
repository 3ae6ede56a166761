//! All that was recorded between two moments.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::exemplars::{self, PathExemplar};
use super::packing::{append, pack, take, unpack};
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::record::SeriesId;
use crate::record::boundary::Boundary;
use crate::record::reservoir::Room;
use crate::record::stats::SeriesStats;
use crate::record::work::{WorkTotals, add_work};

/// About what a map of work takes for its first node, and for each entry.
const WORK_BYTES: usize = 1200;
const WORK_ENTRY_BYTES: usize = 190;

#[derive(Debug, Clone)]
pub(in crate::record) struct Slice {
    pub(in crate::record) start: Boundary,
    pub(in crate::record) end: Boundary,
    /// For each series with samples, in rising order, its id and its [packed](pack) figures.
    figures: Vec<u8>,
    pub(super) exemplars: Vec<PathExemplar>,
    work: BTreeMap<SeriesId, WorkTotals>,
    /// No histogram has more digits than this.
    pub(super) digits: u8,
    pub(super) has_detail: bool,
    /// How many tails and lists of calls have been dropped to save memory.
    pub(in crate::record) dropped: u64,
}

impl Slice {
    pub(in crate::record) fn new(start: Boundary, end: Boundary) -> Self {
        let (figures, exemplars, work) = Default::default();
        let digits = Geometry::default().digits();
        Self { start, end, figures, exemplars, work, digits, has_detail: true, dropped: 0 }
    }

    /// Series must be added in rising order.
    pub(in crate::record) fn add(&mut self, series: SeriesId, stats: &mut SeriesStats) {
        self.exemplars.extend(stats.exemplars.iter().map(|it| (series, it.clone())));
        self.work
            .extend((!stats.work.is_empty()).then(|| (series, std::mem::take(&mut stats.work))));
        push_series(&mut self.figures, series, stats);
    }

    pub(super) fn packed(&self) -> impl Iterator<Item = (SeriesId, &[u8])> {
        let mut bytes = &self.figures[..];
        std::iter::from_fn(move || take(&mut bytes))
    }

    /// The samples of each series that has any.
    pub(in crate::record) fn series(&self) -> BTreeMap<SeriesId, SeriesStats> {
        let figures = self.packed().filter_map(|(id, packed)| Some((id, unpack(packed)?)));
        let mut all = BTreeMap::from_iter(figures);
        for (&path, work) in &self.work {
            all.entry(path).and_modify(|stats| stats.work = work.clone());
        }
        let start_unix_us = self.start.moment.unix_us();
        for (path, exemplar) in &self.exemplars {
            // An example is described a moment after its end, and so may be filed a slice late.
            if exemplar.as_example().is_none_or(|it| it.end_unix_us >= start_unix_us) {
                all.entry(*path)
                    .and_modify(|stats| _ = stats.exemplars.add(exemplar, Room::Plenty));
            }
        }
        all
    }

    /// Joins consecutive slices into one. It goes by halves, so that each histogram is read only a few times.
    pub(super) fn joined(all: &[Self], clock: &TickClock) -> Option<Self> {
        if all.len() < 2 {
            return all.first().cloned();
        }
        let (earlier, later) = all.split_at(all.len() / 2);
        Some(Self::joined(earlier, clock)?.join(Self::joined(later, clock)?, clock))
    }

    pub(super) fn join(mut self, later: Self, clock: &TickClock) -> Self {
        self.figures = add_up(self.packed().chain(later.packed()).collect(), clock);
        later.work.iter().for_each(|(&id, work)| add_work(self.work.entry(id).or_default(), work));
        self.exemplars.extend(later.exemplars);
        self.digits = self.digits.max(later.digits);
        self.has_detail |= later.has_detail;
        self.dropped += later.dropped;
        Self { end: later.end, ..self }
    }

    pub(super) fn relabel(&mut self, successors: &HashMap<SeriesId, SeriesId>, clock: &TickClock) {
        let successor = |id| successors.get(&id).copied();
        self.exemplars.iter_mut().for_each(|(_, it)| it.relabel(successor));
        if self.packed().any(|(id, _)| successor(id).is_some()) {
            let moved = self.packed().map(|(id, packed)| (successor(id).unwrap_or(id), packed));
            self.figures = add_up(moved.collect(), clock);
        }
    }

    pub(super) fn coarsen(&mut self, geometry: Geometry) {
        self.digits = geometry.digits();
        self.repack(|stats| stats.for_each_histogram(|histogram| histogram.coarsen(geometry)));
    }

    /// Leaves counts and histograms.
    pub(super) fn drop_detail(&mut self) {
        let mut dropped = u64::from(!std::mem::take(&mut self.exemplars).is_empty());
        self.repack(|stats| dropped += u64::from(!std::mem::take(&mut stats.tail).is_empty()));
        (self.has_detail, self.dropped) = (false, self.dropped + dropped);
    }

    fn repack(&mut self, mut change: impl FnMut(&mut SeriesStats)) {
        let mut figures = Vec::new();
        for (id, mut stats) in self.packed().filter_map(|(id, it)| Some((id, unpack(it)?))) {
            change(&mut stats);
            push_series(&mut figures, id, &mut stats);
        }
        self.figures = figures;
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.figures.shrink_to_fit();
    }

    pub(super) fn exemplar_bytes(&self) -> usize {
        exemplars::bytes(&self.exemplars)
    }

    pub(super) fn bytes(&self) -> usize {
        let work = self.work.values().map(|work| WORK_BYTES + WORK_ENTRY_BYTES * work.len());
        2 * size_of::<Self>() + self.figures.len() + self.exemplar_bytes() + work.sum::<usize>()
    }
}

fn push_series(figures: &mut Vec<u8>, series: SeriesId, stats: &mut SeriesStats) {
    let mut packed = Vec::new();
    pack(stats, &mut packed);
    append(figures, &(series, &packed[..]));
}

/// Puts packed figures in order, and adds up those of the same series.
fn add_up(mut all: Vec<(SeriesId, &[u8])>, clock: &TickClock) -> Vec<u8> {
    all.sort_by_key(|&(id, _)| id);
    let mut figures = Vec::new();
    for parts in all.chunk_by(|a, b| a.0 == b.0) {
        let unpacked = parts.iter().filter_map(|(_, packed)| unpack(packed));
        if let [(id, packed)] = *parts {
            append(&mut figures, &(id, packed));
        } else if let Some(mut sum) = SeriesStats::sum(unpacked, clock) {
            push_series(&mut figures, parts[0].0, &mut sum);
        }
    }
    figures
}
