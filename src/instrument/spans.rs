//! What tracing's callbacks come to, whether the layer or our own subscriber gets them.

use tracing_core::Event;
use tracing_core::span::{Attributes, Id, Record};

use super::fields;
use crate::track::{Handle, OnDevice, Parent, Tracker, is_failure};

/// `find` gives the handle of a span's id.
#[inline(always)]
fn parent(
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

pub(super) fn event(
    tracker: &Tracker,
    event: &Event<'_>,
    find: impl FnOnce(&Id) -> Option<Handle>,
) {
    if is_failure(event.metadata()) {
        tracker.fail(parent(event.is_contextual(), event.parent(), find));
    }
}

#[inline(always)]
pub(super) fn enter(tracker: &Tracker, span: Handle) {
    if tracker.enter(span) == Some(OnDevice(true)) {
        #[cfg(feature = "cuda")]
        crate::gpu::span_entered(tracker, span);
    }
}

#[inline(always)]
pub(super) fn exit(tracker: &Tracker, span: Handle) {
    if tracker.exit(span) == Some(OnDevice(true)) {
        #[cfg(feature = "cuda")]
        crate::gpu::span_exited(tracker, span);
    }
}
