//! Makes sure that each span and each metric point is either delivered or counted as lost, once.

use std::sync::atomic::AtomicU64;
// These are tallies: nothing else is published through them.
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Host;
use crate::Loss;
use crate::sync::lock_std;

#[derive(Debug)]
pub(super) struct Ledger {
    host: Arc<dyn Host>,
    loss: Loss,
    /// Taken on, and neither delivered nor lost yet.
    owed: AtomicU64,
    lost: AtomicU64,
    /// Held while items are written off, so that a statement never falls between the two counts.
    unstated: Mutex<Unstated>,
}

#[derive(Debug, Default)]
struct Unstated {
    /// How many had been lost at the last statement.
    since: u64,
    cause: Option<String>,
}

impl Ledger {
    pub(super) fn new(host: Arc<dyn Host>, loss: Loss) -> Self {
        Self { host, loss, owed: 0.into(), lost: 0.into(), unstated: Mutex::default() }
    }

    pub(super) fn take_on(&self, items: u64) {
        self.owed.fetch_add(items, Relaxed);
    }

    /// Closes the account of items, and returns how many had not been written off already.
    pub(super) fn settle(&self, items: u64) -> u64 {
        let less = |owed: u64| Some(owed.saturating_sub(items));
        self.owed.fetch_update(Relaxed, Relaxed, less).map_or(0, |owed| owed.min(items))
    }

    /// Counts as lost items that were taken on.
    pub(super) fn write_off(&self, items: u64, cause: &str) {
        let mut unstated = lock_std(&self.unstated);
        let items = self.settle(items);
        if items > 0 {
            unstated.cause = Some(cause.to_owned());
            self.turn_away(items);
        }
    }

    /// Counts as lost items that there was no room for.
    pub(super) fn turn_away(&self, items: u64) {
        self.lost.fetch_add(items, Relaxed);
        self.host.lose(self.loss, items);
    }

    /// How many were lost since the last call, and the latest cause other than lack of room.
    pub(super) fn statement(&self) -> (u64, Option<String>) {
        let mut unstated = lock_std(&self.unstated);
        let lost = self.lost_in_all();
        (lost - std::mem::replace(&mut unstated.since, lost), unstated.cause.take())
    }

    pub(super) fn lost_in_all(&self) -> u64 {
        self.lost.load(Relaxed)
    }
}
