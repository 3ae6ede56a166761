use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::protocol::{LONGEST_TRACE, Status};
use crate::snapshot::Capture;
use crate::{Change, Error, Snapshot};

/// What serving needs of the global recorder.
pub(crate) trait Host: Send + Sync {
    /// The totals, or the `last` stretch. The totals get courses only `with_past`.
    fn snapshot(&self, last: Option<Duration>, with_past: bool) -> Snapshot;

    fn status(&self) -> Status;

    /// `by` says who asked, for the line on stderr.
    fn change(&self, change: &Change, reset: bool, by: &str) -> Result<(), Error>;

    fn start_capture(&self) -> Result<(), Error>;

    fn is_capture_full(&self) -> bool;

    fn end_capture(&self) -> Capture;

    /// Prints a line on stderr, if that cannot block.
    fn warn(&self, line: String);
}

/// Starts a thread with this name, on which spans are not timed.
pub(crate) type Spawn = fn(&str, Box<dyn FnOnce() + Send>) -> std::io::Result<()>;

static IS_TRACING: AtomicBool = AtomicBool::new(false);

/// A trace of every call. It takes much memory, so there is one at a time, until it is dropped.
pub(super) struct Trace {
    host: Arc<dyn Host>,
    until: Instant,
    /// `None` until it has ended.
    capture: Option<Capture>,
}

impl Trace {
    /// How often to ask whether it is done.
    pub(super) const POLL: Duration = Duration::from_millis(20);

    pub(super) fn start(host: &Arc<dyn Host>, length: Duration) -> Result<Self, String> {
        if length > LONGEST_TRACE {
            return Err(format!("a trace can be at most {} s long", LONGEST_TRACE.as_secs()));
        }
        if host.status().standby {
            return Err(
                "it is on standby; switch it on with tracing-latency set --pid PID --on".into()
            );
        }
        if IS_TRACING.swap(true, SeqCst) {
            return Err("another trace is being taken; try again when that has ended".into());
        }
        let trace = Self { host: host.clone(), until: Instant::now() + length, capture: None };
        host.start_capture().map(|()| trace).map_err(|error| error.to_string())
    }

    /// Ends it if its time is up or its memory is spent, and gives whether it has ended.
    pub(super) fn end_if_due(&mut self) -> bool {
        if self.capture.is_none() && (Instant::now() >= self.until || self.host.is_capture_full()) {
            self.capture = Some(self.host.end_capture());
        }
        self.capture.is_some()
    }

    pub(super) fn capture(&self) -> Option<&Capture> {
        self.capture.as_ref()
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        if self.capture.take().is_none() {
            self.host.end_capture();
        }
        IS_TRACING.store(false, SeqCst);
    }
}
