//! Holds the finished spans of a trace until its root ends, in bounded memory.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use opentelemetry::trace::TraceId;
use opentelemetry_sdk::trace::SpanData;

pub(super) const SHARDS: usize = 8;
const MAX_BYTES_PER_TRACE: usize = 4 << 20;
const MAX_BYTES_PER_SHARD: usize = 8 << 20;
const MAX_TRACES_PER_SHARD: usize = 8192;
/// How many kept traces a shard remembers, for spans that start after all others have ended.
const RECENTLY_KEPT: usize = 64;

/// One shard of the traces that have a span open in this process.
#[derive(Debug, Default)]
pub(super) struct Held {
    traces: HashMap<TraceId, Trace>,
    recently_kept: VecDeque<TraceId>,
    bytes: usize,
    /// How many traces have begun.
    sequence: u64,
}

#[derive(Debug, Default)]
struct Trace {
    sequence: u64,
    open_spans: u32,
    /// Several, if a caller sends us more than one request in the same trace.
    open_roots: u32,
    kept: bool,
    spans: Vec<SpanData>,
    bytes: usize,
    /// Spans that there was no room for.
    missing: u64,
}

/// What the end of a span sets free. The caller deals with it after letting go of the lock.
#[derive(Debug, Default)]
pub(super) struct Release {
    /// The span that ended comes last.
    pub(super) ship: Vec<SpanData>,
    pub(super) discard: Vec<SpanData>,
    /// Spans dropped just now for lack of room.
    pub(super) lost: u64,
    /// Spans of the shipped trace that were dropped earlier.
    pub(super) missing: u64,
}

impl Held {
    /// Returns how many spans were dropped to make room.
    pub(super) fn start(&mut self, id: TraceId, is_root: bool) -> u64 {
        let full = self.traces.len() >= MAX_TRACES_PER_SHARD && !self.traces.contains_key(&id);
        let lost = if full { self.forget_older_half() } else { 0 };
        let trace = self.traces.entry(id).or_insert_with(|| {
            self.sequence += 1;
            let kept = self.recently_kept.contains(&id);
            Trace { sequence: self.sequence, kept, ..Trace::default() }
        });
        trace.open_spans = trace.open_spans.saturating_add(1);
        trace.open_roots = trace.open_roots.saturating_add(is_root.into());
        lost
    }

    /// `verdict` is whether to keep the trace if the span is a root, and otherwise `None`.
    pub(super) fn end(&mut self, span: SpanData, bytes: usize, verdict: Option<bool>) -> Release {
        let id = span.span_context.trace_id();
        let mut release = Release::default();
        let Some(trace) = self.traces.get_mut(&id) else {
            // Forgotten for lack of room. Its root can still go alone.
            release.lost = verdict.is_none().into();
            if verdict == Some(true) { &mut release.ship } else { &mut release.discard }.push(span);
            return release;
        };
        trace.open_spans = trace.open_spans.saturating_sub(1);
        trace.open_roots = trace.open_roots.saturating_sub(verdict.is_some().into());
        if verdict == Some(true) && !std::mem::replace(&mut trace.kept, true) {
            self.recently_kept.truncate(RECENTLY_KEPT - 1);
            self.recently_kept.push_front(id);
        }
        if trace.kept || trace.open_roots == 0 {
            self.bytes -= std::mem::take(&mut trace.bytes);
            release.missing = std::mem::take(&mut trace.missing);
            let spans = if trace.kept { &mut release.ship } else { &mut release.discard };
            *spans = std::mem::take(&mut trace.spans);
            spans.push(span);
        } else if trace.bytes + bytes > MAX_BYTES_PER_TRACE {
            trace.missing += 1;
            release.lost = 1;
            release.discard.push(span);
        } else {
            trace.spans.push(span);
            trace.bytes += bytes;
            self.bytes += bytes;
        }
        if trace.open_spans == 0 {
            self.bytes -= self.traces.remove(&id).map_or(0, |trace| trace.bytes);
        }
        if self.bytes > MAX_BYTES_PER_SHARD {
            self.empty_the_largest(&mut release);
        }
        release
    }

    /// Largest first, so that a root that never ends cannot starve ordinary requests. A quarter
    /// is freed at a time, so that the sort is seldom paid for.
    fn empty_the_largest(&mut self, release: &mut Release) {
        let mut traces: Vec<_> = self.traces.values_mut().collect();
        traces.sort_unstable_by_key(|trace| Reverse(trace.bytes));
        for trace in traces {
            if self.bytes <= MAX_BYTES_PER_SHARD / 4 * 3 {
                break;
            }
            self.bytes -= std::mem::take(&mut trace.bytes);
            trace.missing += trace.spans.len() as u64;
            release.lost += trace.spans.len() as u64;
            release.discard.extend(std::mem::take(&mut trace.spans));
        }
    }

    fn forget_older_half(&mut self) -> u64 {
        let mut ages: Vec<_> = self.traces.values().map(|trace| trace.sequence).collect();
        let (_, &mut median, _) = ages.select_nth_unstable(self.traces.len() / 2);
        let mut lost = 0;
        self.traces.retain(|_, trace| {
            if trace.sequence < median {
                self.bytes -= trace.bytes;
                lost += trace.spans.len() as u64;
            }
            trace.sequence >= median
        });
        lost
    }
}
