//! What a kept call shows of why it took its time.
//!
//! The thread that closes a call copies what it needs into a [`ClosedCall`]. A little later, one of
//! our threads describes that by what went on around it. A new kind of evidence is a field of
//! `ClosedCall`, which `describe.rs` turns into a field of the example or the timeline.

use std::ops::Range;

use super::marks::{Mark, MarkKind, PlacedMark};
use super::timeline::Retried;
use super::{LONG_NS, Outcome, RawTimeline, SeriesId, TimelineCall, length};
use crate::clock::TickClock;
use crate::config::values::ALL_FIELDS;
use crate::runtimes::{Found, RuntimeId};
use crate::snapshot::{self, Example, FILE, MAIN_DEPTH, MAX_NOTES, Values, values_of};
use crate::sorting::Sorting;

/// How many of a call's threads have their waits for a CPU counted.
const MAX_THREADS: usize = 8;

#[derive(Debug, Clone)]
pub(super) struct Evidence {
    /// About how much memory it takes once it is described.
    pub(super) bytes: usize,
    pub(super) content: Content,
}

#[derive(Debug, Clone)]
pub(super) enum Content {
    /// Not yet described, and so in no report.
    Closed(ClosedCall),
    Example(Example),
    /// Of one of the slowest calls.
    Timeline(snapshot::Timeline),
}

/// Without `FIELDS`, marks and a timeline, making one allocates nothing.
#[derive(Debug, Clone)]
pub(super) struct ClosedCall {
    pub(super) path: SeriesId,
    /// From its first tick to its last.
    pub(super) window: Range<u64>,
    /// The threads that it and its descendants ran on. The first is repeated to fill the array.
    pub(super) threads: [u32; MAX_THREADS],
    pub(super) runtime: Option<RuntimeId>,
    /// The ticks of its critical path in which a call was entered.
    pub(super) own: u64,
    /// The ticks of its critical path in which a call waited.
    pub(super) waiting: u64,
    /// The ticks at which its longest pauses between two steps ended.
    pub(super) went_on: [u64; 4],
    /// Its longest child, the longest child of that, and so on.
    pub(super) main: [Option<SeriesId>; MAIN_DEPTH],
    /// Whether two of its children each took over half of its time.
    pub(super) has_rivals: bool,
    /// If it was cancelled, the innermost call that was still going on then.
    pub(super) cancelled_in: Option<SeriesId>,
    pub(super) retried: Option<Retried>,
    /// Its own and its descendants'.
    pub(super) marks: Vec<PlacedMark>,
    /// Whether its runtime's workers were saturated.
    pub(super) saturated: bool,
    /// The values of `FIELDS`: its own, and its descendants'.
    pub(super) fields: Values,
    /// Only the slowest calls have it: the call and its descendants, with the values of each.
    pub(super) timeline: Option<(Vec<TimelineCall>, SlotValues)>,
}

/// The values of `FIELDS`, by the slots of the calls that have any.
pub(super) type SlotValues = Vec<(u32, Values)>;

/// What the calls of a timeline have left in their slots.
#[derive(Debug, Default)]
pub(crate) struct SlotNotes {
    pub(crate) values: SlotValues,
    /// With the index of each one's call in the timeline.
    pub(crate) marks: Vec<(usize, Mark)>,
}

pub(super) fn values_in<'a>(all: &'a SlotValues, call: &TimelineCall) -> &'a Values {
    static NONE: Values = Values::new();
    let own = all.iter().find(|(slot, _)| *slot == call.slot && call.merged == 0);
    own.map_or(&NONE, |(_, values)| values)
}

/// About how much heap they take.
pub(super) fn value_bytes(values: &Values) -> usize {
    const MAP_NODE: usize = 544;
    let text = values.iter().map(|(field, value)| field.len() + value.len() + 32);
    values.len().div_ceil(11) * MAP_NODE + text.sum::<usize>()
}

impl Evidence {
    pub(super) fn undescribed(&self) -> Option<&ClosedCall> {
        if let Content::Closed(call) = &self.content { Some(call) } else { None }
    }
}

impl Content {
    /// The memory of its samples of stacks, which it has only once it is described.
    pub(super) fn stack_bytes(&self) -> usize {
        let Self::Example(example) = self else { return 0 };
        example.stacks.iter().map(|it| it.bytes()).sum()
    }

    /// Whether a report of it would show the value of a field that is not among these.
    pub(super) fn has_other_values(&self, fields: &[String]) -> bool {
        let has_others = |values: &Values| values.keys().any(|field| !is_among(field, fields));
        match self {
            Self::Closed(_) => false,
            Self::Example(example) => {
                has_others(&example.fields) || example.notes.has_other_values(fields)
            }
            Self::Timeline(timeline) => {
                timeline.steps.iter().any(|it| has_others(&it.fields))
                    || timeline.notes.has_other_values(fields)
            }
        }
    }

    /// Forgets the values of all other fields, and gives how many bytes that frees. A call that is
    /// not yet described comes here again when it is.
    pub(super) fn keep_only_values(&mut self, fields: &[String]) -> usize {
        let keep_only = |values: &mut Values| {
            let before = value_bytes(values);
            // Unlike `retain`, this frees the node of a map that ends up empty.
            let all = std::mem::take(values).into_iter();
            *values = all.filter(|(field, _)| is_among(field, fields)).collect();
            before - value_bytes(values)
        };
        match self {
            Self::Closed(_) => 0,
            Self::Example(example) => {
                example.notes.keep_only_values(fields);
                keep_only(&mut example.fields)
            }
            Self::Timeline(timeline) => {
                timeline.notes.keep_only_values(fields);
                timeline.steps.iter_mut().map(|it| keep_only(&mut it.fields)).sum()
            }
        }
    }
}

fn is_among(field: &str, fields: &[String]) -> bool {
    fields.iter().any(|wanted| wanted == field || wanted == ALL_FIELDS && field != FILE)
}

impl ClosedCall {
    pub(super) fn new(
        timeline: &mut RawTimeline,
        (values, marks): (&SlotValues, Vec<(usize, Mark)>),
        runtime: Option<Found>,
        clock: &TickClock,
    ) -> Self {
        let parts = timeline.split_time(|_| true).iter();
        let (own, waiting) = parts.fold((0, 0), |sum, it| (sum.0 + it.own, sum.1 + it.waiting));
        let retried = timeline.retries(clock.ticks(LONG_NS));
        let went_on = timeline.ends_of_longest_gaps();
        let (calls, first) = (&timeline.calls, timeline.calls[0]);
        let (mut threads, mut count) = ([first.thread; MAX_THREADS], 1);
        for call in calls {
            if count < MAX_THREADS && !threads.contains(&call.thread) {
                (threads[count], count) = (call.thread, count + 1);
            }
        }
        let mut longest = longest_children(calls, |_| true);
        let main = std::array::from_fn(|_| longest.next());
        let is_long_child = |it: &&TimelineCall| it.parent == 0 && it.wall > first.wall / 2;
        let with_values = calls.iter().filter(|_| !values.is_empty());
        Self {
            path: first.path,
            window: first.start..first.start + first.wall,
            threads,
            runtime: runtime.map(|it| it.id),
            saturated: runtime.is_some_and(|it| it.is_saturated),
            retried,
            marks: placed(marks, calls),
            own,
            waiting,
            went_on,
            main,
            has_rivals: calls.iter().skip(1).filter(is_long_child).count() > 1,
            cancelled_in: (first.outcome == Outcome::Cancelled).then(|| last_place(calls, clock)),
            fields: values_of(
                with_values.map(|it| (it.path, (it.start, it.wall), values_in(values, it))),
            ),
            timeline: None,
        }
    }

    /// About how much heap its notes will take, if it keeps so many of each kind.
    pub(super) fn note_bytes(&self, most: usize) -> usize {
        const NOTE_BYTES: usize = 400;
        let each = self.marks.iter().take(2 * most).map(|it| match &it.mark.kind {
            MarkKind::Event { values, .. } => NOTE_BYTES + value_bytes(values),
            _ => NOTE_BYTES,
        });
        each.sum::<usize>() + self.retried.map_or(0, |_| NOTE_BYTES / 2)
    }
}

/// Of very many marks, the longest.
fn placed(mut marks: Vec<(usize, Mark)>, calls: &[TimelineCall]) -> Vec<PlacedMark> {
    marks.order_by_key(|(_, mark)| std::cmp::Reverse(length(&mark.during)));
    marks.into_iter().filter_map(|(at, mark)| mark.place(calls, at)).take(4 * MAX_NOTES).collect()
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
