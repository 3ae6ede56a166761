//! What is counted for a path besides its calls: their events, and how loaded the program was.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::notes::EventSite;
use super::part::is_zero;
use crate::sorting::Sorting;

/// More calls that are open at once are counted as this many.
pub(crate) const MAX_OPEN: u32 = 1024;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tallies {
    /// Those that fell in its calls, outside their children. Sorted by call site.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) events: Vec<EventCount>,
    /// For how long each number of calls was open at once, of those that last a millisecond or more.
    /// This counts the calls of all paths with its name, and one of those paths has it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) open_ns: BTreeMap<u32, u64>,
    /// About how many of its calls ended while their runtime's workers were saturated.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) saturated_calls: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EventCount {
    pub(crate) event: EventSite,
    pub(crate) count: u64,
    pub(crate) first_unix_us: u64,
}

impl Tallies {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.events.extend(other.events.iter().cloned());
        self.events.order_by(|a, b| a.event.cmp(&b.event));
        self.events.dedup_by(|next, kept| {
            let is_same = next.event == kept.event;
            if is_same {
                kept.count = kept.count.saturating_add(next.count);
                kept.first_unix_us = kept.first_unix_us.min(next.first_unix_us);
            }
            is_same
        });
        for (&open, &ns) in &other.open_ns {
            let sum = self.open_ns.entry(open).or_default();
            *sum = sum.saturating_add(ns);
        }
        self.saturated_calls = self.saturated_calls.saturating_add(other.saturated_calls);
    }

    /// They may have been dropped for lack of memory meanwhile, so no count falls below zero.
    pub(super) fn subtract(&mut self, before: &Self) {
        let counts = BTreeMap::from_iter(before.events.iter().map(|it| (&it.event, it.count)));
        self.events.retain_mut(|it| {
            it.count = it.count.saturating_sub(counts.get(&it.event).copied().unwrap_or(0));
            it.count > 0
        });
        self.open_ns.retain(|open, ns| {
            *ns = ns.saturating_sub(before.open_ns.get(open).copied().unwrap_or(0));
            *ns > 0
        });
        self.saturated_calls = self.saturated_calls.saturating_sub(before.saturated_calls);
    }
}
