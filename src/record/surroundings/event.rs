//! What threads tell of.

use std::ops::Range;

use crate::record::SeriesId;
use crate::runtimes::{RuntimeId, Stalled};
use crate::snapshot::Split;

/// Shorter calls, entries and waits are no part of anything's surroundings.
pub(crate) const LONG_NS: u64 = 1_000_000;
/// In place of a thread's number.
pub(crate) const EVERY_THREAD: u32 = u32::MAX;

/// Times are in ticks.
#[derive(Debug)]
pub(crate) enum Event {
    /// A call whose tail is reported was open.
    Open {
        path: SeriesId,
        during: Range<u64>,
    },
    Held(Held),
    /// A thread was ready to run and had no CPU.
    Starved {
        thread: u32,
        during: Range<u64>,
    },
    Stalled(Stalled),
    /// At some time in this stretch, the cgroup's quota ran out.
    Throttled(Range<u64>),
    /// This path has kept a call, which is yet to be described.
    Kept(SeriesId),
}

/// A thread stayed inside one call.
#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) path: SeriesId,
    pub(crate) runtime: Option<RuntimeId>,
    pub(crate) during: Range<u64>,
    /// When the thread was last outside every call.
    pub(crate) busy_since: u64,
    pub(crate) split: Split,
}
