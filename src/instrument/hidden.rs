//! The spans that this thread is inside of, but that we have taken off their registry's stack.
//!
//! The registry gives their children another parent, so whatever needs them to stay open must say so.

use std::cell::RefCell;

use tracing_core::span::Id;
use tracing_core::{Dispatch, Subscriber};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

struct Entry {
    /// Its address, since two registries issue the same ids.
    registry: usize,
    span: Id,
    /// The span that stays current.
    outer: Id,
}

/// Marks a span that was left on a thread that had not entered it. The thread that did still has its
/// entry, but no guard that keeps it open.
struct Moved;

/// A reference to a span, which must be let go.
#[must_use]
pub(super) struct KeptOpen {
    registry: usize,
    span: Id,
}

thread_local! {
    /// Innermost last.
    static ENTRIES: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// `None` while the thread ends, or if an allocator that makes spans has come back here.
fn with_entries<R>(work: impl FnOnce(&mut Vec<Entry>) -> R) -> Option<R> {
    ENTRIES.try_with(|entries| Some(work(&mut *entries.try_borrow_mut().ok()?))).ok()?
}

pub(super) fn address(registry: &Registry) -> usize {
    std::ptr::from_ref(registry).addr()
}

pub(super) fn push(span: &Id, outer: &Id, registry: &Registry) {
    let entry = Entry { registry: address(registry), span: span.clone(), outer: outer.clone() };
    with_entries(|entries| {
        // The entries of guards that have moved to other threads go before the list grows.
        if entries.len() == entries.capacity() {
            let is_live = |id: &Id| registry.span(id).is_some_and(|span| !has_moved(&span));
            entries.retain(|it| it.registry != entry.registry || is_live(&it.span));
            entries.reserve(entries.len() + 8);
        }
        entries.push(entry);
    });
}

/// False if it has no entry here.
pub(super) fn remove(span: &Id, registry: usize) -> bool {
    let remove = |entries: &mut Vec<Entry>| {
        let at = entries.iter().rposition(|it| it.span == *span && it.registry == registry);
        at.map(|at| entries.remove(at))
    };
    with_entries(remove).flatten().is_some()
}

pub(super) fn note_move<S: for<'a> LookupSpan<'a>>(span: &SpanRef<'_, S>) {
    span.extensions_mut().replace(Moved);
}

fn has_moved(span: &SpanRef<'_, Registry>) -> bool {
    span.extensions().get::<Moved>().is_some()
}

/// The span that this thread entered last, if that is hidden.
pub(super) fn keep_innermost_open(registry: &Registry) -> Option<KeptOpen> {
    let (id, outer) = with_entries(|entries| {
        let innermost = entries.iter().rfind(|it| it.registry == address(registry))?;
        Some((innermost.span.clone(), innermost.outer.clone()))
    })??;
    let span = registry.span(&id).filter(|_| registry.current_span().id() == Some(&outer))?;
    // To clone a span that is closing would panic. While this lock is held, a guard that has moved
    // cannot finish its exit, and so its span cannot begin to close.
    let extensions = span.extensions();
    let keep = || KeptOpen { registry: address(registry), span: registry.clone_span(&id) };
    extensions.get::<Moved>().is_none().then(keep)
}

impl KeptOpen {
    /// In any subscriber but its own the id would mean another span, so that is left alone.
    pub(super) fn let_go(self, stack: &Dispatch) -> bool {
        stack.downcast_ref().map(address) == Some(self.registry) && stack.try_close(self.span)
    }
}
