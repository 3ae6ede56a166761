//! The spans of `PER_ENTRY`, which are made once and entered at each use.
//!
//! Such a span has a slot that is not timed, and keeps its values there. Each outermost entry opens
//! a call of its own, whose frame is right above the span's.
//!
//! Another thread may give up on that call at any moment. So it has one reference, which a thread must
//! take before it writes to the call or ends it.

use std::sync::atomic::Ordering::Acquire;

use super::caches::SitePath;
use super::entries::Entries;
use super::fields::Fields;
use super::slot::{Handle, Slot, flag};
use super::state::{Ancestor, Parent, ThreadState};
use super::tracker::Tracker;
use crate::Loss;

impl Tracker {
    /// It has no parent, since where it was made says nothing about where it is used.
    #[inline(never)]
    pub(super) fn open_per_entry_span(
        &self,
        thread: &mut ThreadState,
        path: SitePath,
        ref_counted: bool,
        now: u64,
        fields: &Fields,
    ) -> Option<(Handle, &Slot)> {
        let (span, slot) = self.open(thread, Ancestor::NONE, path, ref_counted, now)?;
        if slot.has(flag::FIELDS) {
            self.keep_for_entries(span, fields);
        }
        Some((span, slot))
    }

    /// Keeps values for the entries to come.
    pub(super) fn keep_for_entries(&self, span: Handle, newer: &Fields) {
        self.slots
            .with_extra(span, |extra| extra.entry_fields.get_or_insert_default().update(newer));
    }

    /// Opens the call of an entry that is about to begin, under whatever the thread is inside of.
    pub(super) fn open_entry(
        &self,
        thread: &mut ThreadState,
        (span, span_slot): (Handle, &Slot),
        now: u64,
    ) -> Option<(Handle, &Slot)> {
        let ancestor = thread.ancestor(self, Parent::Current);
        let path = thread.entry_path(self, span_slot.site.get(), ancestor.under)?;
        if path.flags == 0 {
            span_slot.parent.set(ancestor.call.map_or(0, Handle::bits));
            span_slot.path.set(ancestor.under.0);
            return None;
        }
        let (call, slot) = match span_slot.has(flag::FIELDS) {
            false => self.open(thread, ancestor, path, false, now),
            true => {
                let mut fields = thread.borrow_fields();
                self.slots.with_extra(span, |extra| {
                    let values = extra.entry_fields.get_or_insert_default();
                    fields.update(values);
                    // A bad value is counted once, and not at every entry.
                    values.refused.clear();
                });
                let opened = self.open_given(thread, ancestor, path, false, now, &mut fields);
                thread.return_fields(fields);
                opened
            }
        }?;
        slot.holds.set(span.bits());
        slot.set_entries(Entries::ONE_NESTED);
        slot.occupancy.occupy_new();
        // Any thread can open a child under it, by naming the span as the parent.
        slot.may_have_children.set(1);
        span_slot.parent.set(call.bits());
        span_slot.path.set(slot.path.get());
        slot.set_one_reference(call);
        Some((call, slot))
    }

    /// The call of the entry that this thread has of such a span.
    pub(super) fn entry_of(&self, thread: &ThreadState, span: Handle) -> Option<(Handle, &Slot)> {
        let call = thread.stack.above(span).first()?.call;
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
                && slot.remove_references(1, call)
            {
                self.abandon_in(thread, call, why);
            }
        }
        Some(())
    }
}

fn is_entry_of(slot: &Slot, span: Handle) -> bool {
    slot.has(flag::PER_ENTRY) && slot.has(flag::TIMED) && slot.holds.get() == span.bits()
}
