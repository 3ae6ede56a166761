//! The spans of one trace that have ended and wait for a verdict.
//!
//! That is their root's, unless they are in a unit of work whose parent only [holds work](Holders).
//! Such a unit is judged by itself. Its spans still wait for the root as long as there is room, so a
//! trace stays whole if its root was a request after all.

use hashbrown::HashMap;
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanId, TraceId};

use super::finished::Finished;
use super::holders::{Holders, OpenSpan};
use crate::snapshot::OVERDUE_NS;

const MAX_PARENTS: usize = 4096;
/// So many of the latest spans are searched for those of a root that has ended.
const MAX_SEARCHED: usize = 1024;

#[derive(Debug)]
pub(super) struct Waiting<T> {
    /// The open spans that have had a child that may be a unit of work.
    pub(super) open: HashMap<SpanId, OpenSpan>,
    /// In the order in which they ended, so children come before their parents.
    ended: Vec<Ended<T>>,
    pub(super) bytes: usize,
    /// Whether a caller in another process knows the trace by its id.
    pub(super) has_caller: bool,
    /// Spans that there was no room for.
    missing: u64,
    /// Those of them that were in a quick unit. They are a loss only if their root is shipped.
    evicted: u64,
}

#[derive(Debug)]
pub(super) struct Ended<T> {
    span: T,
    bytes: usize,
    /// Once its unit has been judged, the span that holds that.
    holder: Option<SpanId>,
    was_long_lived: bool,
    /// As in [`OpenSpan`].
    evicted: u32,
}

/// What has been set free. The caller deals with it after letting go of the lock.
#[derive(Debug)]
pub(super) struct Release<T> {
    /// Children come before their parents.
    pub(super) ship: Vec<T>,
    pub(super) discard: Vec<Ended<T>>,
    /// Spans that are now known to be lost for lack of room.
    pub(super) lost: u64,
}

/// Whether to keep the spans of a root or a unit, and the time.
pub(super) struct Judge<'a, T> {
    pub(super) keeps: &'a dyn Fn(&mut T) -> bool,
    pub(super) now_ns: u64,
}

/// What a judgement makes of a span.
#[derive(Debug, Clone, Copy)]
struct Verdict {
    holder: SpanId,
    /// The index of its unit among those that are kept.
    kept: Option<usize>,
    /// It is not kept, and its own children are units.
    holds_work: bool,
}

impl<T> Default for Waiting<T> {
    fn default() -> Self {
        let (open, ended) = Default::default();
        Self { open, ended, bytes: 0, has_caller: false, missing: 0, evicted: 0 }
    }
}

impl<T> Default for Release<T> {
    fn default() -> Self {
        Self { ship: Vec::new(), discard: Vec::new(), lost: 0 }
    }
}

/// It follows from the ids, which are random, so that the slow log can name it before the copy is made.
pub(super) fn id_of_a_copy(trace: TraceId, unit: SpanId) -> TraceId {
    let unit = u128::from(u64::from_be_bytes(unit.to_bytes()));
    (u128::from_be_bytes(trace.to_bytes()) ^ (unit << 64 | unit)).into()
}

fn note_missing(root: Option<&mut impl Finished>, missing: u64) {
    if let Some(root) = root.filter(|_| missing > 0) {
        root.add(KeyValue::new("tracing_latency.missing_spans", missing as i64));
    }
}

impl<T: Finished> Waiting<T> {
    pub(super) fn len(&self) -> usize {
        self.ended.len()
    }

    /// What is known of a span whose child has ended.
    pub(super) fn parent(&mut self, id: SpanId) -> &mut OpenSpan {
        // A parent that ended before its child did would otherwise stay for as long as its trace.
        if self.open.len() == MAX_PARENTS && !self.open.contains_key(&id) {
            self.open.retain(|_, span| span.has_many_children());
            if self.open.len() > MAX_PARENTS / 2 {
                self.open.clear();
            }
        }
        self.open.entry(id).or_insert(OpenSpan::CHILDLESS)
    }

    /// `was` is what was known of it while it was open.
    pub(super) fn push(&mut self, span: T, bytes: usize, was: &OpenSpan, now_ns: u64) {
        let was_long_lived = was.is_long_lived(now_ns) || span.wall_ns() >= OVERDUE_NS;
        let evicted = was.evicted;
        self.ended.push(Ended { span, bytes, holder: None, was_long_lived, evicted });
        self.bytes += bytes;
    }

    /// For a root that was not kept, while another of its trace is open. Its spans wait for that one's
    /// verdict too, but only as long as that one does not need their room.
    pub(super) fn let_give_way(&mut self, root: SpanId) {
        let mut its = hashbrown::HashSet::<SpanId>::from_iter([root]);
        for Ended { span, holder, .. } in self.ended.iter_mut().rev().take(MAX_SEARCHED) {
            if span.id() == root
                || holder.is_none() && span.local_parent().is_some_and(|it| its.contains(&it))
            {
                its.insert(span.id());
                *holder = Some(root);
            }
        }
    }

    pub(super) fn refuse(&mut self, release: &mut Release<T>) {
        self.missing += 1;
        release.lost += 1;
    }

    /// Ships all that waits, and then `last`.
    pub(super) fn ship(&mut self, last: T, release: &mut Release<T>) {
        release.ship.extend(std::mem::take(&mut self.ended).into_iter().map(|it| it.span));
        release.ship.push(last);
        note_missing(release.ship.last_mut(), std::mem::take(&mut self.missing));
        release.lost += std::mem::take(&mut self.evicted);
        self.bytes = 0;
    }

    pub(super) fn discard(&mut self, release: &mut Release<T>) {
        release.discard = std::mem::take(&mut self.ended);
        (self.bytes, self.missing, self.evicted) = (0, 0, 0);
    }

    /// Judges the units of work under `holders` that have ended, and ships those that are kept.
    pub(super) fn judge_units(
        &mut self,
        holders: Holders,
        judge: &Judge<'_, T>,
        release: &mut Release<T>,
    ) {
        let (mut verdicts, mut kept_units) = (HashMap::<SpanId, Verdict>::new(), 0);
        // Each is compared with those that ended before it, so they are judged in that order.
        let mut judged = HashMap::new();
        for Ended { span, .. } in self.ended.iter_mut().filter(|it| it.holder.is_none()) {
            let parent = span.local_parent().filter(|_| span.may_be_a_unit());
            if parent.is_some_and(|it| holders.include(it, self.open.get(&it), judge.now_ns)) {
                judged.insert(span.id(), (judge.keeps)(span));
            }
        }
        for ended in self.ended.iter_mut().rev() {
            let may_change = ended.holder.is_none() || kept_units > 0;
            let Some(parent) = ended.span.local_parent().filter(|_| may_change) else { continue };
            let above = verdicts.get(&parent).copied();
            let is_nested_unit = ended.holder.is_none()
                && ended.span.may_be_a_unit()
                && above.is_some_and(|above| above.holds_work);
            let is_kept = judged.get(&ended.span.id()).copied();
            let is_kept =
                is_kept.or_else(|| is_nested_unit.then(|| (judge.keeps)(&mut ended.span)));
            let verdict = if let Some(is_kept) = is_kept {
                let kept = is_kept.then_some(kept_units);
                kept_units += usize::from(kept.is_some());
                let holder = above.map_or(parent, |above| above.holder);
                Verdict { holder, kept, holds_work: kept.is_none() && ended.was_long_lived }
            } else {
                let Some(above) = above else { continue };
                Verdict { holds_work: false, ..above }
            };
            ended.holder = Some(verdict.holder);
            verdicts.insert(ended.span.id(), verdict);
        }
        if kept_units > 0 {
            self.ship_units(kept_units, |id| verdicts.get(&id)?.kept, release);
        }
    }

    /// Each unit is copied to a trace of its own. If the ids are not ours to change, it goes ahead.
    fn ship_units(
        &mut self,
        count: usize,
        unit_of: impl Fn(SpanId) -> Option<usize>,
        release: &mut Release<T>,
    ) {
        let copies = T::HAS_OUR_IDS && !self.has_caller;
        let mut units = vec![(Vec::new(), 0); count];
        self.ended.retain_mut(|ended| {
            let Some((spans, missing)) = unit_of(ended.span.id()).map(|at| &mut units[at]) else {
                return true;
            };
            spans.push(ended.span.clone());
            *missing += u64::from(std::mem::take(&mut ended.evicted));
            self.bytes -= if copies { 0 } else { ended.bytes };
            copies
        });
        for (mut spans, missing) in units.into_iter().rev() {
            if copies {
                let last = spans.len() - 1;
                let trace = id_of_a_copy(spans[last].trace(), spans[last].id());
                spans.iter_mut().enumerate().for_each(|(at, span)| span.move_to(trace, at == last));
            }
            note_missing(spans.last_mut(), missing);
            self.evicted = self.evicted.saturating_sub(missing);
            release.lost += missing;
            release.ship.append(&mut spans);
        }
    }

    /// Drops the latest spans whose units have been judged, until only so many bytes are left.
    pub(super) fn evict_judged(&mut self, down_to: usize, release: &mut Release<T>) {
        let mut stay = Vec::new();
        while self.bytes > down_to
            && let Some(ended) = self.ended.pop()
        {
            let Some(holder) = ended.holder else {
                stay.push(ended);
                continue;
            };
            if let Some(holder) = self.open.get_mut(&holder) {
                holder.evicted = holder.evicted.saturating_add(1);
            }
            self.bytes -= ended.bytes;
            (self.missing, self.evicted) = (self.missing + 1, self.evicted + 1);
            release.discard.push(ended);
        }
        self.ended.extend(stay.into_iter().rev());
        self.ended.shrink_to(2 * self.ended.len());
    }

    pub(super) fn evict_all(&mut self, release: &mut Release<T>) {
        self.missing += self.len() as u64;
        release.lost += self.len() as u64;
        release.discard.extend(std::mem::take(&mut self.ended));
        self.bytes = 0;
    }
}
