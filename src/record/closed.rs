//! What is noted of a call at its close, if it is kept as evidence.

use std::ops::Range;

use super::{LONG_NS, Outcome, SeriesId, Timeline, TimelineCall};
use crate::clock::TickClock;
use crate::runtimes::RuntimeId;
use crate::snapshot::{MAIN_DEPTH, Values, values_of};

/// The waits for a CPU of so many of a call's threads are counted.
const MOST_THREADS: usize = 8;

/// All that an example needs of a call. Without `FIELDS`, making one allocates nothing.
#[derive(Debug, Clone)]
pub(super) struct Outline {
    pub(super) path: SeriesId,
    pub(super) window: Range<u64>,
    /// The first is repeated where there are fewer.
    pub(super) threads: [u32; MOST_THREADS],
    pub(super) runtime: Option<RuntimeId>,
    /// The ticks of its critical path in which it was entered, and those in which it waited.
    pub(super) own: u64,
    pub(super) waiting: u64,
    /// Its longest child, the longest child of that, and so on.
    pub(super) main: [Option<SeriesId>; MAIN_DEPTH],
    /// If it was cancelled, the innermost call that was still going on then.
    pub(super) cancelled_in: Option<SeriesId>,
    pub(super) fields: Values,
}

/// A copy of a call's timeline, and the values of `FIELDS` in it.
#[derive(Debug)]
pub(super) struct WholeCall {
    pub(super) outline: Outline,
    pub(super) calls: Vec<TimelineCall>,
    pub(super) values: SlotValues,
}

/// The values of `FIELDS`, by the slots of the calls that have any.
pub(crate) type SlotValues = Vec<(u32, Values)>;

pub(super) fn values_in<'a>(all: &'a SlotValues, call: &TimelineCall) -> &'a Values {
    static NONE: Values = Values::new();
    let own = all.iter().find(|(slot, _)| *slot == call.slot && call.merged == 0);
    own.map_or(&NONE, |(_, values)| values)
}

/// About what they take on the heap.
pub(super) fn value_bytes(values: &Values) -> usize {
    const MAP_NODE: usize = 544;
    let text = values.iter().map(|(field, value)| field.len() + value.len() + 32);
    values.len().div_ceil(11) * MAP_NODE + text.sum::<usize>()
}

impl Outline {
    pub(super) fn new(
        timeline: &mut Timeline,
        values: &SlotValues,
        runtime: Option<RuntimeId>,
        clock: &TickClock,
    ) -> Self {
        let parts = timeline.split_time(|_| true).iter();
        let (own, waiting) = parts.fold((0, 0), |sum, it| (sum.0 + it.own, sum.1 + it.waiting));
        let (calls, first) = (&timeline.calls, timeline.calls[0]);
        let (mut threads, mut count) = ([first.thread; MOST_THREADS], 1);
        for call in calls {
            if count < MOST_THREADS && !threads.contains(&call.thread) {
                (threads[count], count) = (call.thread, count + 1);
            }
        }
        let mut longest = longest_children(calls, |_| true);
        let main = std::array::from_fn(|_| longest.next());
        let with_values = calls.iter().filter(|_| !values.is_empty());
        Self {
            path: first.path,
            window: first.start..first.start + first.wall,
            threads,
            runtime,
            own,
            waiting,
            main,
            cancelled_in: (first.outcome == Outcome::Cancelled).then(|| last_place(calls, clock)),
            fields: values_of(
                with_values.map(|it| (it.path, (it.start, it.wall), values_in(values, it))),
            ),
        }
    }
}

fn last_place(calls: &[TimelineCall], clock: &TickClock) -> SeriesId {
    let TimelineCall { start, wall, path, .. } = calls[0];
    // Dropping the others takes a moment.
    let late = start + wall - (wall / 16).min(clock.ticks(LONG_NS));
    longest_children(calls, |it| it.nested && it.merged == 0 && it.end >= late)
        .last()
        .unwrap_or(path)
}

/// The first call's longest child that `counts`, the longest such child of that, and so on.
fn longest_children(
    calls: &[TimelineCall],
    counts: impl Fn(&TimelineCall) -> bool,
) -> impl Iterator<Item = SeriesId> {
    let longest = move |&parent: &usize| {
        let children = (parent + 1..calls.len()).filter(|&at| calls[at].parent as usize == parent);
        children.filter(|&at| counts(&calls[at])).max_by_key(|&at| calls[at].wall)
    };
    std::iter::successors(Some(0), longest).skip(1).map(|at| calls[at].path)
}
