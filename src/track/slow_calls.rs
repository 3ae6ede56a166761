//! Hands the calls over `SLOW` to the slow log.

use std::cell::Cell;

use super::children::ChildList;
use super::slot::{Handle, Slot};
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::record::{CallKey, ShippedIn, TimelineCall};

thread_local! {
    /// The shipped span that this thread closed last, and its trace.
    pub(super) static CLOSING_TRACE: Cell<Option<(CallKey, ShippedIn)>> = const { Cell::new(None) };
}

impl Tracker {
    #[cold]
    pub(super) fn note_slow_call(
        &self,
        thread: &mut ThreadState,
        (call, slot): (TimelineCall, &Slot),
        children: ChildList,
    ) {
        let open = |parent: Handle| Some((parent.index(), self.slots.get(parent)?.created.get()));
        let parent = Handle::from_bits(slot.parent.get()).and_then(open);
        let trace = CLOSING_TRACE.take().filter(|&(of, _)| of == (call.slot, call.start));
        thread.timelines.with_timeline(call, children, &self.slots, |timeline| {
            self.store.log_slow_call(timeline, parent, trace.map(|(_, it)| it), |calls| {
                (slot.series.get(), self.notes_of(calls).values)
            });
        });
    }
}
