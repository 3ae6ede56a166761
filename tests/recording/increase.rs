//! Adds up counters as Prometheus's `sum(increase(...))` does, but from zero for a new series.

use std::collections::HashMap;

#[derive(Default)]
pub struct Increase(HashMap<String, u64>);

impl Increase {
    /// By how much these series have grown together since each was last seen.
    pub fn to(&mut self, counters: impl IntoIterator<Item = (String, u64)>) -> u64 {
        let grown = |(series, now): (String, u64)| {
            let before = self.0.insert(series, now).unwrap_or(0);
            // A counter that falls is taken to have restarted.
            now.checked_sub(before).unwrap_or(now)
        };
        counters.into_iter().map(grown).sum()
    }
}
