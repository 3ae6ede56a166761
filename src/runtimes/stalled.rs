//! What is known of a stall.

use std::ops::Range;

/// Stands for one runtime of the process.
pub(crate) type RuntimeId = std::num::NonZeroU64;

/// The runtime that a thread belongs to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Found {
    pub(crate) id: RuntimeId,
    /// Its index, if it is a worker. The threads of `spawn_blocking` belong to a runtime too, but
    /// cannot stall it.
    pub(crate) worker: Option<usize>,
    /// Whether its workers have lately had next to no rest.
    pub(crate) is_saturated: bool,
    /// The tick at which the thread first found it.
    #[cfg_attr(not(feature = "tokio"), expect(dead_code))]
    pub(super) since: u64,
}

/// A stretch in which some workers were busy, and none looked at timers or I/O. Times are in ticks.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Stalled {
    pub(crate) runtime: RuntimeId,
    /// So far. It is told again, with the same start, while it lasts.
    pub(crate) during: Range<u64>,
    /// No busy worker has been at its present work for longer than since this.
    pub(crate) busy_since: u64,
    pub(crate) workers: u32,
    pub(crate) held: u32,
    /// A bit for each of the first 64 workers that sleeps.
    pub(crate) asleep: u64,
}

#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
impl Stalled {
    pub(crate) fn is_busy(&self, worker: u32) -> bool {
        self.asleep.unbounded_shr(worker) & 1 == 0
    }
}
