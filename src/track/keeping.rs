//! What is done with the few calls that are more than counted: the tail, and the evidence.

use super::children::{Closed, read_call};
use super::slot::flag;
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::record::{Candidate, Event, LONG_NS, TimelineCall, make_room};
use crate::snapshot::Values;

impl Tracker {
    /// For a call that has closed, and that stands for `weight` in its path's tail.
    #[inline(never)]
    pub(super) fn study(
        &self,
        thread: &mut ThreadState,
        Closed { index, slot, children }: Closed<'_>,
        weight: u64,
    ) {
        let (store, call) = (&self.store, read_call(slot, index, 0));
        let wall_ns = store.clock.ns(call.wall);
        if wall_ns >= LONG_NS && store.is_top(call.path) {
            store
                .tell(thread.number, Event::Open { path: call.path, during: call.start..call.end });
        }
        let has_more_to_show = children.len() > 0
            || slot.has(flag::VALUES | flag::SPLIT)
            || store.clock.ns(call.wall.saturating_sub(call.busy)) >= LONG_NS;
        let is_slow = has_more_to_show && store.may_be_slowest(call.path, wall_ns);
        if weight == 0 && !is_slow {
            return;
        }
        let ThreadState { timelines, chooser, number, gauge, .. } = thread;
        timelines.with_timeline(call, children, &self.slots, |timeline| {
            let (lot, runtime) = (chooser.lot(weight), gauge.runtime.map(|it| it.id));
            store.keep(timeline, Candidate { is_slow, lot, thread: *number, runtime }, |calls| {
                let with_values = calls.iter().filter(|call| call.has_values);
                with_values.filter_map(|it| Some((it.slot, self.values_of(it)?))).collect()
            });
            if weight > 0 {
                store.add_timeline(timeline, weight);
            }
        });
        make_room(store, &self.threads);
    }

    fn values_of(&self, call: &TimelineCall) -> Option<Values> {
        let site = self.sites.get(self.slots.at(call.slot)?.site.get() as usize)?;
        let named = |(position, value): (u8, &[u8])| {
            Some((
                site.value_name(position)?.to_owned(),
                String::from_utf8_lossy(value).into_owned(),
            ))
        };
        self.slots.with_values(call.slot, |values| values.values().filter_map(named).collect())
    }
}
