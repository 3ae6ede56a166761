use std::fmt::Debug;
use std::time::Duration;

use crate::record::RequestTable;
use crate::{Loss, Snapshot};

/// What export needs of its recorder.
pub(crate) trait Host: Debug + Send + Sync {
    /// The totals since the start or the last reset.
    fn snapshot(&self) -> Snapshot;

    /// The requests that have ended since this was last called, or since a reset.
    fn take_requests(&self) -> Vec<RequestTable>;

    /// The fields that are labels at present.
    fn label_names(&self) -> Vec<String>;

    /// Gives pending GPU samples this long to arrive.
    fn wait_for_gpus(&self, patience: Duration);

    /// The time on the recorder's clock, from an arbitrary start.
    fn now_ns(&self) -> u64;

    fn lose(&self, loss: Loss, count: u64);

    /// Whether this is a forked child, which has our locks but not our threads.
    fn is_forked(&self) -> bool;

    /// Whether nothing is left that could record.
    fn is_orphaned(&self) -> bool;
}

/// Starts a thread with this name, on which spans are neither timed nor shipped.
pub(crate) type Spawn = fn(&str, Box<dyn FnOnce() + Send>) -> std::io::Result<()>;
