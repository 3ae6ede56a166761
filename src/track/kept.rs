//! The spans of `PER_ENTRY`, which are made once and entered at each use.
//!
//! Such a span has a slot that is not timed, and keeps its values there. Each outermost entry opens
//! a call of its own, whose frame is right above the span's.
//!
//! Another thread may give up on that call at any moment. So it has one reference, which a thread must
//! take before it writes to the call or ends it.

use std::sync::atomic::Ordering::Acquire;

use super::entries::Entries;
use super::fields::Fields;
use super::slot::{Handle, Slot, flag};
use super::state::{Parent, ThreadState};
use super::tracker::Tracker;
use crate::Loss;

impl Tracker {
    /// Keeps values for the entries to come.
    pub(super) fn keep_values(&self, span: Handle, newer: &Fields) {
        self.slots.with_extra(span, |extra| extra.kept.get_or_insert_default().update(newer));
    }

    /// Opens the call of an entry that is about to begin, under whatever the thread is inside of.
    pub(super) fn open_entry(
        &self,
        thread: &mut ThreadState,
        (span, kept): (Handle, &Slot),
        now: u64,
    ) -> Option<(Handle, &Slot)> {
        let ancestor = thread.ancestor(self, Parent::Current);
        let path = thread.entry_path(self, kept.site.get(), ancestor.under)?;
        if path.flags == 0 {
            kept.parent.set(ancestor.call.map_or(0, Handle::bits));
            kept.path.set(ancestor.under.0);
            return None;
        }
        let (call, slot) = match kept.has(flag::FIELDS) {
            false => self.open(thread, ancestor, path, false, now),
            true => Fields::with_empty(|fields| {
                self.slots.with_extra(span, |extra| {
                    let values = extra.kept.get_or_insert_default();
                    fields.update(values);
                    // A bad value is counted once, and not at every entry.
                    values.refused.clear();
                });
                self.open_given(thread, ancestor, path, false, now, fields)
            }),
        }?;
        slot.holds.set(span.bits());
        slot.set_entries(Entries::nested_if(true));
        slot.count_enter();
        kept.parent.set(call.bits());
        kept.path.set(slot.path.get());
        slot.references.set_to_one(call);
        Some((call, slot))
    }

    /// The call of the entry that this thread has of a kept span.
    pub(super) fn entry_of(&self, thread: &ThreadState, span: Handle) -> Option<(Handle, &Slot)> {
        let call = thread.stack.next_above(span)?;
        Some((call, self.slots.get(call).filter(|slot| is_entry_of(slot, span))?))
    }

    /// Gives up on the entries of a span whose guard was forgotten, or dropped on another thread.
    #[cold]
    pub(super) fn abandon_entries(
        &self,
        thread: &mut ThreadState,
        span: Handle,
        why: Loss,
    ) -> Option<()> {
        for slot in self.slots.in_use() {
            // Acquire: pairs with `open`, so the fields are this call's or a later one's.
            if let Some(call) = Handle::from_bits(slot.handle.0.load(Acquire))
                && is_entry_of(slot, span)
                && slot.references.remove(call)
            {
                self.abandon_in(thread, call, why);
            }
        }
        Some(())
    }
}

fn is_entry_of(slot: &Slot, span: Handle) -> bool {
    slot.has(flag::KEPT) && slot.has(flag::TIMED) && slot.holds.get() == span.bits()
}
