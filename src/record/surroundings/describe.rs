//! Turns a closed call and the history around it into an example or a stored timeline.

use std::cmp::Reverse;
use std::ops::Range;

use super::Pending;
use super::history::{History, KnownStall};
use super::stretches::{common, length};
use crate::record::evidence::Kept;
use crate::record::{Outcome, SeriesId, Store, Timeline, TimelineCall};
use crate::runtimes::RuntimeId;
use crate::snapshot::{
    self, Example, Holder, MOST_PAUSES, MOST_STEPS, Overlap, Pause, SpanName, Stall, Step, Values,
    values_of,
};

const MOST_OVERLAPS: usize = 4;
/// A span that is open more of the time than this says nothing about a call.
const NEARLY_ALWAYS: f64 = 0.75;
/// How far back the other times lie that a call's are compared with.
const HORIZON_NS: u64 = 600_000_000_000;

/// A copy of a call's timeline.
#[derive(Debug)]
pub(crate) struct ClosedCall {
    /// Never empty.
    pub(crate) calls: Vec<TimelineCall>,
    /// The values of `FIELDS`, by the slots of the calls that have any.
    pub(crate) values: Vec<(u32, Values)>,
    pub(crate) runtime: Option<RuntimeId>,
}

impl ClosedCall {
    pub(super) fn end(&self) -> u64 {
        self.calls[0].end
    }

    pub(in crate::record) fn bytes(&self) -> usize {
        size_of::<Pending>() + size_of_val(&*self.calls) + self.value_bytes(usize::MAX)
    }

    /// About what the values of so many calls take.
    pub(in crate::record) fn value_bytes(&self, calls: usize) -> usize {
        const MAP_NODE: usize = 544;
        let text = |(field, value): (&String, &String)| field.len() + value.len() + 32;
        let bytes = |(_, all): &(_, Values)| MAP_NODE + all.iter().map(text).sum::<usize>();
        self.values.iter().take(calls).map(bytes).sum()
    }

    fn values(&self, call: &TimelineCall) -> Option<&Values> {
        let own = self.values.iter().find(|(slot, _)| *slot == call.slot && call.merged == 0);
        own.map(|(_, values)| values)
    }
}

impl Pending {
    pub(super) fn describe(self, history: &History, store: &Store) {
        let Self { call, as_example, as_slowest } = self;
        let example = as_example.and_then(|(lot, place)| Some((lot, place.upgrade()?)));
        let slowest = as_slowest.and_then(|place| place.upgrade());
        if example.is_none() && slowest.is_none() {
            return;
        }
        let scene = Scene::new(&call, history, store);
        let end_unix_us = scene.unix_us(call.end());
        example.map(|(lot, place)| place.set(Kept::Example(scene.example(lot))));
        slowest.map(|place| place.set(Kept::Slowest { end_unix_us, timeline: scene.timeline() }));
    }
}

/// A call in its surroundings.
struct Scene<'a> {
    call: &'a ClosedCall,
    history: &'a History,
    store: &'a Store,
    window: Range<u64>,
    threads: Vec<u32>,
    /// The ticks of its critical path in which it was entered, and those in which it waited.
    own: u64,
    waiting: u64,
}

impl<'a> Scene<'a> {
    fn new(call: &'a ClosedCall, history: &'a History, store: &'a Store) -> Self {
        let mut threads = Vec::from_iter(call.calls.iter().map(|call| call.thread));
        threads.sort_unstable();
        threads.dedup();
        let mut timeline = Timeline::of(call.calls.clone());
        let parts = timeline.split_time(|_| true).iter();
        let (own, waiting) = parts.fold((0, 0), |sum, it| (sum.0 + it.own, sum.1 + it.waiting));
        let window = call.calls[0].start..call.calls[0].start + call.calls[0].wall;
        Self { call, history, store, window, threads, own, waiting }
    }

    fn example(&self, lot: u32) -> Example {
        let (clock, window, calls) = (&self.store.clock, &self.window, &self.call.calls);
        let starved = self.history.starved(&self.threads, window).cover(window);
        let share = |stall: &KnownStall| length(&common(&stall.stalled.during, window));
        let stalled = self.stalled(self.stalls().map(share).sum());
        let no_values = Values::new();
        let values = calls.iter().map(|it| (it.wall, self.call.values(it).unwrap_or(&no_values)));
        Example {
            lot,
            end_unix_us: self.unix_us(window.end),
            wall_ns: clock.ns(length(window)),
            cancelled_in: (calls[0].outcome == Outcome::Cancelled).then(|| self.last_place()),
            starved_ns: clock.ns(starved),
            throttled: starved > 0 && self.history.throttled.cover(window) > 0,
            stalled_ns: clock.ns(stalled),
            stall: (self.stalls().max_by_key(|it| share(it)).filter(|_| stalled > 0))
                .map(|stall| self.stall(stall)),
            overlaps: self.overlaps(),
            fields: values_of(values),
        }
    }

    fn stalls(&self) -> impl Iterator<Item = &KnownStall> {
        self.history.stalls(self.call.runtime, &self.threads, &self.window)
    }

    /// How many of some stalled ticks it surely waited for. In the rest it may have held a worker.
    fn stalled(&self, ticks: u64) -> u64 {
        ticks.saturating_sub(self.own).min(self.waiting)
    }

    fn stall(&self, KnownStall { stalled, holders }: &KnownStall) -> Stall {
        let (clock, ticks) = (&self.store.clock, length(&stalled.during));
        let holder =
            |&(path, ticks, split)| Holder { span: self.name(path), ns: clock.ns(ticks), split };
        Stall {
            start_unix_us: self.unix_us(stalled.during.start),
            ns: clock.ns(ticks),
            workers: stalled.workers,
            held: stalled.held,
            holders: holders.iter().filter(|it| 3 * it.1 >= ticks).take(3).map(holder).collect(),
        }
    }

    /// The innermost call that was still going on when this one was dropped.
    fn last_place(&self) -> SpanName {
        let (calls, mut at) = (&self.call.calls, 0);
        // Dropping the others takes a moment.
        let late = self.window.end
            - (length(&self.window) / 16).min(self.store.clock.ticks(super::LONG_NS));
        let goes_on = |it: &TimelineCall| it.nested && it.merged == 0 && it.end >= late;
        while let Some((child, _)) = (calls.iter().enumerate().skip(1))
            .filter(|(_, it)| it.parent as usize == at && goes_on(it))
            .max_by_key(|(_, it)| it.wall)
        {
            at = child;
        }
        self.name(calls[at].path)
    }

    fn overlaps(&self) -> Vec<Overlap> {
        let (clock, catalog) = (&self.store.clock, &self.store.catalog);
        let (window, wall, own_path) =
            (&self.window, length(&self.window), self.call.calls[0].path);
        let is_above = |above, below| catalog.ancestry(below).any(|key| key.path == above);
        let (now, mut found) = (clock.now(), Vec::new());
        for (&(path, held_a_thread), stretches) in &self.history.open {
            let covered = |it: &Range<u64>| length(&common(it, window));
            let Some(stretch) = stretches.touching(window).find(|it| 2 * covered(it) > wall) else {
                continue;
            };
            let is_its_own = match held_a_thread {
                true => 2 * self.waiting <= wall,
                false => is_above(own_path, path),
            };
            if is_its_own || is_above(path, own_path) && !(held_a_thread && path == own_path) {
                continue;
            }
            let known_since = self.history.began.max(stretches.forgotten_until);
            let horizon = known_since.max(now.saturating_sub(clock.ticks(HORIZON_NS)))..now;
            let [usual, as_closely] =
                [wall.div_ceil(2), covered(stretch)].map(|it| stretches.chance(it, wall, &horizon));
            if usual < NEARLY_ALWAYS {
                let [usual_ppm, as_closely_ppm] =
                    [usual, as_closely].map(|it| (it * 1e6).ceil() as u32);
                let (span, ns) = (self.name(path), clock.ns(length(stretch)));
                found.push(Overlap { span, held_a_thread, ns, usual_ppm, as_closely_ppm });
            }
        }
        found.sort_by_key(|overlap| overlap.as_closely_ppm);
        found.truncate(MOST_OVERLAPS);
        found
    }

    fn timeline(&self) -> snapshot::Timeline {
        let (clock, window) = (&self.store.clock, &self.window);
        let since_start = |tick: u64| clock.ns(tick.saturating_sub(window.start));
        let mut timeline = Timeline::of(self.call.calls.clone());
        if timeline.calls.len() > MOST_STEPS {
            timeline.coalesce(MOST_STEPS);
        }
        let parts = timeline.split_time(|_| true).to_vec();
        let step = |(call, part): (&TimelineCall, crate::record::timeline::TimePart)| Step {
            span: self.name(call.path),
            parent: call.parent as usize,
            thread: call.thread,
            merged: call.merged,
            start_ns: since_start(call.start),
            end_ns: since_start(call.end.max(call.start)),
            wall_ns: clock.ns(call.wall),
            busy_ns: clock.ns(call.busy),
            own_ns: clock.ns(call.own),
            split: call.split(),
            critical_ns: clock.ns(part.own + part.waiting + part.untracked),
            failed: call.outcome == Outcome::Failed,
            cancelled: call.outcome == Outcome::Cancelled,
            incomplete: call.incomplete,
            fields: self.call.values(call).cloned().unwrap_or_default(),
        };
        let pause = |during: &Range<u64>, stall| {
            let during = common(during, window);
            Pause { start_ns: since_start(during.start), end_ns: since_start(during.end), stall }
        };
        let starved = self.history.starved(&self.threads, window);
        let mut pauses = Vec::from_iter(starved.touching(window).map(|during| pause(during, None)));
        pauses.extend(self.stalls().map(|it| pause(&it.stalled.during, Some(self.stall(it)))));
        pauses.sort_by_key(|pause| Reverse(pause.end_ns - pause.start_ns));
        pauses.truncate(MOST_PAUSES);
        pauses.sort_by_key(|pause| pause.start_ns);
        let named = |&thread| Some((thread, self.store.thread_names.get(thread)?));
        snapshot::Timeline {
            pid: std::process::id(),
            steps: timeline.calls.iter().zip(parts).map(step).collect(),
            threads: self.threads.iter().filter_map(named).collect(),
            pauses,
        }
    }

    fn name(&self, path: SeriesId) -> SpanName {
        let name = self.store.catalog.name_of(path);
        name.map(|name| (name.target.clone(), name.name.clone())).unwrap_or_default()
    }

    fn unix_us(&self, tick: u64) -> u64 {
        self.store.clock.unix_us(tick, self.store.clock.moment())
    }
}
