//! The last hour, in slices: by the second for a minute, then by ten seconds, then by the minute.
//!
//! The program's threads never touch it. It gets the memory that other uses leave over, and a small
//! fixed minimum. To fit in that, it gives up these in order: single calls, one digit of precision, its
//! finer slices, another digit, the totals of tails, and its oldest slices.

mod exemplars;
mod packing;
mod slice;
mod time_series;

use hashbrown::HashMap;

pub(super) use self::slice::Slice;
use super::{SeriesId, Store, Use};
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::snapshot::EXAMPLES_PER_CLASS;

const SECOND: u64 = 1_000_000_000;
const MINUTE: u64 = 60 * SECOND;
const HOUR: u64 = 60 * MINUTE;
/// Up to each age, how long a slice may be.
const STEPS: [(u64, u64); 3] = [(MINUTE, SECOND), (10 * MINUTE, 10 * SECOND), (u64::MAX, MINUTE)];
/// So many slices still tell a minute from five, and five from an hour.
const FEW_SLICES: usize = 12;
/// However short memory is, no slice is made longer than this.
const LONGEST: u64 = 15 * MINUTE;
/// The time that a window is compared with is at least this long, so that it shows what is usual.
const MIN_BASELINE: u64 = 5 * MINUTE;

#[derive(Debug)]
pub(super) struct History {
    /// Oldest first. Each starts where the one before it ends.
    slices: Vec<Slice>,
    /// How many single calls a class keeps.
    per_class: usize,
    charged: usize,
}

/// The latest slices, and some earlier ones to compare them with.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window<'a> {
    /// All of them, oldest first.
    pub(super) slices: &'a [Slice],
    /// Where the earlier ones end and where the latest start, which need not be the same.
    before: usize,
    start: usize,
}

impl History {
    pub(super) fn new() -> Self {
        Self { slices: Vec::new(), per_class: EXAMPLES_PER_CLASS, charged: 0 }
    }

    pub(super) fn clear(&mut self, store: &Store) {
        store.budget.recharge(Use::History, &mut self.charged, 0);
        *self = Self::new();
    }

    pub(super) fn add(&mut self, slice: Slice, store: &Store) {
        self.slices.push(slice);
        let too_old = self.slices.iter().take_while(|it| self.age(it) >= HOUR).count();
        self.slices.drain(..too_old);
        let mut at = 0;
        while let Some([first, second]) = self.slices.get(at..at + 2) {
            let age = self.age(second);
            let step = STEPS.iter().find(|(up_to, _)| age < *up_to).map_or(0, |&(_, step)| step);
            // A slice is a little longer than the time that was slept for it.
            match second.end.ns_since(&first.start) <= step + step / 20 {
                true => self.join(at, &store.clock),
                false => at += 1,
            }
        }
        self.prune();

        let room = store.budget.room(Use::History);
        while self.bytes() > room && self.shrink(room, &store.clock) {}
        if self.exemplar_bytes() < room / 8 {
            self.per_class = (2 * self.per_class).min(EXAMPLES_PER_CLASS);
        }
        self.recharge(store);
    }

    /// Moves the calls of some label sets to the series that have taken their places.
    pub(super) fn relabel(&mut self, successors: &HashMap<SeriesId, SeriesId>, store: &Store) {
        self.slices.iter_mut().for_each(|slice| slice.relabel(successors, &store.clock));
        self.recharge(store);
    }

    pub(super) fn keep_only_values(&mut self, fields: &[String], store: &Store) {
        let exemplars = self.slices.iter_mut().flat_map(|slice| &mut slice.exemplars);
        exemplars.for_each(|(_, exemplar)| exemplar.keep_only_values(fields));
        self.recharge(store);
    }

    fn recharge(&mut self, store: &Store) {
        self.slices.iter_mut().for_each(Slice::shrink_to_fit);
        let bytes = self.bytes();
        store.budget.recharge(Use::History, &mut self.charged, bytes);
    }

    pub(super) fn whole(&self) -> Window<'_> {
        Window { slices: &self.slices, before: 0, start: 0 }
    }

    /// The latest slices whose length comes closest to `ns`. The earlier ones end where those start,
    /// or where slice `step` does if that is sooner.
    pub(super) fn last(&self, ns: u64, step: Option<usize>) -> Window<'_> {
        let start_nearest = |slices: &[Slice], ns: u64| {
            let length = |at: usize| slices[slices.len() - 1].end.ns_since(&slices[at].start);
            (0..slices.len()).min_by_key(|&at| length(at).abs_diff(ns)).unwrap_or(0)
        };
        let start = start_nearest(&self.slices, ns);
        let before = step.map_or(start, |step| step.min(start));
        let earliest = start_nearest(&self.slices[..before], ns.max(MIN_BASELINE));
        Window {
            slices: &self.slices[earliest..],
            before: before - earliest,
            start: start - earliest,
        }
    }

    /// How long ago a slice ended.
    fn age(&self, slice: &Slice) -> u64 {
        self.slices.last().map_or(0, |latest| latest.end.ns_since(&slice.end))
    }

    fn join(&mut self, at: usize, clock: &TickClock) {
        let (later, earlier) = (self.slices.remove(at + 1), self.slices.remove(at));
        self.slices.insert(at, earlier.join(later, clock));
    }

    fn prune(&mut self) {
        exemplars::prune(
            self.slices.iter_mut().rev().map(|slice| &mut slice.exemplars),
            self.per_class,
        );
    }

    fn bytes(&self) -> usize {
        self.slices.iter().map(Slice::bytes).sum()
    }

    fn exemplar_bytes(&self) -> usize {
        self.slices.iter().map(Slice::exemplar_bytes).sum()
    }

    /// Gives up the next thing that it can do without. False if nothing is left.
    fn shrink(&mut self, room: usize, clock: &TickClock) -> bool {
        self.exemplar_bytes() > room / 2 && self.keep_fewer_calls()
            || self.coarsen_to(2)
            || self.slices.len() > FEW_SLICES && self.join_finest(clock)
            || self.coarsen_to(1)
            || self.slices.iter_mut().find(|it| it.has_detail).map(Slice::drop_detail).is_some()
            || self.join_finest(clock)
            || self.slices.len() > 1 && self.slices.drain(..1).len() > 0
    }

    /// A smaller sample is as fair as a large one. Below one call for each class, the oldest go.
    fn keep_fewer_calls(&mut self) -> bool {
        if self.per_class > 1 {
            self.per_class /= 2;
            self.prune();
            return true;
        }
        let oldest = self.slices.iter_mut().find(|slice| !slice.exemplars.is_empty());
        oldest
            .map(|slice| (slice.exemplars, slice.dropped) = (Vec::new(), slice.dropped + 1))
            .is_some()
    }

    fn coarsen_to(&mut self, digits: u8) -> bool {
        let oldest = self.slices.iter_mut().find(|slice| slice.digits > digits);
        oldest.zip(Geometry::with_digits(digits)).map(|(slice, to)| slice.coarsen(to)).is_some()
    }

    /// Joins the two that are shortest for their age.
    fn join_finest(&mut self, clock: &TickClock) -> bool {
        let pairs = self.slices.windows(2).enumerate().filter_map(|(at, pair)| {
            let length = pair[1].end.ns_since(&pair[0].start);
            let share = length as f64 / (self.age(&pair[1]) + SECOND) as f64;
            (length <= LONGEST).then_some((at, share))
        });
        let finest = pairs.min_by(|a, b| a.1.total_cmp(&b.1));
        finest.map(|(at, _)| self.join(at, clock)).is_some()
    }
}

impl Window<'_> {
    pub(super) fn latest(self, clock: &TickClock) -> Option<Slice> {
        Slice::joined(&self.slices[self.start..], clock)
    }

    /// The earlier slices as one, without their single calls.
    pub(super) fn before(self, clock: &TickClock) -> Option<Slice> {
        let mut before = Slice::joined(&self.slices[..self.before], clock)?;
        before.exemplars.clear();
        Some(before)
    }
}
