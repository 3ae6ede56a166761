//! Decides whether a closed call is kept as an exemplar, and copies its evidence if so.

use std::sync::Arc;

use super::describe_notes::MAX_IN_EXAMPLE;
use super::evidence::{ClosedCall, Content, Evidence, SlotNotes, value_bytes};
use super::exemplar::{Exemplar, ExemplarKey, SLOWEST};
use super::reservoir::{Admission, Room};
use super::series::StoredSeries;
use super::{Event, LONG_NS, Outcome, RawTimeline, SeriesId, Store, TimelineCall};
use crate::Loss;
use crate::runtimes::Found;
use crate::snapshot::{MAX_NOTES, MAX_STEPS, Step, is_event_stream};

/// About how much heap the target and the name of one span take.
const NAMES_BYTES: usize = 96;

/// Why a closed call may be kept, and where it closed.
#[derive(Debug)]
pub(crate) struct Candidate {
    /// Whether it may be among the slowest.
    pub(crate) is_slow: bool,
    /// A random number, if the call was sampled. It becomes an example if that is low enough.
    pub(crate) priority: Option<u32>,
    pub(crate) thread: u32,
    pub(crate) runtime: Option<Found>,
}

impl Store {
    /// Whether a path's tail is reported: it is a root, or all its ancestors hold work.
    pub(crate) fn is_top(&self, path: SeriesId) -> bool {
        self.catalog.ancestry(path).skip(1).all(|above| self.holds_work(above.path))
    }

    /// Whether a path is a unit of work, or lies below one.
    pub(crate) fn is_in_a_unit(&self, path: SeriesId) -> bool {
        self.catalog.ancestry(path).any(|key| !self.holds_work(key.path))
    }

    /// Whether a path's calls are few, last long and have many children, or are event streams.
    fn holds_work(&self, path: SeriesId) -> bool {
        self.catalog.get(path).is_some_and(|series| series.sampler.holds_work())
            || self.is_event_stream(path)
    }

    pub(super) fn is_event_stream(&self, path: SeriesId) -> bool {
        self.catalog.name_of(path).is_some_and(|it| is_event_stream((&it.target, &it.name)))
    }

    /// Whether a call may be among the slowest of its path.
    pub(crate) fn may_be_slowest(&self, path: SeriesId, wall_ns: u64) -> bool {
        self.catalog.get(path).is_some_and(|series| wall_ns >= series.sampler.slowest_from_ns())
    }

    /// Offers the first call of a timeline to its path's reservoir. `notes` reads the values of
    /// `FIELDS` and the marks, which allocates, and so is called only if the call will be kept.
    pub(crate) fn keep(
        &self,
        timeline: &mut RawTimeline,
        Candidate { is_slow, priority, thread, runtime }: Candidate,
        notes: impl FnOnce(&[TimelineCall]) -> SlotNotes,
    ) -> Option<()> {
        let call = *timeline.calls.first()?;
        let (series, wall_ns) = (self.catalog.get(call.path)?, self.clock.ns(call.wall));
        let cancelled = call.outcome == Outcome::Cancelled;
        // Nothing is known of what went on around a short call. So it is of use only for comparison,
        // on a path that has other examples.
        let says_something = wall_ns >= LONG_NS || cancelled || self.keeps_values();
        let priority = priority.filter(|_| {
            (says_something || series.sampler.has_examples()) && self.is_top(call.path)
        });
        let example =
            priority.map(|priority| ExemplarKey::example(wall_ns, cancelled, priority, call.end));
        let slowest = is_slow.then(|| ExemplarKey::slowest(wall_ns, call.end));
        example.or(slowest)?;

        let room = self.budget.room_for_evidence();
        let [example, slowest] = series.with_evidence(&self.budget, room, |reservoir| {
            [example, slowest].map(|key| key.filter(|&key| !reservoir.outranks(key, room)))
        });
        example.or(slowest)?;

        let SlotNotes { values, marks } = notes(&timeline.calls);
        let closed = ClosedCall::new(timeline, (&values, marks), runtime, &self.clock);
        if let Some(key) = slowest {
            let steps = timeline.calls.len().min(MAX_STEPS) * (size_of::<Step>() + NAMES_BYTES);
            let of_values: usize = values.iter().map(|(_, it)| value_bytes(it)).sum();
            let whole =
                ClosedCall { timeline: Some((timeline.calls.clone(), values)), ..closed.clone() };
            self.add_evidence(
                series,
                key,
                (whole, 512 + steps + of_values + closed.note_bytes(MAX_NOTES)),
                room,
            );
        }
        if let Some(key) = example {
            let bytes =
                3 * NAMES_BYTES + value_bytes(&closed.fields) + closed.note_bytes(MAX_IN_EXAMPLE);
            self.add_evidence(series, key, (closed, bytes), room);
        }
        self.tell(thread, Event::Kept(call.path));
        Some(())
    }

    /// `heap_bytes` is about what the call will have allocated once it is described.
    fn add_evidence(
        &self,
        series: &StoredSeries,
        key: ExemplarKey,
        (call, heap_bytes): (ClosedCall, usize),
        room: Room,
    ) {
        let bytes = size_of::<Exemplar>() + size_of::<Evidence>() + heap_bytes;
        let evidence = Evidence { bytes, content: Content::Closed(call) };
        // Examples go on displacing each other for ever, and a warm path must not allocate.
        let allocate = |displaced: Option<Arc<Evidence>>| {
            if let Some(mut reused) = displaced
                && let Some(unshared) = Arc::get_mut(&mut reused)
            {
                *unshared = evidence;
                return reused;
            }
            Arc::new(evidence)
        };
        let admission = series.with_evidence(&self.budget, room, |reservoir| {
            let admission = reservoir.add_evidence(key, room, allocate);
            if key.class != SLOWEST {
                series.sampler.note_example();
            } else if admission == Admission::NoRoom {
                series.sampler.keep_slower_than(key.wall_ns());
            } else if let Some(to_beat) = reservoir.key_to_beat(SLOWEST, room) {
                series.sampler.keep_slower_than(to_beat.wall_ns());
            }
            admission
        });
        self.lose_many(Loss::DetailDropped, (admission == Admission::NoRoom).into());
    }
}
