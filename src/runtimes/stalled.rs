//! What is known of a stall.

use std::ops::Range;

/// Stands for one runtime of the process.
pub(crate) type RuntimeId = std::num::NonZeroU64;

/// The runtime that a thread belongs to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Found {
    pub(crate) id: RuntimeId,
    /// The threads of `spawn_blocking` belong to a runtime too, but cannot stall it.
    pub(crate) is_worker: bool,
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
}
