//! Counts the references to the spans of our own subscriber, which has no registry to do that.

use tracing_core::Metadata;

use super::closing::wall_if_usual_end;
use super::local::{this_thread, this_thread_if_ready};
use super::reference_count::Hold;
use super::slot::{Handle, Slot, flag};
use super::state::{Ancestor, ThreadState};
use super::tracker::Tracker;
use crate::Loss;

impl Tracker {
    #[inline(always)]
    fn ref_counted(&self, span: Handle) -> Option<&Slot> {
        self.slots.get(span).filter(|slot| slot.has(flag::REF_COUNTED))
    }

    /// Adds a reference. False if the span has closed, as the current one can once its guard has
    /// moved to another thread.
    #[inline]
    pub(crate) fn retain(&self, span: Handle) -> bool {
        self.ref_counted(span).is_some_and(|slot| slot.add_reference(span))
    }

    /// Takes a reference to the span that a new one keeps open: its parent, or the one around that
    /// if the parent is a scope.
    #[inline(always)]
    pub(super) fn hold(&self, thread: &ThreadState, ancestor: Ancestor<'_>) -> Hold {
        let Some(call) = ancestor.call else { return Hold::default() };
        match ancestor.occupied {
            Some(slot) if slot.has(flag::REF_COUNTED) && slot.add_reference_as_occupant() => {
                Hold::by_occupant(call)
            }
            _ => Hold(self.hold_atomically(thread, call).map_or(0, Handle::bits)),
        }
    }

    #[inline(never)]
    fn hold_atomically(&self, thread: &ThreadState, parent: Handle) -> Option<Handle> {
        let (call, slot) = match self.ref_counted(parent).filter(|slot| slot.has(flag::TIMED)) {
            Some(slot) => (parent, slot),
            None => thread.stack.top_with(flag::REF_COUNTED, &self.slots)?,
        };
        // If its guard has left this thread, it may have closed just now.
        slot.add_reference(call).then_some(call)
    }

    /// Drops a reference. True if that closed the span, which releases its parent in turn.
    #[inline(always)]
    pub(crate) fn release(&self, span: Handle) -> bool {
        let Some(slot) = self.slots.get(span) else { return false };
        // The only reference needs no atomic write, since nobody else can make another. But a thread
        // that still has the span on its stack can, and such a span is not of the usual kind.
        if slot.has_references(1)
            && let Some(thread) = this_thread_if_ready(self).as_deref_mut()
            && let Some(wall) = wall_if_usual_end(thread, slot, flag::REF_COUNTED)
        {
            let held = Hold(slot.holds.get());
            let parent = self.close_usual_span(thread, span, slot, wall);
            if held.0 != 0
                && !(held.is_by_occupant()
                    && parent.is_some_and(Slot::remove_reference_as_occupant))
            {
                self.let_go(thread, held);
            }
            return true;
        }
        self.release_any(span, slot)
    }

    #[inline(never)]
    fn let_go(&self, thread: &mut ThreadState, held: Hold) {
        if let Some(span) = self.release_parent(thread, held) {
            self.close_with_ancestors(thread, span, true);
        }
    }

    #[inline(never)]
    fn release_any<'a>(&'a self, span: Handle, mut slot: &'a Slot) -> bool {
        if !is_last_reference(span, slot) {
            return false;
        }
        if let Some(thread) = this_thread(self).as_deref_mut() {
            self.close_with_ancestors(thread, (span, slot), false);
            return true;
        }
        // The call is lost, but it must not keep its ancestors open.
        while let Some(parent) = Hold(slot.holds.get()).span()
            && let Some(next) = self.slots.get(parent).filter(|it| is_last_reference(parent, it))
        {
            self.store.lose_many(Loss::Reentrant, self.is_recording().into());
            slot = next;
        }
        true
    }

    /// Closes a span that has no reference left, and each ancestor that was kept open only by that.
    #[inline(never)]
    pub(super) fn close_with_ancestors(
        &self,
        thread: &mut ThreadState,
        first: (Handle, &Slot),
        mut by_child: bool,
    ) {
        let mut next = Some(first);
        while let Some((span, slot)) = next {
            let held = Hold(slot.holds.get());
            self.close_any_span(thread, span, slot, by_child);
            (next, by_child) = (self.release_parent(thread, held), true);
        }
    }

    /// Drops the reference that a closed child held. Gives that span if it must close.
    #[inline(always)]
    fn release_parent(&self, thread: &ThreadState, held: Hold) -> Option<(Handle, &Slot)> {
        let span = held.span()?;
        let occupied =
            thread.stack.occupied(span.bits(), &self.slots).filter(|_| held.is_by_occupant());
        if occupied.is_some_and(Slot::remove_reference_as_occupant) {
            return None;
        }
        Some((span, self.slots.get(span).filter(|slot| is_last_reference(span, slot))?))
    }

    /// The span that this thread entered last.
    pub(crate) fn current_span(&self) -> Option<(Handle, &'static Metadata<'static>)> {
        let thread = &mut *this_thread(self)?;
        let (span, slot) = thread.stack.top_with(flag::REF_COUNTED, &self.slots)?;
        Some((span, self.sites.of(slot)?.metadata))
    }
}

/// Drops a reference. True if that was the last.
#[inline(always)]
fn is_last_reference(span: Handle, slot: &Slot) -> bool {
    slot.has(flag::REF_COUNTED) && slot.remove_references(1, span)
}
