//! The work of one name: totals for each class of call and each pace.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{BackendId, Backends, Declared, Shape};
use crate::Loss;
use crate::record::budget::{Budget, Use};
use crate::record::losses::LossCounts;
use crate::record::stretch::Stretch;
use crate::snapshot::{ANY_PACE, NameWork, Refused, Totals, Unit, WorkCell, WorkKind};

/// About what a map takes for each class, with its first node of paces, and for each further pace.
const CLASS_BYTES: usize = 3100;
const PACE_BYTES: usize = 420;

/// What the calls that are added up together have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WorkClass {
    shape: Shape,
    size_bits: Option<u8>,
    pub(super) device: Option<u32>,
    /// Whether a transfer's host memory was page-locked, if that is known.
    pub(super) pinned: Option<bool>,
}

impl WorkClass {
    #[inline]
    pub(crate) fn of(work: &Declared) -> Self {
        Self { shape: work.shape, size_bits: work.size_bits(), device: None, pinned: None }
    }

    fn kind(self, backends: &Backends) -> WorkKind {
        let Self { shape, size_bits, device, pinned } = self;
        let on_gpu = device.is_some() || shape.is_transfer();
        let backend =
            shape.backend().unwrap_or(if on_gpu { BackendId::GPU } else { BackendId::CPU });
        WorkKind {
            backend: backends.name(backend).into(),
            device,
            units: Unit::ALL.into_iter().filter(|&unit| shape.has(unit)).collect(),
            size_bits,
            transfer: shape.transfer(),
            pinned,
            copies_inside: shape.copies_inside(),
            failed: shape.failed(),
        }
    }
}

/// How many more size classes all names together may add. Relaxed: it guards no other data.
#[derive(Debug)]
pub(crate) struct WorkCaps(AtomicUsize);

impl WorkCaps {
    pub(crate) fn new(max_series: usize) -> Self {
        Self(max_series.into())
    }
}

#[derive(Debug, Default)]
pub(crate) struct StoredWork {
    /// Each class by its pace, and with a device, also by the longer of device and wall time.
    classes: BTreeMap<WorkClass, [BTreeMap<u16, ByInterval>; 2]>,
    /// For each field, the first value that was refused, and the count of them as `calls`.
    refused: BTreeMap<&'static str, (String, ByInterval)>,
    /// Whether anything was added in this interval, and since the last cut.
    has_news: bool,
    has_uncut: bool,
}

#[derive(Debug, Default)]
struct ByInterval {
    earlier: Totals,
    current: Totals,
    /// A copy of what was added since the last cut.
    uncut: Totals,
}

impl ByInterval {
    fn add(&mut self, totals: &Totals) {
        self.current.merge(totals);
        self.uncut.merge(totals);
    }

    fn read(&mut self, stretch: Stretch) -> Totals {
        match stretch {
            Stretch::Interval => {
                self.earlier.merge(&self.current);
                std::mem::take(&mut self.current)
            }
            Stretch::Earlier => self.earlier,
            Stretch::Total => Totals::sum([&self.earlier, &self.current]),
        }
    }
}

impl StoredWork {
    /// Adds calls that have one pace. With a device, a second entry has them by their longer time.
    ///
    /// Past a cap they lose their size class or their pace, and still count in the totals.
    pub(crate) fn add(
        &mut self,
        mut class: WorkClass,
        by_pace: &[(u16, Totals)],
        caps: &WorkCaps,
        budget: &Budget,
        losses: &LossCounts,
    ) {
        let take = |bytes| {
            budget.reserve(bytes, false);
            budget.charge(Use::Series, bytes as isize);
        };
        let (mut overflows, mut short_of_memory) = (false, false);
        if class.size_bits.is_some() && !self.classes.contains_key(&class) {
            short_of_memory = !budget.can_reserve(CLASS_BYTES, false);
            let take_room = |room: usize| room.checked_sub(1).filter(|_| !short_of_memory);
            overflows = caps.0.fetch_update(Relaxed, Relaxed, take_room).is_err();
            class.size_bits = class.size_bits.filter(|_| !overflows);
        }
        let all_paces = self.classes.entry(class).or_insert_with(|| {
            take(CLASS_BYTES);
            Default::default()
        });
        for (paces, &(mut pace, totals)) in all_paces.iter_mut().zip(by_pace) {
            if !paces.contains_key(&pace) {
                match budget.can_reserve(PACE_BYTES, false) {
                    true => take(PACE_BYTES),
                    false => (pace, short_of_memory) = (ANY_PACE, true),
                }
            }
            paces.entry(pace).or_default().add(&totals);
        }
        (self.has_news, self.has_uncut) = (true, true);
        if let [(_, Totals { calls, .. }), ..] = *by_pace
            && (overflows || short_of_memory)
        {
            losses.add(Loss::WorkOverflow, calls);
            losses.add(Loss::MemoryLimit, if short_of_memory { calls } else { 0 });
        }
    }

    pub(crate) fn refuse(&mut self, field: &'static str, problem: &str) {
        let first = || (problem.to_owned(), ByInterval::default());
        self.refused
            .entry(field)
            .or_insert_with(first)
            .1
            .add(&Totals { calls: 1, ..Totals::default() });
        (self.has_news, self.has_uncut) = (true, true);
    }

    pub(crate) fn read(&mut self, stretch: Stretch, backends: &Backends) -> NameWork {
        if stretch == Stretch::Interval && !std::mem::take(&mut self.has_news) {
            return NameWork::default();
        }
        self.collect(backends, |totals| totals.read(stretch))
    }

    /// What was added since the last cut, if anything was.
    pub(crate) fn cut(&mut self, backends: &Backends) -> Option<NameWork> {
        let has_uncut = std::mem::take(&mut self.has_uncut);
        has_uncut.then(|| self.collect(backends, |totals| std::mem::take(&mut totals.uncut)))
    }

    fn collect(
        &mut self,
        backends: &Backends,
        read: impl Fn(&mut ByInterval) -> Totals,
    ) -> NameWork {
        let read = |all: &mut ByInterval| Some(read(all)).filter(|totals| totals.calls > 0);
        let cells = self.classes.iter_mut().map(|(class, both)| {
            let [paces, longer] = both.each_mut().map(|paces| {
                paces.iter_mut().filter_map(|(&pace, all)| Some((pace, read(all)?))).collect()
            });
            WorkCell { kind: class.kind(backends), paces, longer }
        });
        let refused = self.refused.iter_mut().filter_map(|(&field, (first, count))| {
            Some((field.into(), Refused { count: read(count)?.calls, first: first.clone() }))
        });
        let mut work = NameWork { cells: cells.collect(), refused: refused.collect() };
        work.sort_cells();
        work
    }

    /// Forgets the totals. Classes and paces keep their room under the caps.
    pub(crate) fn reset(&mut self) {
        let paces = self.classes.values_mut().flatten().flat_map(BTreeMap::values_mut);
        let refused = self.refused.values_mut().map(|(_, count)| count);
        paces.chain(refused).for_each(|totals| *totals = ByInterval::default());
    }
}
