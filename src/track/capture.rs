//! Takes a trace of every call, for a while.

use std::sync::atomic::Ordering::Acquire;

use super::local::inside_recorder;
use super::slot::{Handle, Slot, flag};
use super::table::SlotTable;
use super::tracker::Tracker;
use crate::record::BufferedCall;
use crate::snapshot::Capture;

impl Tracker {
    /// Makes the buffer ready. No call goes into it until the rules mark new calls as captured.
    pub(crate) fn start_capture(&self, max_bytes: usize) {
        self.capture.start(max_bytes, self.store.clock.now());
        self.store.devices.set_capturing(true);
    }

    /// Marks the calls that are open already. Call this after the rules have changed, or a call
    /// that opens just after the search would be missed.
    pub(crate) fn capture_open_calls(&self) {
        for slot in self.slots.in_use() {
            // Acquire: pairs with `open`, so that its flags are set before this adds one.
            let call = Handle::from_bits(slot.handle.0.load(Acquire));
            if let Some(call) = call.filter(|_| slot.has(flag::TIMED)) {
                inside_recorder(|| self.slots.raise(call, flag::CAPTURED));
            }
        }
    }

    pub(crate) fn is_capture_full(&self) -> bool {
        self.capture.is_full()
    }

    pub(crate) fn end_capture(&self) -> Capture {
        let open = self.slots.in_use().filter_map(|slot| {
            let call = Handle::from_bits(slot.handle.get()).filter(|_| slot.has(flag::TIMED))?;
            Some(buffered_call(call, slot, 0, &self.slots)).filter(|_| slot.is_of(call))
        });
        self.capture.end(open, &self.store)
    }
}

/// `end` is 0 for a call that is still open.
pub(super) fn buffered_call(
    call: Handle,
    slot: &Slot,
    end: u64,
    slots: &SlotTable,
) -> BufferedCall {
    BufferedCall {
        call: call.bits(),
        parent: slot.parent.get(),
        series: slot.series.get(),
        thread: slot.thread.get(),
        start: slot.created.get(),
        end,
        busy: slots.busy(call, slot),
        outcome: slot.outcome(),
    }
}
