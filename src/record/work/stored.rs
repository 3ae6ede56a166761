//! The work of one name: totals for each class of call and each pace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::{BackendId, Backends, Declared, Shape};
use crate::Loss;
use crate::record::budget::{Budget, Use};
use crate::record::losses::LossCounts;
use crate::snapshot::{ANY_PACE, NameWork, Paces, Refused, Totals, Unit, WorkCell, WorkKind};

/// About what each class and each pace takes, in all periods together.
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

/// Totals of work. They are part of a series' samples, and are divided by time along with those.
pub(crate) type WorkTotals = BTreeMap<WorkKey, Totals>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WorkKey {
    /// `time` is 0 for time on the device, or with no device, wall time. It is 1 for the calls on a
    /// device once more, by the longer of the two.
    Calls { class: WorkClass, time: u8, pace: u16 },
    /// The values of this field that were refused, counted as calls.
    Refused(&'static str),
}

pub(crate) fn add_work(to: &mut WorkTotals, more: &WorkTotals) {
    more.iter().for_each(|(&key, totals)| to.entry(key).or_default().merge(totals));
}

/// What is known of a name's work besides its totals. A reset keeps it.
#[derive(Debug, Default)]
pub(crate) struct StoredWork {
    /// The classes that have been given room, with their paces by each of the two times.
    admitted: BTreeMap<WorkClass, [BTreeSet<u16>; 2]>,
    /// For each field, what was wrong with the first value that was refused.
    first_refusals: BTreeMap<&'static str, String>,
}

impl StoredWork {
    /// Adds calls that have one pace. With a device, a second entry has them by their longer time.
    ///
    /// Past a cap they lose their size class or their pace, and still count in the totals.
    pub(crate) fn add(
        &mut self,
        to: &mut WorkTotals,
        (mut class, by_pace): (WorkClass, &[(u16, Totals)]),
        caps: &WorkCaps,
        budget: &Budget,
        losses: &LossCounts,
    ) {
        let take = |bytes| {
            budget.reserve(bytes, false);
            budget.charge(Use::Series, bytes as isize);
        };
        let (mut overflows, mut short_of_memory) = (false, false);
        if class.size_bits.is_some() && !self.admitted.contains_key(&class) {
            short_of_memory = !budget.can_reserve(CLASS_BYTES, false);
            let take_room = |room: usize| room.checked_sub(1).filter(|_| !short_of_memory);
            overflows = caps.0.fetch_update(Relaxed, Relaxed, take_room).is_err();
            class.size_bits = class.size_bits.filter(|_| !overflows);
        }
        let all_paces = self.admitted.entry(class).or_insert_with(|| {
            take(CLASS_BYTES);
            Default::default()
        });
        for ((time, paces), &(mut pace, totals)) in (0..).zip(all_paces).zip(by_pace) {
            if !paces.contains(&pace) {
                match budget.can_reserve(PACE_BYTES, false) {
                    true => take(PACE_BYTES),
                    false => (pace, short_of_memory) = (ANY_PACE, true),
                }
                paces.insert(pace);
            }
            to.entry(WorkKey::Calls { class, time, pace }).or_default().merge(&totals);
        }
        if let [(_, Totals { calls, .. }), ..] = *by_pace
            && (overflows || short_of_memory)
        {
            losses.add(Loss::WorkOverflow, calls);
            losses.add(Loss::MemoryLimit, if short_of_memory { calls } else { 0 });
        }
    }

    pub(crate) fn refuse(&mut self, to: &mut WorkTotals, field: &'static str, problem: &str) {
        self.first_refusals.entry(field).or_insert_with(|| problem.to_owned());
        to.entry(WorkKey::Refused(field)).or_default().calls += 1;
    }

    /// Totals of this name's work, as a snapshot has them.
    pub(crate) fn to_snapshot(&self, work: WorkTotals, backends: &Backends) -> NameWork {
        let (mut by_class, mut refused) = (BTreeMap::<_, [Paces; 2]>::new(), BTreeMap::new());
        for (key, totals) in work {
            match key {
                WorkKey::Calls { class, time, pace } => {
                    by_class.entry(class).or_default()[usize::from(time)].insert(pace, totals);
                }
                WorkKey::Refused(field) => {
                    let first = self.first_refusals.get(field).cloned().unwrap_or_default();
                    refused.insert(field.into(), Refused { count: totals.calls, first });
                }
            }
        }
        let cell = |(class, [paces, longer]): (WorkClass, [Paces; 2])| WorkCell {
            kind: class.kind(backends),
            paces,
            longer,
        };
        let mut work = NameWork { cells: by_class.into_iter().map(cell).collect(), refused };
        work.sort_cells();
        work
    }
}
