//! Counts the references to the spans of our own subscriber, which has no registry to do that.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use tracing_core::Metadata;

use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;

impl Tracker {
    #[inline(always)]
    fn counted(&self, span: Handle) -> Option<&Slot> {
        self.slots.get(span).filter(|slot| slot.has(flag::COUNTED))
    }

    #[inline]
    pub(crate) fn retain(&self, span: Handle) {
        // As for a clone of an `Arc`, the reference that is cloned keeps the span open meanwhile.
        self.counted(span).map(|slot| slot.references.add(1));
    }

    /// Drops a reference. True if that closed the span, which releases its parent in turn.
    #[inline(always)]
    pub(crate) fn release(&self, span: Handle) -> bool {
        let (mut next, mut closed) = (Some(span), false);
        while let Some((span, slot)) = next.and_then(|span| Some((span, self.counted(span)?))) {
            // As in `Arc`, the last reference to go sees what all the others wrote. The only one
            // needs no atomic write, since nobody else can make another.
            let references = &slot.references.0;
            if references.load(Acquire) != 1 && references.fetch_sub(1, AcqRel) != 1 {
                break;
            }
            (next, closed) = (Handle::from_bits(slot.holds.get()), true);
            self.close_span_in(span, slot);
        }
        closed
    }

    /// The span that this thread entered last.
    pub(crate) fn current_span(&self) -> Option<(Handle, &'static Metadata<'static>)> {
        let thread = &mut *this_thread(self)?;
        let (span, slot) = thread.stack.top_with(flag::COUNTED, &self.slots)?;
        Some((span, self.sites.get(slot.site.get() as usize)?.metadata))
    }
}
