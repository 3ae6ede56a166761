//! A parent that is carried to another thread.
//!
//! That thread does not enter it. It gets a frame that is not timed, which only leads new calls to the
//! parent.

use std::sync::Arc;

use super::local::{for_each_state, this_thread};
use super::occupancy::Role;
use super::slot::Handle;
use super::tracker::Tracker;

/// What this thread is inside of, for each tracker.
pub(crate) fn current_calls() -> Vec<(Arc<Tracker>, Handle)> {
    let mut all = Vec::new();
    for_each_state(|thread, tracker| {
        if let Some((call, slot)) = thread.top(tracker) {
            slot.may_have_children.set(1);
            all.push((tracker.clone(), call));
        }
    });
    all
}

impl Tracker {
    /// Whether a call is on this thread's stack.
    pub(crate) fn is_inside(&self, call: Handle) -> bool {
        this_thread(self).is_some_and(|thread| thread.stack.has(call))
    }

    /// Has the calls that this thread opens hang under `parent`. `None` if that has closed.
    pub(crate) fn start_under(&self, parent: Handle) -> Option<()> {
        self.push_frame(
            &mut *this_thread(self)?,
            parent,
            self.slots.get(parent)?,
            Role::Carrier,
            0,
        );
        Some(())
    }

    pub(crate) fn end_under(&self, parent: Handle) -> Option<()> {
        this_thread(self)?.stack.stop_carrying(parent);
        Some(())
    }
}
