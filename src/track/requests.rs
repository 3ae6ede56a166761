//! What the request layer records beside a call's own sample.

use super::labels::CallLabels;
use super::local::this_thread;
use super::slot::{Handle, flag};
use super::tracker::Tracker;
use crate::record::Sample;
use crate::snapshot::Measure;
#[cfg(feature = "otlp")]
use crate::{
    Loss,
    record::{Outcome, RequestKind},
};

impl Tracker {
    /// The tick at which a call opened.
    pub(crate) fn opened_at(&self, call: Handle) -> Option<u64> {
        Some(self.slots.get(call)?.created.get())
    }

    /// For a stream whose last poll gave its first data. The sample does not wait for the stream to
    /// end, which may take hours.
    pub(crate) fn record_first_byte(&self, stream: Handle, request_arrived: u64) -> Option<()> {
        let (thread, slot) = (&mut *this_thread(self)?, self.slots.get(stream)?);
        let series = match slot.has(flag::LABELS | flag::MORE_LABELS) {
            true => self.store.admit(CallLabels::of(self, stream, slot).series(thread)),
            false => slot.series.get(),
        };
        let ns = self.store.clock.ns(slot.last_exit.get().saturating_sub(request_arrived));
        let sample = Sample::Measured { measure: Measure::FirstByte, series, ns };
        thread.record(self, slot.path.get(), sample);
        Some(())
    }

    #[cfg(feature = "otlp")]
    pub(crate) fn has_failed(&self, call: Handle) -> bool {
        self.slots.get(call).is_some_and(|slot| slot.outcome() == Outcome::Failed)
    }

    /// Counts a request that has had its last exit in the metric that the conventions define for it.
    #[cfg(feature = "otlp")]
    pub(crate) fn count_request(&self, call: Handle, kind: &RequestKind) -> Option<()> {
        let (requests, slot) = (self.requests.as_ref()?, self.slots.get(call)?);
        let ns = self.store.clock.ns(slot.last_exit.get().saturating_sub(slot.created.get()));
        if requests.add(this_thread(self)?.number, kind, ns) > 0 {
            self.store.lose(Loss::LabelOverflow);
        }
        Some(())
    }
}
