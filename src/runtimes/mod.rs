//! The async runtimes that the program's spans run on, and when they stall.

#[cfg(any(feature = "tokio", test))]
mod progress;
#[cfg(all(feature = "tokio", target_has_atomic = "64"))]
mod tokio;

use std::ops::Range;

#[cfg(all(feature = "tokio", target_has_atomic = "64"))]
pub(crate) use self::tokio::Runtimes;

/// Stands for one runtime of the process.
pub(crate) type RuntimeId = std::num::NonZeroU64;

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

/// Without the feature, none is ever found.
#[cfg(not(all(feature = "tokio", target_has_atomic = "64")))]
#[derive(Debug, Default)]
pub(crate) struct Runtimes {}

#[cfg(not(all(feature = "tokio", target_has_atomic = "64")))]
impl Runtimes {
    pub(crate) fn find_current(&self, _: u64) -> Option<RuntimeId> {
        None
    }

    pub(crate) fn look(&self, _: &crate::clock::TickClock, _: impl FnMut(Stalled)) -> bool {
        false
    }
}
