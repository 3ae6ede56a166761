//! Works out what the line of a call over `SLOW` says, and whether it has to wait.

use std::cmp::Reverse;

use super::evidence::{SlotValues, values_in};
use super::slow_log::{CallKey, CriticalPart, ShippedIn, SlowCall};
use super::{RawTimeline, SeriesId, Store, TimelineCall};
use crate::snapshot::{LONG_LIVED_NS, MANY_CHILDREN, OVERDUE_NS, values_of};
use crate::sorting::Sorting;

impl Store {
    /// For a call over `SLOW` that has closed, the first of this timeline. `parent` is its open parent.
    /// `details` gives its series and the values of its timeline.
    pub(crate) fn log_slow_call(
        &self,
        timeline: &mut RawTimeline,
        parent: Option<CallKey>,
        trace: Option<ShippedIn>,
        details: impl FnOnce(&[TimelineCall]) -> (SeriesId, SlotValues),
    ) -> Option<()> {
        let (call, now_ns) = (*timeline.calls.first()?, self.clock.ns(self.clock.now()));
        let is_a_stream = self.is_event_stream(call.path);
        let held_work = || is_a_stream || self.is_long_lived(&timeline.calls);
        self.slow_log.settle_children((call.slot, call.start), held_work, !is_a_stream, now_ns);
        let has_a_caller = trace.is_some_and(|it| it.has_remote_parent);
        ((has_a_caller || self.is_top(call.path)) && !is_a_stream).then_some(())?;
        let parent = parent.filter(|_| !has_a_caller);
        let parent = parent.map(|key| (key, self.clock.ns(key.1).saturating_add(OVERDUE_NS)));
        self.slow_log.add(parent, now_ns, || {
            let (series, values) = details(&timeline.calls);
            self.describe_slow_call(timeline, series, &values, trace)
        });
        Some(())
    }

    /// The calls to log now, and how many to say were left out. A flush leaves nothing for later.
    pub(crate) fn take_slow_calls(&self, is_flush: bool) -> (Vec<SlowCall>, u64) {
        self.slow_log.take(is_flush, self.clock.ns(self.clock.now()))
    }

    /// Whether the first call lasted long, and had many children of one name.
    fn is_long_lived(&self, calls: &[TimelineCall]) -> bool {
        let children = || calls.iter().skip(1).filter(|it| it.parent == 0);
        let alike = |child: &TimelineCall| -> u64 {
            children()
                .filter(|it| it.path == child.path)
                .map(|it| u64::from(it.merged.max(1)))
                .sum()
        };
        self.clock.ns(calls[0].wall) >= LONG_LIVED_NS
            && children().any(|child| alike(child) >= MANY_CHILDREN)
    }

    fn describe_slow_call(
        &self,
        timeline: &mut RawTimeline,
        series: SeriesId,
        values: &SlotValues,
        trace: Option<ShippedIn>,
    ) -> SlowCall {
        const MOST_PARTS: usize = 6;
        let call = timeline.calls[0];
        let mut by_path = hashbrown::HashMap::<SeriesId, (u64, u64)>::new();
        for part in timeline.split_time(|_| true) {
            if let ticks @ 1.. = part.own + part.waiting + part.untracked {
                let sum = by_path.entry(part.path).or_default();
                *sum = (sum.0 + part.calls, sum.1 + ticks);
            }
        }
        let mut parts = Vec::from_iter(by_path);
        parts.order_by_key(|&(path, (_, ticks))| (Reverse(ticks), path));
        let others = parts.split_off(parts.len().min(MOST_PARTS));
        let named = |(path, (calls, ticks))| CriticalPart {
            names: self.names_between(call.path, path),
            calls,
            ns: self.clock.ns(ticks),
        };
        let steps = timeline.calls.iter();
        SlowCall {
            span: self.span_name(call.path),
            labels: self.named_labels(series),
            wall_ns: self.clock.ns(call.wall),
            end_unix_us: self.clock.unix_us(call.end, self.clock.moment()),
            outcome: call.outcome,
            critical_path: parts.into_iter().map(named).collect(),
            other_ns: self.clock.ns(others.iter().map(|(_, (_, ticks))| ticks).sum()),
            values: values_of(
                steps.map(|it| (it.path, (it.start, it.wall), values_in(values, it))),
            ),
            trace,
        }
    }

    /// The names from below `above` down to `path`. Of very many, the last.
    fn names_between(&self, above: SeriesId, path: SeriesId) -> Vec<String> {
        const MOST_NAMES: usize = 8;
        let below = self.catalog.ancestry(path).take_while(|key| key.path != above);
        let names = below.filter_map(|key| self.name_of(key.path)).map(str::to_owned);
        let mut names = Vec::from_iter(names.take(MOST_NAMES));
        names.reverse();
        names
    }
}
