//! Frames whose guard was forgotten, or dropped on another thread.

use super::occupancy::Role;
use super::slot::flag;
use super::stack::Frame;
use super::state::ThreadState;
use super::tracker::Tracker;

impl Tracker {
    #[cold]
    pub(super) fn drop_stale_frames(&self, thread: &mut ThreadState) {
        let mut stack = std::mem::take(&mut thread.stack);
        stack.drop_stale(&self.slots, |frame| self.desert(thread, frame));
        thread.stack = stack;
    }

    /// Takes the stack of a thread that is ending, if it has any frame left.
    pub(super) fn keep_frames_of_ending_thread(&self, number: u64, thread: &mut ThreadState) {
        self.drop_stale_frames(thread);
        let stack = std::mem::take(&mut thread.stack);
        if !stack.is_empty() {
            stack.frames().iter().for_each(|frame| self.flush_occupant(thread, frame));
            let stale = self.late_stacks.keep(number, stack, &self.slots);
            stale.into_iter().for_each(|frame| self.desert(thread, frame));
        }
    }

    /// Lets go of the slot of a stale frame, which has been taken off its stack.
    #[cold]
    pub(super) fn desert(&self, thread: &mut ThreadState, frame: Frame) {
        self.flush_occupant(thread, &frame);
        let slot = frame.slot(&self.slots);
        if frame.role == Role::Occupant && slot.occupancy.desert() {
            thread.free.add_one(frame.call.index(), slot);
        }
    }

    /// Settles what an occupant has done with plain stores, though it may never exit.
    fn flush_occupant(&self, thread: &mut ThreadState, frame: &Frame) {
        let (call, slot) = (frame.call, frame.slot(&self.slots));
        if frame.role != Role::Occupant {
            return;
        }
        thread.share_children(self, call, slot);
        // If this thread and another dropped the last two references at the same moment, neither saw
        // the count reach zero. A reference is added and removed, which changes the atomic word, so
        // that a thread which is still in the middle of its own removal counts again.
        if slot.has(flag::REF_COUNTED)
            && slot.remove_references(slot.add_reference_as_occupant().into(), call)
        {
            self.close_with_ancestors(thread, (call, slot), true);
        }
    }
}
