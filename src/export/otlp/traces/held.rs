//! Holds the finished spans of traces until they are judged, in bounded memory.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hashbrown::HashMap;
use opentelemetry::trace::{SpanId, TraceId};

use super::finished::{Finished, Parent};
use super::holders::{Holders, OpenSpan};
use super::waiting::{Ended, Judge, Release, Waiting, id_of_a_copy};
use crate::snapshot::OVERDUE_NS;

pub(super) const SHARDS: usize = 8;
const MAX_BYTES_PER_TRACE: usize = 4 << 20;
const MAX_BYTES_PER_SHARD: usize = 8 << 20;
const MAX_TRACES_PER_SHARD: usize = 8192;
/// How many kept traces a shard remembers, for spans that start after all others have ended.
const RECENTLY_KEPT: usize = 64;
/// Where the program's own threads judge a trace's units, they do so at most this often.
const JUDGE_EVERY_NS: u64 = 10_000_000;

/// One shard of the traces that have a span open in this process.
#[derive(Debug)]
pub(super) struct Held<T> {
    traces: HashMap<TraceId, Trace<T>>,
    recently_kept: VecDeque<TraceId>,
    bytes: usize,
    /// How many traces have begun.
    sequence: u64,
}

#[derive(Debug)]
struct Trace<T> {
    sequence: u64,
    open_spans: u32,
    /// Several, if a caller sends us more than one request in the same trace.
    open_roots: u32,
    kept: bool,
    waiting: Waiting<T>,
    /// How much has been added since it was last searched for room.
    new_bytes: usize,
    judged_at_ns: u64,
}

/// Which trace a span is to start in.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Start {
    AsAsked,
    /// Its parent holds work. Nothing has been noted of it yet.
    OwnTrace,
}

impl<T> Default for Held<T> {
    fn default() -> Self {
        Self { traces: HashMap::new(), recently_kept: VecDeque::new(), bytes: 0, sequence: 0 }
    }
}

impl<T: Finished> Held<T> {
    /// Also returns how many spans were dropped to make room.
    pub(super) fn start(
        &mut self,
        id: TraceId,
        parent: Parent,
        now_ns: impl FnOnce() -> u64,
    ) -> (Start, u64) {
        let full = self.traces.len() >= MAX_TRACES_PER_SHARD && !self.traces.contains_key(&id);
        let lost = if full { self.forget_older_half() } else { 0 };
        let trace = self.traces.entry(id).or_insert_with(|| {
            self.sequence += 1;
            Trace {
                sequence: self.sequence,
                open_spans: 0,
                open_roots: 0,
                kept: parent != Parent::None && self.recently_kept.contains(&id),
                waiting: Waiting::default(),
                new_bytes: 0,
                judged_at_ns: 0,
            }
        });
        let waiting = &mut trace.waiting;
        if let Parent::Local(parent) = parent {
            let lets_go =
                || waiting.open.get(&parent).is_some_and(|it| it.lets_children_go(now_ns));
            if T::HAS_OUR_IDS && !waiting.has_caller && lets_go() {
                return (Start::OwnTrace, lost);
            }
        } else {
            trace.open_roots = trace.open_roots.saturating_add(1);
            waiting.has_caller |= parent == Parent::Remote;
        }
        trace.open_spans = trace.open_spans.saturating_add(1);
        (Start::AsAsked, lost)
    }

    /// `verdict` is whether to keep the trace if the span is a root, and otherwise `None`.
    pub(super) fn end(
        &mut self,
        span: T,
        verdict: Option<bool>,
        judge: &Judge<'_, T>,
    ) -> Release<T> {
        let (id, mut release) = (span.trace(), Release::default());
        let Some(trace) = self.traces.get_mut(&id) else {
            // Forgotten for lack of room. Its root can still go alone.
            release.lost = verdict.is_none().into();
            release.ship.extend((verdict == Some(true)).then_some(span));
            return release;
        };
        if verdict == Some(true) && !std::mem::replace(&mut trace.kept, true) {
            self.recently_kept.truncate(RECENTLY_KEPT - 1);
            self.recently_kept.push_front(id);
        }
        self.bytes -= trace.waiting.bytes;
        trace.end(span, judge, &mut release);
        if trace.open_spans == 0 {
            self.traces.remove(&id);
        } else {
            self.bytes += trace.waiting.bytes;
        }
        if self.bytes > MAX_BYTES_PER_SHARD {
            self.empty_the_largest(judge, &mut release);
        }
        release
    }

    /// The trace in which a unit of work is shipped, if it is kept and its parent is not.
    pub(super) fn trace_of_a_unit(&self, trace: TraceId, unit: SpanId) -> TraceId {
        let is_copied = T::HAS_OUR_IDS
            && self.traces.get(&trace).is_some_and(|it| !it.waiting.has_caller && !it.kept);
        if is_copied { id_of_a_copy(trace, unit) } else { trace }
    }

    pub(super) fn judge_units(&mut self, holders: Holders, judge: &Judge<'_, T>) -> Release<T> {
        let mut release = Release::default();
        for Trace { waiting, .. } in self.traces.values_mut() {
            self.bytes -= waiting.bytes;
            waiting.judge_units(holders, judge, &mut release);
            self.bytes += waiting.bytes;
        }
        release
    }

    /// Largest first, so that a root that never ends cannot starve ordinary requests, and what has been
    /// judged before all else. A quarter is freed at a time, so that the sort is seldom paid for.
    fn empty_the_largest(&mut self, judge: &Judge<'_, T>, release: &mut Release<T>) {
        let mut all: Vec<_> = self.traces.values_mut().map(|trace| &mut trace.waiting).collect();
        for only_judged in [true, false] {
            all.sort_unstable_by_key(|waiting| Reverse(waiting.bytes));
            for waiting in &mut all {
                if self.bytes <= MAX_BYTES_PER_SHARD / 4 * 3 {
                    return;
                }
                self.bytes -= waiting.bytes;
                if only_judged {
                    waiting.judge_units(Holders::Crowded, judge, release);
                    waiting.evict_judged(0, release);
                } else {
                    waiting.evict_all(release);
                }
                self.bytes += waiting.bytes;
            }
        }
    }

    fn forget_older_half(&mut self) -> u64 {
        let mut ages: Vec<_> = self.traces.values().map(|trace| trace.sequence).collect();
        let (_, &mut median, _) = ages.select_nth_unstable(self.traces.len() / 2);
        let (mut lost, mut loops) = (0, 0);
        self.traces.retain(|_, trace| {
            // A loop is among the oldest, and none of its later jobs would be judged without its entry.
            let is_a_loop = trace.sequence < median
                && trace.waiting.open.values().any(OpenSpan::has_many_children);
            loops += usize::from(is_a_loop);
            let stays = trace.sequence >= median || is_a_loop && loops <= MAX_TRACES_PER_SHARD / 8;
            if !stays {
                self.bytes -= trace.waiting.bytes;
                lost += trace.waiting.len() as u64;
            }
            stays
        });
        lost
    }
}

impl<T: Finished> Trace<T> {
    fn end(&mut self, span: T, judge: &Judge<'_, T>, release: &mut Release<T>) {
        let (waiting, now_ns) = (&mut self.waiting, judge.now_ns);
        let was = waiting.open.remove(&span.id()).unwrap_or(OpenSpan::CHILDLESS);
        self.open_spans = self.open_spans.saturating_sub(1);
        self.open_roots = self.open_roots.saturating_sub(span.is_root().into());
        if self.kept {
            return waiting.ship(span, release);
        }
        // In another pipeline nothing says that spans of this name hold work as a rule.
        let held_work = was.is_overdue(now_ns)
            || T::HAS_OUR_IDS && was.is_long_lived(now_ns)
            || span.wall_ns() >= OVERDUE_NS
            || span.is_event_stream();
        if held_work && (span.is_root() || self.open_roots == 0) {
            waiting.judge_units(Holders::Only(span.id()), judge, release);
        }
        if self.open_roots == 0 {
            return waiting.discard(release);
        }
        let quick_root = span.is_root().then(|| span.id());
        let parent = span.local_parent().filter(|_| span.may_be_a_unit());
        let is_under_overdue = parent.map(|id| waiting.parent(id)).is_some_and(|parent| {
            parent.count_child(span.name(), now_ns.saturating_sub(span.wall_ns()));
            parent.is_overdue(now_ns)
        });
        self.hold(span, &was, judge, release);
        quick_root.into_iter().for_each(|root| self.waiting.let_give_way(root));
        // Our own pipeline has a thread for this.
        if !T::HAS_OUR_IDS
            && is_under_overdue
            && now_ns.abs_diff(self.judged_at_ns) >= JUDGE_EVERY_NS
        {
            self.judged_at_ns = now_ns;
            self.waiting.judge_units(Holders::Overdue, judge, release);
        }
    }

    fn hold(&mut self, span: T, was: &OpenSpan, judge: &Judge<'_, T>, release: &mut Release<T>) {
        let (waiting, bytes) =
            (&mut self.waiting, span.bytes() + size_of::<Ended<T>>() - size_of::<T>());
        let fits = |waiting: &Waiting<T>| waiting.bytes + bytes <= MAX_BYTES_PER_TRACE;
        // A trace with nothing to spare is not searched again for each further span.
        if !fits(waiting) && self.new_bytes >= MAX_BYTES_PER_TRACE / 8 {
            self.new_bytes = 0;
            waiting.judge_units(Holders::Crowded, judge, release);
            waiting.evict_judged(MAX_BYTES_PER_TRACE / 4 * 3, release);
        }
        self.new_bytes = self.new_bytes.saturating_add(bytes);
        match fits(waiting) {
            true => waiting.push(span, bytes, was, judge.now_ns),
            false => waiting.refuse(release),
        }
    }
}
