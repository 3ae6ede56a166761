//! What the sampler of stacks needs to know of open calls.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::local::unless_inside_recorder;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;
use crate::record::{Mark, MarkKind, SampledCall};
use crate::runtimes::Task;

impl Tracker {
    /// The timed call that has these bits, or that is nearest above the span that has them.
    pub(crate) fn sampled_call(&self, bits: u64) -> Option<SampledCall> {
        let upwards = self.lineage(bits).filter_map(|it| self.slots.get(Handle::from_bits(it)?));
        let mut timed = upwards.filter(|slot| slot.has(flag::TIMED)).peekable();
        let path = timed.peek()?.path.get();
        Some(SampledCall::new(path, timed.map(|slot| slot.created.get())))
    }

    /// Whether some call may have been waiting for the blocking pool since this tick.
    pub(crate) fn may_wait_for_the_pool_since(&self, tick: u64) -> bool {
        let is_waiting = |slot: &Slot| {
            (1..=tick).contains(&slot.last_exit.get())
                && Handle::from_bits(slot.handle.get())
                    .is_some_and(|call| !self.slots.is_entered(call, slot))
        };
        self.whereabouts.uses_the_pool.load(Relaxed) && self.may_have_slot(is_waiting)
    }

    /// For the thread that ends a long wait, if no call of its own is to blame for that.
    pub(super) fn note_wake_by_the_pool(&self, waiter: Handle, wait: Range<u64>) {
        if self.rules().samples_stacks() && Task::may_be_the_pool() {
            self.whereabouts.uses_the_pool.store(true, Relaxed);
            let kind = MarkKind::Pool { thread: crate::kernel::thread_id() };
            unless_inside_recorder(|| self.slots.add_mark(waiter, Mark { during: wait, kind }));
        }
    }
}
