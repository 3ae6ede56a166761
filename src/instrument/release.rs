//! What happens as the registry lets go of a closed span's parent.
//!
//! It does so after every layer's `on_close`, and drops the span's extensions right after that. So
//! an extension's destructor is the one place from which to see the end of it, or to let go of more.

use std::cell::Cell;

use tracing_core::Subscriber;
use tracing_core::dispatcher::get_default;
use tracing_core::span::Id;
use tracing_subscriber::Registry;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

thread_local! {
    static RELEASING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Release {
    /// A span that this one keeps open, and the address of their registry.
    kept_open: Option<(Id, usize)>,
    is_watched: bool,
}

impl Drop for Release {
    fn drop(&mut self) {
        if let Some((span, registry)) = self.kept_open.take() {
            // Like the registry, this finds the stack as the thread's subscriber. In another
            // subscriber the id would mean another span.
            let stack = get_default(Clone::clone);
            if stack.downcast_ref().map(address) == Some(registry) {
                stack.try_close(span);
            }
        }
        if self.is_watched {
            RELEASING.set(false);
        }
    }
}

pub(super) fn address(registry: &Registry) -> usize {
    std::ptr::from_ref(registry).addr()
}

fn change<S: for<'a> LookupSpan<'a>>(span: &SpanRef<'_, S>, change: impl FnOnce(&mut Release)) {
    let mut extensions = span.extensions_mut();
    let mut release = extensions.remove().unwrap_or_default();
    change(&mut release);
    extensions.insert::<Release>(release);
}

/// Has `parent` stay open until `child` has closed, as it would if the registry had it for the parent.
pub(super) fn keep_open<S: for<'a> LookupSpan<'a>>(
    parent: &Id,
    child: &SpanRef<'_, S>,
    registry: &Registry,
) {
    change(child, |release| {
        release.kept_open.get_or_insert_with(|| (registry.clone_span(parent), address(registry)));
    });
}

/// For a span that is closing. Until it has let go of its parent, [`is_releasing`] is true.
#[cold]
pub(super) fn watch<S: for<'a> LookupSpan<'a>>(span: SpanRef<'_, S>) {
    change(&span, |release| release.is_watched = true);
    RELEASING.set(true);
}

/// Whether a span that closes now does so only because a watched child has let go of it.
pub(super) fn is_releasing() -> bool {
    RELEASING.get()
}
