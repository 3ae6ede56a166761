//! Turns the marks of a kept call into its notes.

use std::cmp::Reverse;
use std::ops::Range;

use super::evidence::ClosedCall;
use super::marks::{MarkKind, PlacedMark};
use super::surroundings::{Journal, intersection, length};
use super::{LONG_NS, SeriesId, Store, TimelineCall};
use crate::snapshot::{EventSite, Held, Logged, MAX_NOTES, Notes, SpanName};
use crate::sorting::Sorting;

/// An example has at most so many waits, and so many events.
pub(super) const MAX_IN_EXAMPLE: usize = 6;

pub(super) struct NoteWriter<'a> {
    pub(super) call: &'a ClosedCall,
    pub(super) journal: &'a Journal,
    pub(super) store: &'a Store,
}

impl NoteWriter<'_> {
    /// With those that are alike added up.
    pub(super) fn for_example(&self) -> Notes {
        let mut notes = self.all(&[]);
        notes.held.order_by(|a, b| (&a.within, &a.by).cmp(&(&b.within, &b.by)));
        notes.held.dedup_by(|next, kept| {
            ((&next.within, &next.by) == (&kept.within, &kept.by))
                .then(|| kept.ns += next.ns)
                .is_some()
        });
        notes.events.order_by(|a, b| a.event.cmp(&b.event));
        notes.events.dedup_by(|next, kept| {
            let add = || (kept.count.saturating_add(next.count), kept.write_ns + next.write_ns);
            (next.event == kept.event)
                .then(add)
                .map(|sums| (kept.count, kept.write_ns) = sums)
                .is_some()
        });
        shorten(notes, MAX_IN_EXAMPLE)
    }

    pub(super) fn for_timeline(&self, steps: &[TimelineCall]) -> Notes {
        shorten(self.all(steps), MAX_NOTES)
    }

    fn all(&self, steps: &[TimelineCall]) -> Notes {
        let Self { call, store, .. } = self;
        let since_start = |tick: u64| store.clock.ns(tick.saturating_sub(call.window.start));
        let step = |it: &PlacedMark| {
            let own = steps.iter().position(|step| step.slot == it.slot);
            own.or_else(|| steps.iter().position(|step| step.path == it.within)).unwrap_or(0)
        };
        let (mut notes, mut waits) = (Notes::default(), Vec::new());
        for placed @ PlacedMark { mark, within, .. } in &call.marks {
            let ns = store.clock.ns(length(&mark.during));
            match &mark.kind {
                &MarkKind::Held { by, .. } => waits.push((placed, mark.during.clone(), by)),
                &MarkKind::Followed { by, since, was_waiting } => {
                    let all = self.waits_for_followers(&mark.during, (by, since), was_waiting);
                    waits.extend(all.into_iter().map(|(during, by)| (placed, during, by)));
                }
                MarkKind::Event { site, count, values } => notes.events.push(Logged {
                    event: EventSite::of(site),
                    within: store.span_name(*within),
                    step: step(placed),
                    at_ns: since_start(mark.during.start),
                    count: *count,
                    write_ns: ns,
                    fields: values.clone(),
                }),
                MarkKind::Sending if placed.within == call.path => notes.sending_ns = ns,
                MarkKind::Sending | MarkKind::Pool { .. } => {}
            }
        }
        // Each wrapper that a wake passes through notes it, and `follows_from` may tell of it too.
        waits.order_by_key(|(_, during, _)| during.start);
        let mut covered_until = call.window.start;
        for (placed, during, by) in waits {
            let new = intersection(&during, &(covered_until..call.window.end));
            if length(&new) > length(&during) / 2 {
                covered_until = new.end;
                notes.held.push(Held {
                    within: store.span_name(placed.within),
                    step: step(placed),
                    start_ns: since_start(new.start),
                    ns: store.clock.ns(length(&new)),
                    by: self.spans_down_to(by),
                    follows: matches!(placed.mark.kind, MarkKind::Followed { .. }),
                });
            }
        }
        notes
    }

    /// When a call that was `open` for so long waited for the one that follows from it, and for those
    /// of the same path that ran right before that. Each stretch comes with where that call spent it.
    fn waits_for_followers(
        &self,
        open: &Range<u64>,
        (path, since): (SeriesId, u64),
        was_waiting: bool,
    ) -> Vec<(Range<u64>, SeriesId)> {
        let slack = self.store.clock.ticks(LONG_NS);
        let all = || self.journal.followers.iter().filter(|it| it.path == path);
        // The journal has only long calls. A short one matters if the call was queued for it.
        let own = all().find(|it| it.during.start == since);
        let end = own.map_or(since, |it| it.during.end);
        let soon_after = end.saturating_sub(slack)..=end + 2 * slack + (end - since) / 4;
        if own.is_none() && !was_waiting
            || !self.call.went_on.iter().any(|it| soon_after.contains(it))
        {
            return Vec::new();
        }
        let before = |start: u64| {
            let ended = all().filter(|it| it.during.start < start && it.during.end <= start);
            ended.max_by_key(|it| it.during.end).filter(|it| it.during.end + 2 * slack >= start)
        };
        let chain =
            std::iter::successors(own.or_else(|| before(since)), |it| before(it.during.start));
        let waits = chain.map(|it| (intersection(&it.during, open), it.mostly_in));
        waits.take_while(|(during, _)| !during.is_empty()).take(MAX_NOTES).collect()
    }

    fn spans_down_to(&self, path: SeriesId) -> Vec<SpanName> {
        /// Of a deeper path, those in the middle are left out.
        const EACH_END: usize = 2;
        let mut paths = Vec::from_iter(self.store.catalog.ancestry(path).map(|key| key.path));
        if paths.len() > 2 * EACH_END {
            paths.drain(EACH_END..paths.len() - EACH_END);
        }
        paths.into_iter().rev().map(|path| self.store.span_name(path)).collect()
    }
}

/// Keeps the longest waits, and the events that were slowest to write or else came first.
fn shorten(mut notes: Notes, most: usize) -> Notes {
    notes.held.order_by_key(|it| Reverse(it.ns));
    notes.events.order_by_key(|it| (Reverse(it.write_ns), it.at_ns));
    notes.held.truncate(most);
    notes.events.truncate(most);
    notes.held.order_by_key(|it| it.start_ns);
    notes.events.order_by_key(|it| it.at_ns);
    notes.held.shrink_to_fit();
    notes.events.shrink_to_fit();
    notes
}
