//! Calls that have returned, but whose span a child keeps open, as a spawned task with a span does.
//!
//! Our own subscriber counts the references to a span, so it can tell, and records such a call. A layer
//! sees only that the call has long not been entered, while a child that it never polled is open.

use std::sync::atomic::Ordering::Acquire;

use hashbrown::HashMap;

use super::local::{as_a_timed_thread, this_thread};
use super::reference_count::Hold;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;
use crate::snapshot::{Name, Outlived};

/// A call that was entered more recently than this is left to end by itself.
const IDLE_NS: u64 = 100_000_000;
/// So many calls are looked at in one snapshot, which bounds its memory.
const MAX_CALLS: usize = 1 << 14;

impl Tracker {
    /// Records the calls of our own subscriber that have no references left but their children's.
    pub(crate) fn end_outlived_calls(&self) {
        let mut children = self.idle_parents::<Vec<Handle>>(true);
        for (child, slot) in self.open_slots_if(!children.is_empty()) {
            let held = Hold(slot.holds.get()).span().filter(|_| slot.has(flag::REF_COUNTED));
            if let Some(all) = held.and_then(|span| children.get_mut(&span.bits())) {
                all.push(child)
            }
        }
        as_a_timed_thread(|| {
            for (bits, children) in children.iter().filter(|(_, all)| !all.is_empty()) {
                Handle::from_bits(*bits).and_then(|call| self.end_if_only_held_by(call, children));
            }
        });
    }

    fn end_if_only_held_by(&self, call: Handle, children: &[Handle]) -> Option<()> {
        // A reference of our own keeps the call from closing meanwhile.
        let slot = self.slots.get(call).filter(|_| self.retain(call))?;
        // A child that is still open after the count was read had its reference in that.
        if slot.has_references(children.len() as u32 + 1)
            && children.iter().all(|&child| self.slots.get(child).is_some())
            && !self.slots.is_entered(call, slot)
            && let Some(thread) = this_thread(self).as_deref_mut()
            && slot.raise(flag::ENDED)
        {
            slot.set_flag(flag::CANCELLED, slot.entries().last_was_a_drop());
            self.slots.with_extra(call, |extra| extra.parent = slot.parent.get());
            self.record_early(thread, call, slot);
        }
        self.release(call).then_some(())
    }

    /// Notes in each name how many of its open calls may have returned, where a layer cannot know.
    pub(crate) fn add_outlived(&self, names: &mut [Name]) {
        let mut keepers = self.idle_parents::<Option<u32>>(false);
        let all = self.open_slots_if(!keepers.is_empty());
        for (_, child) in all.filter(|(_, it)| it.has(flag::TIMED) && !it.entries().some_nested()) {
            let mut above = child.parent.get();
            while let Some(keeper @ None) = keepers.get_mut(&above) {
                *keeper = Some(child.path.get());
                above = self.open_slot(above).map_or(0, |slot| slot.parent.get());
            }
        }
        let mut counts = HashMap::<_, u64>::new();
        for (&call, &keeper) in &keepers {
            if let Some(paths) = self.open_slot(call).map(|slot| slot.path.get()).zip(keeper) {
                *counts.entry(paths).or_default() += 1;
            }
        }
        for ((path, keeper), calls) in counts {
            let span = self.store.span_name(path);
            if let Some(name) = names.iter_mut().find(|it| it.key() == (&*span.0, &*span.1)) {
                name.add_outlived(&Outlived { calls, by: self.store.span_name(keeper) });
            }
        }
    }

    /// By their handles' bits, the open calls in units of work that have had children and lie idle.
    fn idle_parents<T: Default>(&self, ref_counted: bool) -> HashMap<u64, T> {
        let clock = &self.store.clock;
        let idle_since = 1..=clock.now().saturating_sub(clock.ticks(IDLE_NS));
        let all = self.open_slots_if(self.is_recording()).filter(|&(call, slot)| {
            slot.may_have_children.get() != 0
                && idle_since.contains(&slot.last_exit.get())
                && slot.has(flag::TIMED)
                && !slot.has(flag::ENDED | flag::PER_ENTRY)
                && slot.has(flag::REF_COUNTED) == ref_counted
                && !self.slots.is_entered(call, slot)
                && self.store.is_in_a_unit(slot.path.get())
        });
        all.take(MAX_CALLS).map(|(call, _)| (call.bits(), T::default())).collect()
    }

    fn open_slots_if(&self, is_needed: bool) -> impl Iterator<Item = (Handle, &Slot)> {
        let all = is_needed.then(|| self.slots.in_use()).into_iter().flatten();
        // Acquire: pairs with `open`, so the fields are this call's or a later one's.
        all.filter_map(|slot| Some((Handle::from_bits(slot.handle.0.load(Acquire))?, slot)))
    }

    fn open_slot(&self, bits: u64) -> Option<&Slot> {
        self.slots.get(Handle::from_bits(bits)?)
    }
}

#[cfg(all(test, not(tracing_latency_loom)))]
mod tests {
    use std::time::Duration;

    use tracing::info_span;

    use crate::track::leave_thread_untimed;
    use crate::{ManualClock, Recorder};

    #[test]
    fn a_thread_of_ours_ends_outlived_calls_and_still_times_nothing_of_its_own() {
        let clock = ManualClock::new();
        let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
        let dispatch = recorder.dispatch();
        let _default = tracing::dispatcher::set_default(&dispatch);
        let request = || {
            clock.advance(Duration::from_millis(1));
            info_span!("request").in_scope(|| info_span!("task"))
        };
        (0..1000).for_each(|_| drop(request()));
        let _task = request();
        clock.advance(Duration::from_secs(1));

        let ask = || {
            leave_thread_untimed();
            let completed = recorder.snapshot().get("request").unwrap().completed();
            tracing::dispatcher::with_default(&dispatch, || info_span!("own").in_scope(|| ()));
            (completed, recorder.snapshot().get("own").is_some())
        };
        assert_eq!(std::thread::scope(|scope| scope.spawn(ask).join().unwrap()), (1001, false));
    }
}
