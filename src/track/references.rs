//! Counts the references to the spans of our own subscriber, which has no registry to do that.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use tracing_core::Metadata;

use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;
use crate::sync::AtomicU32;

impl Tracker {
    #[inline(always)]
    fn ref_counted(&self, span: Handle) -> Option<&Slot> {
        self.slots.get(span).filter(|slot| slot.has(flag::REF_COUNTED))
    }

    #[inline]
    pub(crate) fn retain(&self, span: Handle) {
        // As for a clone of an `Arc`, the reference that is cloned keeps the span open meanwhile.
        self.ref_counted(span).map(|slot| slot.references.add(1));
    }

    /// Drops a reference. True if that closed the span, which releases its parent in turn.
    #[inline(always)]
    pub(crate) fn release(&self, span: Handle) -> bool {
        let Some(slot) = self.if_last_reference(span) else { return false };
        if let Some(parent) = self.close_and_release_parent(span, slot, false) {
            self.close_ancestors(parent);
        }
        true
    }

    /// Drops a reference, and gives the span's slot if that was the last.
    #[inline(always)]
    fn if_last_reference(&self, span: Handle) -> Option<&Slot> {
        // As in `Arc`, the last reference to go sees what all the others wrote. The only one needs
        // no atomic write, since nobody else can make another.
        let is_last =
            |count: &AtomicU32| count.load(Acquire) == 1 || count.fetch_sub(1, AcqRel) == 1;
        self.ref_counted(span).filter(|slot| is_last(&slot.references.0))
    }

    /// Gives the parent if that must close too.
    #[inline(always)]
    fn close_and_release_parent(
        &self,
        span: Handle,
        slot: &Slot,
        by_child: bool,
    ) -> Option<(Handle, &Slot)> {
        let parent = Handle::from_bits(slot.holds.get());
        self.close_span_in(span, slot, || by_child);
        Some((parent?, self.if_last_reference(parent?)?))
    }

    #[cold]
    #[inline(never)]
    fn close_ancestors<'a>(&'a self, mut next: (Handle, &'a Slot)) {
        while let Some(parent) = self.close_and_release_parent(next.0, next.1, true) {
            next = parent;
        }
    }

    /// The span that this thread entered last.
    pub(crate) fn current_span(&self) -> Option<(Handle, &'static Metadata<'static>)> {
        let thread = &mut *this_thread(self)?;
        let (span, slot) = thread.stack.top_with(flag::REF_COUNTED, &self.slots)?;
        Some((span, self.sites.get(slot.site.get() as usize)?.metadata))
    }
}
