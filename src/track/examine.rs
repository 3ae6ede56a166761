//! Examines the few closed calls that are slow or sampled. All others are only counted.

use super::children::{Closed, read_call};
use super::slot::flag;
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::record::{Candidate, LONG_NS, SlotNotes, TimelineCall, make_room};

impl Tracker {
    /// Offers a closed call as an exemplar, and adds it to its path's tail. `weight` is how many
    /// calls it stands for there, or 0 if it was not sampled.
    #[inline(never)]
    pub(super) fn examine(
        &self,
        thread: &mut ThreadState,
        Closed { index, slot, children }: Closed<'_>,
        weight: u64,
    ) {
        let (store, mut call) = (&self.store, TimelineCall::default());
        read_call(slot, index, 0, &mut call);
        let wall_ns = store.clock.ns(call.wall);
        store.tell_closed(thread.number, &call, weight);
        if wall_ns >= LONG_NS {
            self.note_long_call(thread, (&call, slot), children);
            if wall_ns > store.slow_log.over_ns {
                self.note_slow_call(thread, (call, slot), children);
            }
        }
        // The timeline of a call with none of these would be one plain step.
        let has_more_to_show = children.len() > 0
            || slot.has(flag::NOTES | flag::SPLIT)
            || store.clock.ns(call.wall.saturating_sub(call.busy)) >= LONG_NS;
        let is_slow = has_more_to_show && store.may_be_slowest(call.path, wall_ns);
        if weight == 0 && !is_slow {
            return;
        }
        let ThreadState { timelines, chooser, number, gauge, .. } = thread;
        timelines.with_timeline(call, children, &self.slots, |timeline| {
            let (priority, runtime) = (chooser.priority(weight), gauge.runtime);
            let candidate = Candidate { is_slow, priority, thread: *number, runtime };
            store.keep(timeline, candidate, |calls| self.notes_of(calls));
            if weight > 0 {
                store.add_timeline(timeline, weight, runtime.is_some_and(|it| it.is_saturated));
            }
        });
        make_room(store, &self.threads);
    }

    /// What some closed calls have left in their slots.
    pub(super) fn notes_of(&self, calls: &[TimelineCall]) -> SlotNotes {
        let mut all = SlotNotes::default();
        for (at, call) in calls.iter().enumerate().filter(|(_, call)| call.has_notes) {
            let site = self.slots.at(call.slot).and_then(|slot| self.sites.of(slot));
            self.slots.with_notes(call.slot, |notes| {
                let values = site.filter(|_| !notes.values.is_empty());
                all.values.extend(values.map(|site| (call.slot, site.named(&notes.values))));
                all.marks.extend(notes.marks.iter().map(|mark| (at, mark.clone())));
            });
        }
        all
    }
}
