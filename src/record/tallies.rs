//! The counts of a series that are no durations of its calls. See [`snapshot::Tallies`].

use serde::{Deserialize, Serialize};

use crate::snapshot::{self, EventCount, EventSite};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Tally {
    /// Events of the call site with this number in the store.
    Event(u32),
    /// Nanoseconds in which so many calls were open.
    Open(u32),
    SaturatedCalls,
}

/// Sorted. Each has its count, and the tick of the first that was counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tallies(Vec<(Tally, u64, u64)>);

impl Tallies {
    pub(super) fn add(&mut self, tally: Tally, more: u64, tick: u64) {
        match self.0.binary_search_by_key(&tally, |it| it.0) {
            Ok(at) => {
                let (_, count, first) = &mut self.0[at];
                (*count, *first) = (count.saturating_add(more), tick.min(*first));
            }
            Err(at) => self.0.insert(at, (tally, more, tick)),
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&(tally, count, first)| self.add(tally, count, first));
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.0.capacity() * size_of::<(Tally, u64, u64)>()
    }

    pub(super) fn most_open(&self) -> u32 {
        self.0
            .iter()
            .map(|it| if let Tally::Open(open) = it.0 { open } else { 0 })
            .max()
            .unwrap_or(0)
    }

    /// `site` gives the call site with a number, and `unix_us` the time of day at a tick.
    pub(super) fn read(
        &self,
        site: impl Fn(usize) -> Option<EventSite>,
        unix_us: impl Fn(u64) -> u64,
    ) -> snapshot::Tallies {
        let mut all = snapshot::Tallies::default();
        for &(tally, count, first) in &self.0 {
            match tally {
                Tally::Event(number) => {
                    let first_unix_us = unix_us(first);
                    let counted = |event| EventCount { event, count, first_unix_us };
                    all.events.extend(site(number as usize).map(counted));
                }
                Tally::Open(open) => _ = all.open_ns.insert(open, count),
                Tally::SaturatedCalls => all.saturated_calls = count,
            }
        }
        all
    }
}
