//! What a thread knows of the futures that it may be dropping. `cancel.rs` draws the conclusions.

use super::slot::{Handle, Slot};
use super::stack::Stack;

/// An entry that took over this fraction of the wait before it did work, and was not just a drop.
const DROP_FRACTION: u64 = 8;

#[derive(Debug, Default)]
pub(super) struct Drops {
    /// The tick at which it began to drop a wrapped future that had not finished, or 0.
    pub(super) cancelling_since: u64,
    pub(super) suspect: Option<Suspect>,
    /// The latest call that had paused too briefly to be a suspect, and the tick of its last exit.
    pub(super) spared: Option<(Handle, u64)>,
}

/// A call that is not entered, while a child that it was polling may be being dropped.
#[derive(Debug, Clone, Copy)]
pub(super) struct Suspect {
    pub(super) call: Handle,
    /// The tick of its last exit.
    pub(super) paused: u64,
    /// The ticks that it had been waiting.
    pub(super) wait: u64,
    /// The tick at which the first of its children was entered.
    pub(super) drop_began: u64,
    pub(super) child: Handle,
    pub(super) child_entered: u64,
    /// The child's last exit, once it has closed.
    pub(super) child_ended: Option<u64>,
    /// Whether both are inside a wrapped future that is being dropped, so that no wait is needed.
    pub(super) certain: bool,
}

impl Suspect {
    /// Whether the thread has done nothing else since it entered the child.
    pub(super) fn is_current(&self, stack: &Stack) -> bool {
        match self.child_ended {
            Some(end) => stack.changed() == end,
            None => stack.has(self.child),
        }
    }

    pub(super) fn child_closed(self, child: &Slot) -> Option<Self> {
        let end = child.last_exit.get();
        let short = end.saturating_sub(self.child_entered) <= self.wait / DROP_FRACTION;
        let only_dropped = !child.entries().often_outside() && (short || self.certain);
        only_dropped.then_some(Self { child_ended: Some(end), ..self })
    }
}
