//! What the samples of one series add up to. A thread's hot series and the store use the same type.

use hashbrown::HashMap;

use super::calls::{Drain, Recent, Slowest};
use super::evidence::{Evidence, Room};
use super::{Call, Entry, Inside, Outcome, SeriesId};
use crate::Distribution;
use crate::clock::TickClock;
use crate::histogram::{Geometry, Histogram};
use crate::snapshot::{Cell, Part};

/// A histogram that most series do not have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rare {
    Failed,
    Cancelled,
    Scheduled,
    LateClose,
    Cpu,
    /// Time on the device with this ordinal.
    Gpu(u32),
}

/// Only the series of a path itself has more than `succeeded`, `busy` and `rare`.
#[derive(Debug, Clone)]
pub(super) struct SeriesStats {
    pub(super) succeeded: Histogram,
    pub(super) busy: Histogram,
    pub(super) entry: Histogram,
    pub(super) rare: Vec<(Rare, Histogram)>,
    /// Less those that were withdrawn, which may have started in an earlier interval.
    pub(super) started: i64,
    pub(super) self_ns: u128,
    pub(super) reentries: u64,
    pub(super) reuses: u64,
    pub(super) recent: Recent,
    pub(super) slowest: Slowest,
    /// Where the time of this path's calls went: by the band of the call, and by the path of the
    /// call or the descendant that had it.
    pub(super) tail: HashMap<(u32, SeriesId), Part>,
    pub(super) evidence: Option<Box<Evidence>>,
}

impl SeriesStats {
    pub(super) fn new(geometry: Geometry) -> Self {
        let [succeeded, busy, entry] = [(); 3].map(|()| Histogram::new(geometry));
        let (rare, started, self_ns, reentries, reuses, recent, slowest, tail) = Default::default();
        Self {
            succeeded,
            busy,
            entry,
            rare,
            started,
            self_ns,
            reentries,
            reuses,
            recent,
            slowest,
            tail,
            evidence: None,
        }
    }

    pub(super) fn geometry(&self) -> Geometry {
        self.succeeded.geometry()
    }

    /// Gives whether a histogram needs tidying.
    #[inline(always)]
    pub(super) fn add_entry(&mut self, entry: Entry) -> bool {
        self.self_ns += u128::from(entry.self_ns);
        self.reentries += u64::from(entry.again);
        self.entry.add(entry.ns)
    }

    /// The part of a call that is kept by label set. Gives whether a histogram needs tidying.
    #[inline(always)]
    pub(super) fn add_times(&mut self, call: Call) -> bool {
        let wall = match call.outcome {
            Outcome::Succeeded => &mut self.succeeded,
            Outcome::Failed => self.rare(Rare::Failed),
            Outcome::Cancelled => self.rare(Rare::Cancelled),
        };
        wall.add(call.wall_ns) | matches!(call.inside, Inside::BusyNs(ns) if self.busy.add(ns))
    }

    /// The rest of a call.
    #[inline(always)]
    pub(super) fn add_to_path(&mut self, call: Call, drain: &Drain<'_>, clock: &TickClock) {
        let Call { series, end, wall_ns, inside, outcome } = call;
        if let Inside::SelfNs(ns) = inside {
            self.self_ns += u128::from(ns);
        }
        self.recent.add(end, wall_ns, clock);
        if self.slowest.wants(wall_ns) {
            self.slowest.add_new((series, end, wall_ns, outcome), drain, clock);
        }
    }

    #[cold]
    #[inline(never)]
    pub(super) fn rare(&mut self, kind: Rare) -> &mut Histogram {
        let at = self.rare.iter().position(|&(other, _)| other == kind).unwrap_or_else(|| {
            self.rare.reserve_exact(1);
            self.rare.push((kind, Histogram::new(self.geometry())));
            self.rare.len() - 1
        });
        &mut self.rare[at].1
    }

    #[inline]
    pub(super) fn for_each_histogram(&mut self, mut visit: impl FnMut(&mut Histogram)) {
        visit(&mut self.succeeded);
        visit(&mut self.busy);
        visit(&mut self.entry);
        self.rare.iter_mut().for_each(|(_, histogram)| visit(histogram));
    }

    /// Calls that started here, less calls that completed here.
    pub(super) fn unfinished(&self) -> i64 {
        let others =
            self.rare.iter().filter(|(kind, _)| matches!(kind, Rare::Failed | Rare::Cancelled));
        self.started - others.fold(self.succeeded.count(), |sum, (_, all)| sum + all.count()) as i64
    }

    /// The wall time of its calls, however they ended.
    pub(super) fn wall(&mut self) -> Distribution {
        let others =
            self.rare.iter_mut().filter(|it| matches!(it.0, Rare::Failed | Rare::Cancelled));
        let all = others.map(|(_, histogram)| histogram).chain([&mut self.succeeded]);
        Distribution::merged(&Vec::from_iter(all.map(Histogram::read)))
    }

    /// What a snapshot keeps by label set, without the labels.
    pub(super) fn cell(&mut self) -> Cell {
        let mut cell =
            Cell { succeeded: self.succeeded.read(), busy: self.busy.read(), ..Cell::default() };
        for (kind, histogram) in self.rare.iter_mut().filter(|(_, each)| each.count() > 0) {
            match *kind {
                Rare::Failed => cell.failed = histogram.read(),
                Rare::Cancelled => cell.cancelled = histogram.read(),
                Rare::Cpu => cell.cpu = histogram.read(),
                Rare::Scheduled => cell.scheduled = histogram.read(),
                Rare::Gpu(device) => drop(cell.gpu.insert(device, histogram.read())),
                Rare::LateClose => {}
            }
        }
        cell
    }

    /// About how many samples it has had. 0 only if it is empty.
    pub(super) fn activity(&self) -> u64 {
        let rare: u64 = self.rare.iter().map(|(_, histogram)| histogram.count()).sum();
        let others = self.slowest.iter().count() + self.tail.len() + self.evidence_bytes().min(1);
        let calls = self.succeeded.count() + rare + self.started.unsigned_abs();
        calls + self.entry.count() + self.reuses + others as u64
    }

    /// A copy to read or to merge, which shares the memory of its histograms with this one.
    pub(super) fn copy(&mut self) -> Self {
        Self {
            succeeded: self.succeeded.copy(),
            busy: self.busy.copy(),
            entry: self.entry.copy(),
            rare: self.rare.iter_mut().map(|(kind, each)| (*kind, each.copy())).collect(),
            recent: self.recent.clone(),
            slowest: self.slowest.clone(),
            tail: self.tail.clone(),
            evidence: self.evidence.clone(),
            ..*self
        }
    }

    /// A copy, after which this is empty but for its histograms' counters.
    pub(super) fn take(&mut self) -> Self {
        let copy = self.copy();
        self.for_each_histogram(Histogram::clear);
        (self.started, self.self_ns, self.reentries, self.reuses) = Default::default();
        (self.recent, self.slowest, self.tail, self.evidence) = Default::default();
        copy
    }

    pub(super) fn merge(&mut self, copy: &Self, clock: &TickClock) {
        self.merge_within(Room::Plenty, copy, clock);
    }

    pub(super) fn merge_within(&mut self, room: Room, copy: &Self, clock: &TickClock) {
        self.succeeded.merge(&copy.succeeded);
        self.busy.merge(&copy.busy);
        self.entry.merge(&copy.entry);
        copy.rare.iter().for_each(|(kind, histogram)| self.rare(*kind).merge(histogram));
        self.started += copy.started;
        self.self_ns += copy.self_ns;
        self.reentries += copy.reentries;
        self.reuses += copy.reuses;
        self.recent.merge(&copy.recent, clock);
        self.slowest.merge(&copy.slowest);
        copy.tail.iter().for_each(|(key, part)| self.tail.entry(*key).or_default().merge(part));
        if let Some(more) = copy.evidence.as_ref().filter(|it| it.bytes > 0) {
            self.evidence.get_or_insert_default().merge(more, room);
        }
    }

    pub(super) fn evidence_bytes(&self) -> usize {
        self.evidence.as_ref().map_or(0, |evidence| evidence.bytes)
    }

    #[inline]
    pub(super) fn histogram_bytes(&self) -> usize {
        let rare = self.rare.iter().map(|each| size_of_val(each) + each.1.heap_bytes());
        let usual = self.succeeded.heap_bytes() + self.busy.heap_bytes() + self.entry.heap_bytes();
        usual + rare.sum::<usize>() + self.slowest.heap_bytes()
    }

    /// The bytes of what can be dropped when memory is short.
    #[inline]
    pub(super) fn detail_bytes(&self) -> usize {
        self.recent.heap_bytes() + self.tail.allocation_size()
    }
}
