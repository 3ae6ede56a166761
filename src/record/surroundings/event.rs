//! The events that threads report to the journal.

use std::ops::Range;

use crate::record::SeriesId;
use crate::record::thread_sample::ThreadSample;
use crate::runtimes::{RuntimeId, Stalled};
use crate::snapshot::Split;

/// Calls, entries and waits shorter than this are not reported.
pub(crate) const LONG_NS: u64 = 1_000_000;
/// Used in place of a thread's number, for an event that concerns the whole process.
pub(crate) const EVERY_THREAD: u32 = u32::MAX;

/// Times are in ticks.
#[derive(Debug)]
pub(crate) enum Event {
    /// A call of a millisecond or more has closed. `name` is its name's index in the catalog, and
    /// `is_top` says whether its tail is reported. If not, `is_long_handler` says whether it is a child of
    /// such a call, and long enough to hold up others of them.
    Closed {
        path: SeriesId,
        name: usize,
        during: Range<u64>,
        is_top: bool,
        is_long_handler: bool,
    },
    /// So many shorter calls whose tail is reported began at about this tick.
    Arrived {
        path: SeriesId,
        tick: u64,
        calls: u32,
    },
    Follower(Follower),
    Held(HeldThread),
    /// A thread was ready to run and had no CPU.
    Starved {
        thread: u32,
        during: Range<u64>,
    },
    /// The whole process did not run.
    Paused(Range<u64>),
    Stalled(Stalled),
    #[cfg_attr(
        not(all(feature = "stacks", target_os = "linux", target_arch = "x86_64")),
        expect(dead_code)
    )]
    Sampled(Box<ThreadSample>),
    /// At some time in this range, the cgroup's quota ran out.
    Throttled(Range<u64>),
    /// This path has kept a call, which is yet to be described.
    Kept(SeriesId),
}

/// A long call of a path that follows from other calls.
#[derive(Debug)]
pub(crate) struct Follower {
    pub(crate) path: SeriesId,
    pub(crate) during: Range<u64>,
    /// The path at or below it that had most of its time.
    pub(crate) mostly_in: SeriesId,
}

/// A thread stayed inside one call for long, and so could run nothing else.
#[derive(Debug)]
pub(crate) struct HeldThread {
    pub(crate) path: SeriesId,
    pub(crate) runtime: Option<RuntimeId>,
    pub(crate) during: Range<u64>,
    /// When the thread was last outside every call.
    pub(crate) busy_since: u64,
    pub(crate) split: Split,
}
