//! The declared work of a GPU span, held until both its close and its stream time have come.

use std::sync::{Arc, Mutex, MutexGuard};

use crate::record::{Declared, NodeId, Store, Times};
use crate::sync::lock_std;

/// Shared by a span and each of its pending samples. Whichever is released last records it.
#[derive(Debug, Clone, Default)]
pub(crate) struct HeldWork(Arc<Mutex<Parts>>);

#[derive(Debug, Default)]
struct Parts {
    /// The entries whose stream time has not come.
    owed: u64,
    times: Times,
    declared: Option<(NodeId, Declared)>,
}

impl HeldWork {
    fn parts(&self) -> MutexGuard<'_, Parts> {
        lock_std(&self.0)
    }

    /// Notes an entry that ought to get a stream time.
    pub(crate) fn owe(&self) {
        self.parts().owed += 1;
    }

    pub(super) fn set_pinned(&self, pinned: Option<bool>) {
        self.parts().times.pinned = pinned;
    }

    /// Adds the stream time of one entry.
    pub(super) fn timed(self, store: &Store, device: u32, ns: u64) {
        let mut parts = self.parts();
        parts.owed = parts.owed.saturating_sub(1);
        let (_, total) = parts.times.gpu.get_or_insert((device, 0));
        *total = total.saturating_add(ns);
        drop(parts);
        self.release(store);
    }

    pub(crate) fn closed(self, store: &Store, node: NodeId, work: Declared, wall_ns: u64) {
        let mut parts = self.parts();
        (parts.declared, parts.times.wall_ns) = (Some((node, work)), wall_ns);
        drop(parts);
        self.release(store);
    }

    /// Work whose stream time was lost is left out with it: over the time that it took to launch,
    /// it would show a throughput that no GPU has.
    fn release(self, store: &Store) {
        let last = Arc::into_inner(self.0).and_then(|parts| parts.into_inner().ok());
        let Some(Parts { owed, times, declared: Some((node, work)) }) = last else { return };
        if store.ran_on_cpu(work) {
            // A busy stream passes both markers at once, however long the CPU took between them.
            store.record_work(node, work, Times { gpu: None, ..times });
        } else if owed == 0 {
            store.record_work(node, work, times);
        }
    }
}
