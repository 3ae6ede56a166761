//! All that was recorded between two moments.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::exemplars::{self, PathExemplar};
use super::packing::{pack, unpack};
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::record::SeriesId;
use crate::record::mark::Mark;
use crate::record::reservoir::Room;
use crate::record::stats::SeriesStats;
use crate::snapshot::NameWork;
use crate::varint::{pull, pull_run, push, push_run};

/// About what a map takes for one kind of work, with its first node of paces, and for each pace.
const WORK_BYTES: (usize, usize) = (1200, 140);

#[derive(Debug, Clone)]
pub(in crate::record) struct Slice {
    pub(in crate::record) start: Mark,
    pub(in crate::record) end: Mark,
    /// For each series with samples, in rising order, its id and its [packed](pack) figures.
    figures: Vec<u8>,
    pub(super) picks: Vec<PathExemplar>,
    /// By the index of the name.
    pub(in crate::record) work: BTreeMap<usize, NameWork>,
    /// No histogram has more digits than this.
    pub(super) digits: u8,
    pub(super) has_detail: bool,
    /// How many tails and lists of calls have been dropped to save memory.
    pub(in crate::record) dropped: u64,
}

impl Slice {
    pub(in crate::record) fn new(start: Mark, end: Mark) -> Self {
        let (figures, picks, work) = Default::default();
        let digits = Geometry::default().digits();
        Self { start, end, figures, picks, work, digits, has_detail: true, dropped: 0 }
    }

    /// Series must be added in rising order.
    pub(in crate::record) fn add(&mut self, series: SeriesId, stats: &mut SeriesStats) {
        self.picks.extend(stats.exemplars.iter().map(|it| (series, it.clone())));
        let mut packed = Vec::new();
        pack(stats, &mut packed);
        self.add_packed(series, &packed);
    }

    fn add_packed(&mut self, series: SeriesId, packed: &[u8]) {
        push(&mut self.figures, series.into());
        push_run(&mut self.figures, packed);
    }

    pub(super) fn packed(&self) -> impl Iterator<Item = (SeriesId, &[u8])> {
        let mut bytes = &self.figures[..];
        std::iter::from_fn(move || Some((pull(&mut bytes)? as SeriesId, pull_run(&mut bytes)?)))
    }

    /// The samples of each series that has any.
    pub(in crate::record) fn series(&self) -> BTreeMap<SeriesId, SeriesStats> {
        let figures = self.packed().filter_map(|(id, packed)| Some((id, unpack(packed)?)));
        let mut all = BTreeMap::from_iter(figures);
        let start_unix_us = self.start.moment.unix_us();
        for (path, exemplar) in &self.picks {
            // An example is described a moment after its end, and so may be filed a slice late.
            if exemplar.as_example().is_none_or(|it| it.end_unix_us >= start_unix_us) {
                all.entry(*path)
                    .and_modify(|stats| _ = stats.exemplars.add(exemplar, Room::Plenty));
            }
        }
        all
    }

    /// Slices that follow each other as one. Halving them walks no histogram more often than needed.
    pub(super) fn joined(all: &[Self], clock: &TickClock) -> Option<Self> {
        if all.len() < 2 {
            return all.first().cloned();
        }
        let (earlier, later) = all.split_at(all.len() / 2);
        Some(Self::joined(earlier, clock)?.join(Self::joined(later, clock)?, clock))
    }

    pub(super) fn join(self, later: Self, clock: &TickClock) -> Self {
        let mut both = Self {
            digits: self.digits.max(later.digits),
            has_detail: self.has_detail || later.has_detail,
            dropped: self.dropped + later.dropped,
            ..Self::new(self.start.clone(), later.end.clone())
        };
        both.add_all(self.packed().chain(later.packed()), clock);
        both.picks = self.picks.into_iter().chain(later.picks).collect();
        both.work = self.work;
        later.work.iter().for_each(|(&name, work)| both.work.entry(name).or_default().merge(work));
        both.trimmed()
    }

    /// Fills an empty slice with packed figures, and adds up those of the same series.
    fn add_all<'a>(&mut self, all: impl Iterator<Item = (SeriesId, &'a [u8])>, clock: &TickClock) {
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|&(id, _)| id);
        for parts in all.chunk_by(|a, b| a.0 == b.0) {
            let add_up = |mut sum: SeriesStats, more| {
                sum.merge(&more, clock);
                sum
            };
            if let [(id, packed)] = *parts {
                self.add_packed(id, packed);
            } else if let Some(mut sum) = parts.iter().filter_map(|it| unpack(it.1)).reduce(add_up)
            {
                self.add(parts[0].0, &mut sum);
            }
        }
    }

    pub(super) fn relabel(&mut self, heirs: &HashMap<SeriesId, SeriesId>, clock: &TickClock) {
        self.picks.iter_mut().for_each(|(_, it)| it.relabel(|id| heirs.get(&id).copied()));
        if self.packed().any(|(id, _)| heirs.contains_key(&id)) {
            let mut new = Self::new(self.start.clone(), self.end.clone());
            let moved = |(id, packed)| (heirs.get(&id).copied().unwrap_or(id), packed);
            new.add_all(self.packed().map(moved), clock);
            self.figures = new.trimmed().figures;
        }
    }

    pub(super) fn trimmed(mut self) -> Self {
        self.figures.shrink_to_fit();
        self
    }

    pub(super) fn coarsen(&mut self, geometry: Geometry) {
        self.digits = geometry.digits();
        self.repack(|stats| stats.for_each_histogram(|histogram| histogram.coarsen(geometry)));
    }

    /// Leaves counts and histograms.
    pub(super) fn drop_detail(&mut self) {
        let mut dropped = u64::from(!std::mem::take(&mut self.picks).is_empty());
        self.repack(|stats| dropped += u64::from(!std::mem::take(&mut stats.tail).is_empty()));
        (self.has_detail, self.dropped) = (false, self.dropped + dropped);
    }

    fn repack(&mut self, mut change: impl FnMut(&mut SeriesStats)) {
        let mut new = Self::new(self.start.clone(), self.end.clone());
        for (id, mut stats) in self.packed().filter_map(|(id, it)| Some((id, unpack(it)?))) {
            change(&mut stats);
            new.add(id, &mut stats);
        }
        self.figures = new.trimmed().figures;
    }

    pub(super) fn pick_bytes(&self) -> usize {
        exemplars::bytes(&self.picks)
    }

    pub(super) fn bytes(&self) -> usize {
        let cells = self.work.values().flat_map(|work| &work.cells);
        let work = cells.map(|it| WORK_BYTES.0 + WORK_BYTES.1 * (it.paces.len() + it.longer.len()));
        2 * size_of::<Self>() + self.figures.capacity() + self.pick_bytes() + work.sum::<usize>()
    }
}
