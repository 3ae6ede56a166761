//! What happens as the registry lets go of a closed span's parent.
//!
//! It does so after every layer's `on_close`, and drops the span's extensions right after that. So
//! an extension's destructor is the one place from which to see the end of it, or to let go of more.

use std::cell::Cell;

use tracing_subscriber::registry::{LookupSpan, SpanRef};

use super::hidden::KeptOpen;

thread_local! {
    static RELEASING: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
struct Release {
    kept_open: Option<KeptOpen>,
    is_watched: bool,
}

impl Release {
    fn of(kept_open: KeptOpen) -> Self {
        Self { kept_open: Some(kept_open), is_watched: false }
    }
}

impl Drop for Release {
    fn drop(&mut self) {
        // Like the registry, this takes the thread's subscriber for the span's.
        self.kept_open
            .take()
            .map(|span| span.let_go(&tracing_core::dispatcher::get_default(Clone::clone)));
        if self.is_watched {
            RELEASING.set(false);
        }
    }
}

fn change<S: for<'a> LookupSpan<'a>>(span: &SpanRef<'_, S>, change: impl FnOnce(&mut Release)) {
    let mut extensions = span.extensions_mut();
    let mut release = extensions.remove().unwrap_or_default();
    change(&mut release);
    extensions.insert::<Release>(release);
}

/// Has `parent` stay open until `child` has closed, as it would if the registry had it for the parent.
pub(super) fn give<S: for<'a> LookupSpan<'a>>(child: &SpanRef<'_, S>, parent: KeptOpen) {
    let mut spare = None;
    change(child, |release| spare = release.kept_open.replace(parent));
    // The layer of a second recorder finds the same parent.
    drop(spare.map(Release::of));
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
