//! Tells when a thread's destructors have gone too far for it to open a shipped span.
//!
//! The registry and OpenTelemetry each panic once a thread-local of theirs is destroyed, and a
//! panic in such a destructor aborts the program. Destructors run in reverse order of first use,
//! so one that is first used just after theirs gives notice in time.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Unwatched,
    Running,
    Ending,
}

struct Notice;

impl Drop for Notice {
    fn drop(&mut self) {
        PHASE.set(Phase::Ending);
    }
}

thread_local! {
    static PHASE: Cell<Phase> = const { Cell::new(Phase::Unwatched) };
    static NOTICE: Notice = const { Notice };
}

/// Call this after the registry has made a span on this thread.
pub(super) fn watch() {
    if PHASE.get() == Phase::Unwatched {
        PHASE.set(Phase::Running);
        opentelemetry::Context::map_current(|_| ());
        NOTICE.with(|_| ());
    }
}

pub(crate) fn is_thread_ending() -> bool {
    PHASE.get() == Phase::Ending
}
