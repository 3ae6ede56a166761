//! Makes sure that each span and each metric point is either delivered or counted as lost, once.

use std::sync::atomic::AtomicU64;
// These are plain counts: nothing else is published through them.
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::Host;
use crate::Loss;
use crate::sync::lock_std;

#[derive(Debug)]
pub(super) struct Deliveries {
    host: Arc<dyn Host>,
    loss: Loss,
    /// Accepted, and neither delivered nor lost yet.
    pending: AtomicU64,
    lost: AtomicU64,
    /// Held while items go from pending to lost, so that nobody reads the counts halfway.
    recent: Mutex<RecentLosses>,
}

#[derive(Debug, Default)]
struct RecentLosses {
    /// How many had been lost when this was last taken.
    since: u64,
    cause: Option<String>,
}

impl Deliveries {
    pub(super) fn new(host: Arc<dyn Host>, loss: Loss) -> Self {
        Self { host, loss, pending: 0.into(), lost: 0.into(), recent: Mutex::default() }
    }

    pub(super) fn add_pending(&self, items: u64) {
        self.pending.fetch_add(items, Relaxed);
    }

    /// Stops waiting for items, and returns how many of them had not been counted as lost already.
    pub(super) fn remove_pending(&self, items: u64) -> u64 {
        let less = |pending: u64| Some(pending.saturating_sub(items));
        self.pending.fetch_update(Relaxed, Relaxed, less).map_or(0, |pending| pending.min(items))
    }

    /// Counts pending items as lost.
    pub(super) fn lose_pending(&self, items: u64, cause: &str) {
        let mut recent = lock_std(&self.recent);
        let items = self.remove_pending(items);
        if items > 0 {
            recent.cause = Some(cause.to_owned());
            self.count_lost(items);
        }
    }

    /// Counts as lost items that are not pending, such as those that there was no room for.
    pub(super) fn count_lost(&self, items: u64) {
        self.lost.fetch_add(items, Relaxed);
        self.host.lose(self.loss, items);
    }

    /// How many were lost since the last call, and the latest cause other than lack of room.
    pub(super) fn take_recent_losses(&self) -> (u64, Option<String>) {
        let mut recent = lock_std(&self.recent);
        let lost = self.lost_in_all();
        (lost - std::mem::replace(&mut recent.since, lost), recent.cause.take())
    }

    pub(super) fn lost_in_all(&self) -> u64 {
        self.lost.load(Relaxed)
    }
}
