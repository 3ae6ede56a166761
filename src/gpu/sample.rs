//! What a pair of events is a sample of, and where its result goes.

use super::driver::Fault;
use super::pool::Miss;
use crate::Loss;
use crate::record::{PendingWork, SeriesId, Store};
use crate::track::{Handle, Tracker, inside_recorder};

/// It names a series and never a span, which may have closed when the result comes.
#[derive(Debug)]
pub(super) struct PendingSample {
    series: SeriesId,
    pub(super) work: Option<PendingWork>,
}

impl PendingSample {
    /// `None` if the call has closed.
    pub(super) fn of(tracker: &Tracker, call: Handle) -> Option<Self> {
        tracker.device_destination(call).map(|(series, work)| Self { series, work })
    }

    pub(super) fn deliver(self, store: &Store, device: u32, elapsed_ms: f32) -> Result<(), Miss> {
        if !elapsed_ms.is_finite() {
            return Err(Fault::NotATime.into());
        }
        if elapsed_ms < 0.0 {
            store.lose(Loss::ClockFault);
        }
        // The cast takes a negative time as 0.
        let ns = (f64::from(elapsed_ms) * 1e6).round() as u64;
        inside_recorder(|| {
            store.add_gpu_time(self.series, device, ns);
            if let Some(work) = self.work {
                work.timed(store, device, ns);
            }
        });
        Ok(())
    }
}
