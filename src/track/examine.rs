//! Examines the few closed calls that are slow or sampled. All others are only counted.

use super::children::{Closed, read_call};
use super::slot::flag;
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::record::{Candidate, Event, LONG_NS, TimelineCall, make_room};
use crate::snapshot::Values;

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
        if wall_ns >= LONG_NS && store.is_top(call.path) {
            store
                .tell(thread.number, Event::Open { path: call.path, during: call.start..call.end });
        }
        // The timeline of a call with none of these would be one plain step.
        let has_more_to_show = children.len() > 0
            || slot.has(flag::VALUES | flag::SPLIT)
            || store.clock.ns(call.wall.saturating_sub(call.busy)) >= LONG_NS;
        let is_slow = has_more_to_show && store.may_be_slowest(call.path, wall_ns);
        if weight == 0 && !is_slow {
            return;
        }
        let ThreadState { timelines, chooser, number, gauge, .. } = thread;
        timelines.with_timeline(call, children, &self.slots, |timeline| {
            let (priority, runtime) = (chooser.priority(weight), gauge.runtime.map(|it| it.id));
            store.keep(
                timeline,
                Candidate { is_slow, priority, thread: *number, runtime },
                |calls| {
                    let with_values = calls.iter().filter(|call| call.has_values);
                    with_values.filter_map(|it| Some((it.slot, self.values_of(it)?))).collect()
                },
            );
            if weight > 0 {
                store.add_timeline(timeline, weight);
            }
        });
        make_room(store, &self.threads);
    }

    /// The values of `FIELDS` that a call has left in its slot.
    fn values_of(&self, call: &TimelineCall) -> Option<Values> {
        let site = self.sites.of(self.slots.at(call.slot)?)?;
        let named = |(position, value): (u8, &[u8])| {
            Some((
                site.value_name(position)?.to_owned(),
                String::from_utf8_lossy(value).into_owned(),
            ))
        };
        self.slots.with_values(call.slot, |values| values.values().filter_map(named).collect())
    }
}
