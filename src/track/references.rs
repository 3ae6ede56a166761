//! Counts the references to the spans of our own subscriber, which has no registry to do that.

use tracing_core::Metadata;

use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;

impl Tracker {
    #[inline(always)]
    fn ref_counted(&self, span: Handle) -> Option<&Slot> {
        self.slots.get(span).filter(|slot| slot.has(flag::REF_COUNTED))
    }

    /// Adds a reference. False if the span has closed, as the current one can once its guard has
    /// moved to another thread.
    #[inline]
    pub(crate) fn retain(&self, span: Handle) -> bool {
        self.ref_counted(span).is_some_and(|slot| slot.references.add(span))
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
        // The only reference needs no atomic write, since nobody else can make another. But a thread
        // that still has the span on its stack can.
        self.ref_counted(span).filter(|slot| {
            slot.references.is_one(span) && !slot.is_entered() || slot.references.remove(span)
        })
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
