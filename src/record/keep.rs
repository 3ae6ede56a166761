//! Decides which closed calls are kept as evidence.

use std::sync::{Arc, Weak};

use super::evidence::{Entry, Evidence, Place, Room, SLOWEST};
use super::series::StoredSeries;
use super::surroundings::Pending;
use super::{ClosedCall, Event, LONG_NS, Outcome, SeriesId, Store, TimelineCall};
use crate::Loss;
use crate::snapshot::{Example, MOST_STEPS, Step, class_of};

/// A path with fewer calls than this has no tail, and gives way to its children.
const FEW_CALLS: u32 = 100;
/// About what the names in a step or an example take, and an entry with its place.
const NAMES_BYTES: usize = 96;
const ENTRY_BYTES: usize = size_of::<Entry>() + size_of::<Place>() + 16;

impl Store {
    /// Whether a path's tail is reported: it is a root, or its ancestors have had few calls.
    pub(crate) fn is_top(&self, path: SeriesId) -> bool {
        let mut above = self.catalog.ancestry(path).skip(1).map(|key| self.catalog.get(key.path));
        above.all(|series| series.is_some_and(|series| series.sampler.taken() < FEW_CALLS))
    }

    /// Whether a call may be among the slowest of its path.
    pub(crate) fn may_be_slowest(&self, path: SeriesId, wall_ns: u64) -> bool {
        self.catalog.get(path).is_some_and(|series| wall_ns >= series.sampler.slowest_from_ns())
    }

    /// Keeps a call if it is among the slowest, or if it has drawn a `lot` that is low enough for an
    /// example. `copy` is called only then. `thread` is the calling one.
    pub(crate) fn keep(
        &self,
        (call, is_slow): (&TimelineCall, bool),
        lot: Option<u32>,
        thread: u32,
        copy: impl FnOnce() -> ClosedCall,
    ) -> Option<()> {
        let (series, wall_ns) = (self.catalog.get(call.path)?, self.clock.ns(call.wall));
        let cancelled = call.outcome == Outcome::Cancelled;
        // Short calls have no surroundings, so they matter only as the usual ones beside others.
        let says_something = wall_ns >= LONG_NS || cancelled || self.keeps_values;
        let lot = lot.filter(|_| {
            (says_something || series.sampler.has_examples()) && self.is_top(call.path)
        });
        let example = lot.map(|lot| (class_of(wall_ns, cancelled), u64::from(lot)));
        let slowest = is_slow.then_some((SLOWEST, !wall_ns));
        example.or(slowest)?;

        let room = self.budget.room_for_evidence();
        let [example, slowest] = series.with_evidence(&self.budget, |evidence| {
            let gets_in = |&(class, rank): &(u16, u64)| {
                evidence.rank_to_beat(class, room).is_none_or(|highest| rank < highest)
            };
            [example, slowest].map(|wanted| wanted.filter(gets_in))
        });
        example.or(slowest)?;

        let call = copy();
        let steps = call.calls.len().min(MOST_STEPS) * (size_of::<Step>() + NAMES_BYTES);
        let add = |wanted, bytes| self.add_evidence(series, wanted, ENTRY_BYTES + bytes, room);
        let example_bytes = size_of::<Example>() + NAMES_BYTES + call.value_bytes(2);
        let as_example = lot.zip(example.and_then(|wanted| add(wanted, example_bytes)));
        let as_slowest = slowest.and_then(|it| add(it, 512 + steps + call.value_bytes(MOST_STEPS)));
        if as_example.is_some() || as_slowest.is_some() {
            self.tell(thread, Event::Closed(Box::new(Pending { call, as_example, as_slowest })));
        }
        Some(())
    }

    fn add_evidence(
        &self,
        series: &StoredSeries,
        (class, rank): (u16, u64),
        bytes: usize,
        room: Room,
    ) -> Option<Weak<Place>> {
        let place = Arc::default();
        let weak = Arc::downgrade(&place);
        let added = series.with_evidence(&self.budget, |evidence: &mut Evidence| {
            let added = evidence.add(Entry { class, rank, bytes, place }, room);
            match (class, evidence.rank_to_beat(class, room)) {
                (SLOWEST, None) if added => {}
                (SLOWEST, to_beat) => series.sampler.keep_slower_than(!to_beat.unwrap_or(rank)),
                _ => series.sampler.note_example(),
            }
            added
        });
        self.lose_many(Loss::DetailDropped, (!added).into());
        added.then_some(weak)
    }
}
