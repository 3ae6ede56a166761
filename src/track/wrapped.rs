//! The call of a future that is wrapped, and so can say when it was woken and how it ended.

use std::sync::Arc;

use tracing_core::Metadata;

use super::annotate::settle_extras;
use super::children::ChildList;
use super::local::{for_each_state, this_thread};
use super::slot::{Handle, Slot, flag};
use super::state::ThreadState;
use super::tracker::Tracker;

/// What a wrapper knows when its future is gone.
#[derive(Debug, Clone, Copy)]
pub(crate) struct End {
    pub(crate) cancelled: bool,
    /// The ticks between its wakes and its polls, added up.
    pub(crate) scheduled: u64,
    /// Whether nothing more will be recorded on the span, so that its sample need not wait for it.
    pub(crate) is_final: bool,
}

/// Gives `found` the call of the span that this thread has just entered, for each tracker that
/// times it. A span's id would not do, since only its subscriber can make sense of that.
pub(crate) fn find_entered(span: &Metadata<'_>, mut found: impl FnMut(&Arc<Tracker>, Handle)) {
    for_each_state(|thread, tracker| {
        if let Some((call, slot)) = thread.stack.top(&tracker.slots)
            && slot.has(flag::TIMED)
            && !slot.has(flag::KEPT | flag::ENDED)
            && let Some(site) = tracker.sites.get(slot.site.get() as usize)
            && site.metadata.callsite() == span.callsite()
        {
            found(tracker, call);
        }
    });
}

impl Tracker {
    /// The ticks since a call was woken, or since its last poll ended if it was woken during that.
    pub(crate) fn waited_since(&self, call: Handle, woken: u64) -> u64 {
        let last_exit = self.slots.get(call).map_or(0, |slot| slot.last_exit.get());
        self.store.clock.now().saturating_sub(woken.max(last_exit))
    }

    /// Ends a call at its last exit, whoever enters its span afterwards.
    pub(crate) fn end_wrapped(&self, call: Handle, end: End) -> Option<()> {
        let thread = &mut *this_thread(self)?;
        let slot = self.slots.get(call).filter(|slot| slot.raise(flag::ENDED))?;
        if slot.is_entered() {
            slot.note_exit(self.store.clock.now());
        }
        if end.cancelled {
            slot.raise(flag::CANCELLED);
        }
        self.slots.with_extra(call, |extra| extra.scheduled = Some(end.scheduled));
        // A shipped span's status and name are known only at its close.
        if end.is_final && !self.rules.ships_spans() {
            self.close_early(thread, call, slot);
        }
        Some(())
    }

    /// Closes a copy of a call. Its span stays open, as one that is not timed and is its own nearest
    /// timed ancestor, so that later calls below it keep their path and labels.
    fn close_early(&self, thread: &mut ThreadState, call: Handle, slot: &Slot) -> Option<()> {
        const SHOWN: u32 = flag::FAILED | flag::STATUS_ERROR | flag::CANCELLED | flag::INCOMPLETE;
        let (copied, copy) = self.slots.take(true, &mut thread.free)?;
        let (created, end, busy) = (slot.created.get(), slot.last_exit.get(), slot.busy.get());
        settle_extras(self, thread, call, slot, self.store.clock.ns(end.saturating_sub(created)));
        ChildList::hand_over((call, slot), (copied, copy));
        copy.flags.set(slot.flags.get() & SHOWN | flag::TIMED);
        copy.path.set(slot.path.get());
        copy.series.set(slot.series.get());
        copy.parent.set(slot.parent.get());
        copy.created.set(created);
        copy.set_times(end, busy, slot.own());
        copy.set_entries(slot.entries());
        self.copy_details((call.index(), slot), (copied.index(), copy));
        slot.set_flag(flag::TIMED | flag::FIELDS, false);
        slot.parent.set(call.bits());
        self.close_timed_span(thread, copied, copy)
    }
}
