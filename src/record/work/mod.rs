//! Where declared work is kept: for each name, a cell per backend, size class and kind of call.

mod declared;
mod live;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use self::declared::{BackendId, Backends};
pub(crate) use self::declared::{Declared, Shape};
use self::live::LiveWork;
pub(crate) use self::live::WorkShard;
use super::node::NameRecord;
use super::{NodeId, Store};
use crate::Loss;
use crate::snapshot::{ANY_PACE, NameWork, Paces, Refused, Totals, Unit, WorkCell, WorkKind, pace};
use crate::sync::lock;

/// How a call with work was timed.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Times {
    pub(crate) wall_ns: u64,
    /// The device's ordinal, and the nanoseconds on its stream.
    pub(crate) gpu: Option<(u32, u64)>,
    /// Whether a transfer's host memory was page-locked, if that is known.
    pub(crate) pinned: Option<bool>,
}

/// What all the names of a store share.
#[derive(Debug)]
pub(super) struct WorkCaps {
    backends: Backends,
    /// How many more cells may be added. Relaxed: it guards no other data.
    room: AtomicUsize,
}

impl WorkCaps {
    pub(super) fn new(max_series: usize) -> Self {
        Self { backends: Backends::default(), room: max_series.into() }
    }
}

/// The work of one name, under its lock.
#[derive(Debug, Default)]
pub(super) struct WorkRecord {
    cells: BTreeMap<Key, Cell>,
    refused: BTreeMap<&'static str, Refused>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    shape: Shape,
    size_bits: Option<u8>,
    device: Option<u32>,
    pinned: Option<bool>,
}

#[derive(Debug, Default)]
struct Cell {
    paces: Paces,
    longer: Paces,
    live: Vec<Arc<LiveWork>>,
}

/// About what a map takes for each cell, with its first node of paces, and for each further pace.
const CELL_BYTES: usize = 1280;
const PACE_BYTES: usize = 160;

impl Store {
    /// Records the work of one call of `node`, from any thread, under its name's lock.
    ///
    /// The call's durations are not recorded here, only its work and the time that this took.
    #[cfg(feature = "cuda")]
    pub(crate) fn record_work(&self, node: NodeId, work: Declared, times: Times) {
        if work.shape.is_work() {
            self.add_work(node, work, times, false);
        }
    }

    /// Whether a call says that it ran on the CPU, and is no copy.
    #[cfg(feature = "cuda")]
    pub(crate) fn ran_on_cpu(&self, work: Declared) -> bool {
        let backend = work.shape.backend().map(|id| self.shared.work.backends.name(id));
        backend.is_some_and(crate::snapshot::is_cpu) && !work.shape.is_transfer()
    }

    /// If `wants_own`, and the caps allow it, gives the caller a cell for more calls of this kind.
    fn add_work(
        &self,
        node: NodeId,
        work: Declared,
        times: Times,
        wants_own: bool,
    ) -> Option<Arc<LiveWork>> {
        let (node, budget) = (self.node(node)?, &self.shared.budget);
        let (device, pinned) = (times.gpu.map(|(device, _)| device), times.pinned);
        let mut key = Key { shape: work.shape, size_bits: work.size_bits(), device, pinned };
        let cells = &mut lock(&node.name.work).cells;
        let mut short_of_memory = false;
        let mut overflows = false;
        if key.size_bits.is_some() && !cells.contains_key(&key) {
            short_of_memory = budget.is_spent();
            let take_room = |room: usize| room.checked_sub(1).filter(|_| !short_of_memory);
            overflows = self.shared.work.room.fetch_update(Relaxed, Relaxed, take_room).is_err();
            key.size_bits = key.size_bits.filter(|_| !overflows);
        }
        let cell = cells.entry(key).or_insert_with(|| {
            budget.charge(CELL_BYTES);
            Cell::default()
        });
        let mut add = |paces: &mut Paces, ns: u64| {
            let mut pace = pace(ns, work.units_of_work());
            if !paces.contains_key(&pace) {
                match budget.is_spent() {
                    true => (pace, short_of_memory) = (ANY_PACE, true),
                    false => budget.charge(PACE_BYTES),
                }
            }
            let call = Totals { calls: 1, ns: ns.into(), amounts: work.amounts.map(u128::from) };
            paces.entry(pace).or_default().merge(&call);
        };
        add(&mut cell.paces, times.gpu.map_or(times.wall_ns, |(_, ns)| ns));
        if let Some((_, ns)) = times.gpu {
            add(&mut cell.longer, ns.max(times.wall_ns));
        }
        if overflows || short_of_memory {
            self.lose(Loss::WorkOverflow);
            self.lose_many(Loss::MemoryLimit, short_of_memory.into());
            return None;
        }
        let own = (wants_own && budget.afford_own(size_of::<LiveWork>())).then(LiveWork::new);
        own.map(Arc::new).inspect(|own| cell.live.push(own.clone()))
    }

    /// Counts a value of a work field that cannot be used, and keeps the first for the report.
    #[cold]
    pub(crate) fn refuse_work(&self, node: NodeId, field: &'static str, problem: String) {
        self.lose(Loss::BadWork);
        if let Some(node) = self.node(node) {
            let refused = &mut lock(&node.name.work).refused;
            refused.entry(field).or_insert(Refused { count: 0, first: problem }).count += 1;
        }
    }

    /// The work of every target's calls with this name, since the store was made.
    pub(crate) fn work_named(&self, name: &str) -> NameWork {
        let records: Vec<_> =
            self.catalog().names.iter().filter(|record| record.name == name).cloned().collect();
        let mut all = NameWork::default();
        records.iter().for_each(|record| all.merge(&self.read_work(record)));
        all
    }

    pub(super) fn read_work(&self, name: &NameRecord) -> NameWork {
        let record = lock(&name.work);
        let refused = record.refused.iter().map(|(&field, what)| (field.into(), what.clone()));
        let refused = refused.collect();
        let copy = |(key, cell): (&Key, &Cell)| {
            let (paces, longer) = (cell.paces.clone(), cell.longer.clone());
            (WorkCell { kind: self.work_kind(key), paces, longer }, cell.live.clone())
        };
        let cells: Vec<_> = record.cells.iter().map(copy).collect();
        drop(record);
        let cells = cells.into_iter().map(|(mut cell, live)| {
            live.iter().for_each(|live| live.read_into(&mut cell.paces));
            cell
        });
        let mut work = NameWork { cells: cells.collect(), refused };
        work.sort_cells();
        work
    }

    fn work_kind(&self, &Key { shape, size_bits, device, pinned }: &Key) -> WorkKind {
        let on_gpu = device.is_some() || shape.is_transfer();
        let backend =
            shape.backend().unwrap_or(if on_gpu { BackendId::GPU } else { BackendId::CPU });
        WorkKind {
            backend: self.shared.work.backends.name(backend).into(),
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
