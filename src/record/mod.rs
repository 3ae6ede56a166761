//! Where samples are kept: the catalog of series and its caps, each thread's tallies, and the
//! loss counters. It is written by `instrument` and read into a snapshot.

mod bands;
mod budget;
mod catalog;
mod collect;
mod labels;
#[cfg(tracing_latency_loom)]
mod models;
mod node;
mod pen;
mod shard;
mod slowest;
mod tally;
mod work;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use self::budget::Budget;
use self::catalog::Catalog;
pub(crate) use self::catalog::{Filed, NameKey, NodeId, Under};
pub(crate) use self::collect::Reading;
pub(crate) use self::labels::{LabelKey, MAX_LABELS, MAX_TEXT, cut};
pub(crate) use self::node::{Kind, Node};
pub(crate) use self::shard::Shard;
#[cfg(feature = "cuda")]
pub(crate) use self::work::Times;
use self::work::WorkCaps;
pub(crate) use self::work::{Declared, Shape, WorkShard};
use crate::clock::Ticker;
use crate::config::Settings;
use crate::histogram::Geometry;
use crate::sync::{RwLock, RwLockReadGuard, unpoisoned};
use crate::{Loss, Peak};

/// All that one recorder has measured.
#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) clock: Ticker,
    pub(crate) geometry: Geometry,
    /// The fields that become labels.
    pub(crate) group_by: Box<[String]>,
    /// What follows is written while threads record, so it is kept off the cache lines above.
    shared: Box<Shared>,
}

#[derive(Debug)]
struct Shared {
    catalog: RwLock<Catalog>,
    budget: Budget,
    work: WorkCaps,
    peak: Peak,
    /// Relaxed throughout: each count stands alone.
    losses: [AtomicU64; Loss::ALL.len()],
}

impl Store {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            clock: Ticker::start(&settings.clock),
            geometry: settings.geometry,
            group_by: settings.group_by.clone().into(),
            shared: Box::new(Shared {
                catalog: RwLock::new(Catalog::new(settings.max_series)),
                budget: Budget::new(settings.max_memory),
                work: WorkCaps::new(settings.max_series),
                peak: settings.peak.clone(),
                losses: std::array::from_fn(|_| AtomicU64::new(0)),
            }),
        }
    }

    #[cold]
    pub(crate) fn lose(&self, loss: Loss) {
        self.lose_many(loss, 1);
    }

    pub(crate) fn lose_many(&self, loss: Loss, count: u64) {
        self.shared.losses[loss as usize].fetch_add(count, Relaxed);
    }

    pub(crate) fn node(&self, id: NodeId) -> Option<Arc<Node>> {
        self.catalog().nodes.get(id as usize).cloned()
    }

    fn catalog(&self) -> RwLockReadGuard<'_, Catalog> {
        unpoisoned(self.shared.catalog.read())
    }
}
