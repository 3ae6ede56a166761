//! What tracing's callbacks come to, whether the layer or our own subscriber gets them.

use tracing_core::span::{Attributes, Id, Record};

use super::fields;
use crate::track::{Handle, OnDevice, Parent, Tracker};

/// `find` gives the handle of a span's id.
#[inline(always)]
pub(super) fn parent(
    contextual: bool,
    given: Option<&Id>,
    find: impl FnOnce(&Id) -> Option<Handle>,
) -> Parent {
    if contextual { Parent::Current } else { Parent::Given(given.and_then(find)) }
}

#[inline(always)]
pub(super) fn open(
    tracker: &Tracker,
    span: &Attributes<'_>,
    ref_counted: bool,
    find: impl FnOnce(&Id) -> Option<Handle>,
) -> Option<Handle> {
    let parent = parent(span.is_contextual(), span.parent(), find);
    tracker.open_span(span.metadata(), parent, ref_counted, move |roles, into| {
        fields::read(&tracker.store, roles, into, |visitor| span.record(visitor));
    })
}

pub(super) fn record(tracker: &Tracker, span: Handle, values: &Record<'_>) {
    tracker.record_fields(span, |roles, into| {
        fields::read(&tracker.store, roles, into, |visitor| values.record(visitor));
    });
}

#[inline(always)]
pub(super) fn enter(tracker: &Tracker, span: Handle) {
    if let Some(OnDevice(_call)) = tracker.enter(span) {
        #[cfg(feature = "cuda")]
        crate::gpu::span_entered(tracker, _call);
    }
}

#[inline(always)]
pub(super) fn exit(tracker: &Tracker, span: Handle) {
    tracker.exit(span, |OnDevice(_call)| {
        #[cfg(feature = "cuda")]
        crate::gpu::span_exited(tracker, _call);
    });
}
