//! The calls over `SLOW`, on their way from the program's threads to the log, at a limited rate.
//!
//! A call under one that seems to hold work *waits*. If its parent ends soon, that was a rare request,
//! and its line tells the whole story. Otherwise it is a loop or a connection, and the call gets a line.

use std::sync::Mutex;

use super::Outcome;
use crate::config::Settings;
use crate::snapshot::{Labels, SpanName, Values};
use crate::sync::lock_std;

/// So many lines may come at once. After that, one may come in each `LINE_EVERY_NS`.
const BURST: u64 = 20;
const LINE_EVERY_NS: u64 = 1_000_000_000;
/// So many calls wait with their lines. Further ones are only counted, under so many parents in all.
const MAX_WAITING: usize = 64;
const MAX_PARENTS: usize = 1024;
/// The calls that were left out are counted for this long before that is told.
const COUNT_FOR_NS: u64 = 10_000_000_000;

/// What one line says.
#[derive(Debug)]
pub(crate) struct SlowCall {
    pub(crate) span: SpanName,
    pub(crate) labels: Labels,
    pub(crate) wall_ns: u64,
    pub(crate) end_unix_us: u64,
    pub(crate) outcome: Outcome,
    /// The largest first. They add up to `wall_ns`, but for `other_ns`.
    pub(crate) critical_path: Vec<CriticalPart>,
    pub(crate) other_ns: u64,
    pub(crate) values: Values,
    pub(crate) trace: Option<ShippedIn>,
}

/// The id of a call's trace, if that is shipped.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ShippedIn {
    pub(crate) with_parent: u128,
    /// If it is kept and its parent is not, as an early job of a loop is, it may get another id.
    pub(crate) alone: u128,
    /// It is then a root, whatever span it lies in.
    pub(crate) has_remote_parent: bool,
}

/// The time of a slow call that was spent in the calls of one path, outside their children.
#[derive(Debug)]
pub(crate) struct CriticalPart {
    /// From below the slow call down. Empty for that call itself.
    pub(crate) names: Vec<String>,
    pub(crate) calls: u64,
    pub(crate) ns: u64,
}

/// Names an open call: the index of its slot, and its first tick.
pub(crate) type CallKey = (u32, u64);

#[derive(Debug)]
pub(crate) struct SlowLog {
    /// `u64::MAX` if `SLOW` is off.
    pub(crate) over_ns: u64,
    lines: Mutex<Lines>,
}

#[derive(Debug, Default)]
struct Lines {
    ready: Vec<SlowCall>,
    waiting: Vec<Waiting>,
    /// When a whole burst will be allowed again.
    rested_at_ns: u64,
    left_out: u64,
    first_left_out_ns: u64,
}

/// The slow children of one open call.
#[derive(Debug)]
struct Waiting {
    parent: CallKey,
    due_ns: u64,
    calls: Vec<SlowCall>,
    /// How many more there was no room for.
    more: u64,
}

impl SlowLog {
    pub(super) fn new(settings: &Settings) -> Self {
        let over_ns = settings.slow.and_then(|over| over.as_nanos().try_into().ok());
        Self { over_ns: over_ns.unwrap_or(u64::MAX), lines: Mutex::default() }
    }

    /// For a slow call that has closed. Its waiting children get lines only if it `held_work`. They are in
    /// its trace if that `is_shipped` for being slow.
    pub(super) fn settle_children(
        &self,
        call: CallKey,
        held_work: impl FnOnce() -> bool,
        is_shipped: bool,
        now_ns: u64,
    ) {
        let (lines, is_its) = (&mut *lock_std(&self.lines), |it: &Waiting| it.parent == call);
        lines.stop_waiting(now_ns, |it| it.due_ns <= now_ns);
        if lines.waiting.iter().any(is_its) && held_work() {
            let its = lines.waiting.iter_mut().filter(|it| is_shipped && is_its(it));
            let traces = its.flat_map(|it| &mut it.calls).flat_map(|it| &mut it.trace);
            traces.for_each(|trace| trace.alone = trace.with_parent);
            lines.stop_waiting(now_ns, is_its);
        }
        lines.waiting.retain(|it| !is_its(it));
    }

    /// `parent` is the call's open parent, and until when to wait for that.
    pub(super) fn add(
        &self,
        parent: Option<(CallKey, u64)>,
        now_ns: u64,
        call: impl FnOnce() -> SlowCall,
    ) {
        let lines = &mut *lock_std(&self.lines);
        match parent.filter(|&(_, due_ns)| due_ns > now_ns) {
            Some((parent, due_ns)) => lines.wait(parent, (now_ns, due_ns), call),
            None => lines.admit(now_ns, call),
        }
    }

    pub(super) fn take(&self, is_flush: bool, now_ns: u64) -> (Vec<SlowCall>, u64) {
        let lines = &mut *lock_std(&self.lines);
        lines.stop_waiting(now_ns, |it| is_flush || it.due_ns <= now_ns);
        let is_due = is_flush || now_ns.abs_diff(lines.first_left_out_ns) >= COUNT_FOR_NS;
        let left_out = if is_due { std::mem::take(&mut lines.left_out) } else { 0 };
        (std::mem::take(&mut lines.ready), left_out)
    }
}

impl Lines {
    /// `call` is asked for only if it gets a line.
    fn admit(&mut self, now_ns: u64, call: impl FnOnce() -> SlowCall) {
        let rested_at_ns = self.rested_at_ns.max(now_ns).saturating_add(LINE_EVERY_NS);
        // The second bound is for a log that is blocked.
        if rested_at_ns - now_ns > BURST * LINE_EVERY_NS || self.ready.len() as u64 >= 2 * BURST {
            return self.leave_out(now_ns, 1);
        }
        self.rested_at_ns = rested_at_ns;
        self.ready.push(call());
    }

    fn leave_out(&mut self, now_ns: u64, calls: u64) {
        if self.left_out == 0 {
            self.first_left_out_ns = now_ns;
        }
        self.left_out += calls;
    }

    fn stop_waiting(&mut self, now_ns: u64, is_due: impl Fn(&Waiting) -> bool) {
        let due = Vec::from_iter(self.waiting.extract_if(.., |it| is_due(it)));
        for Waiting { calls, more, .. } in due {
            calls.into_iter().for_each(|call| self.admit(now_ns, || call));
            self.leave_out(now_ns, more);
        }
    }

    fn wait(
        &mut self,
        parent: CallKey,
        (now_ns, due_ns): (u64, u64),
        call: impl FnOnce() -> SlowCall,
    ) {
        let has_room = self.waiting.iter().map(|it| it.calls.len()).sum::<usize>() < MAX_WAITING;
        if self.waiting.len() < MAX_PARENTS && self.waiting.iter().all(|it| it.parent != parent) {
            self.waiting.push(Waiting { parent, due_ns, calls: Vec::new(), more: 0 });
        }
        match self.waiting.iter_mut().find(|it| it.parent == parent) {
            Some(siblings) if has_room => siblings.calls.push(call()),
            Some(siblings) => siblings.more += 1,
            None => self.leave_out(now_ns, 1),
        }
    }
}
