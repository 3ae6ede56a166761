//! Keeps an idle program from rewriting large files that would say nothing new.

use crate::Snapshot;

/// How much of a snapshot's [`size`] an idle second pays for. That takes about 0.3% of a core.
const SIZE_PER_SECOND: u128 = 100_000;
/// Totals of up to this size are always rewritten, so that their uptime and ages stay current.
const SMALL: u128 = 20_000;

#[derive(Debug, Default)]
pub(super) struct Pacing {
    /// That of the totals that were written last.
    size: u128,
    idle_ns: u128,
    end_unix_us: u64,
}

impl Pacing {
    /// Whether files of totals are worth rewriting after this interval.
    pub(super) fn is_due(&self, interval: &Snapshot) -> bool {
        let was_reset = interval.start_unix_us != self.end_unix_us;
        let paid_for = (self.idle_ns + interval.elapsed_ns) * SIZE_PER_SECOND / 1_000_000_000;
        was_reset || has_news(interval) || self.size <= SMALL + paid_for
    }

    /// `total` is what was written after the interval, if anything was.
    pub(super) fn note(&mut self, interval: &Snapshot, total: Option<&Snapshot>) {
        self.end_unix_us = interval.end_unix_us;
        self.idle_ns += interval.elapsed_ns;
        if let Some(total) = total {
            (self.size, self.idle_ns) = (size(total), 0);
        }
    }
}

fn has_news(interval: &Snapshot) -> bool {
    let mut names = interval.names.iter();
    interval.cells().next().is_some()
        || !interval.losses.is_empty()
        || names.any(|name| name.started > 0 || !name.entry.is_empty() || !name.work.is_empty())
}

/// What the time to write a report follows: its buckets, and a few hundred bytes for each row.
fn size(snapshot: &Snapshot) -> u128 {
    let entries = snapshot.names.iter().map(|name| &name.entry);
    let all = snapshot.cells().flat_map(|cell| cell.histograms()).chain(entries);
    let tails: usize = snapshot.paths.iter().flat_map(|path| &path.tail).map(|t| t.len()).sum();
    let rows = all.filter(|each| !each.is_empty()).map(|each| 500 + each.packed_bytes());
    let timelines = snapshot.names.iter().flat_map(|it| &it.slowest).flat_map(|it| &it.timeline);
    let examples = snapshot.paths.iter().map(|path| path.examples.len());
    let evidence: usize = timelines.map(|it| it.steps.len()).chain(examples).sum();
    (rows.sum::<usize>() + 200 * snapshot.names.len() + 10 * (tails + evidence)) as u128
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{ManualClock, Recorder};

    /// After how many idle seconds the totals of this many names are written again.
    fn idle_seconds(names: u32, at_each_second: impl Fn(&Recorder)) -> u32 {
        let clock = ManualClock::new();
        let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
        (0..names).for_each(|name| recorder.record(&name.to_string(), Duration::ZERO));
        let (mut before, mut pacing) = (recorder.snapshot(), Pacing::default());
        pacing.note(&before, Some(&before));
        let is_due = |_: &u32| {
            clock.advance(Duration::from_secs(1));
            at_each_second(&recorder);
            let now = recorder.snapshot();
            let interval = now.subtract(&before).unwrap_or(now.clone());
            let is_due = pacing.is_due(&interval);
            pacing.note(&interval, None);
            before = now;
            is_due
        };
        (1..).find(is_due).unwrap()
    }

    #[test]
    fn large_totals_wait_in_proportion_to_their_size_unless_they_change() {
        assert_eq!([10, 1000, 2000].map(|names| idle_seconds(names, |_| ())), [1, 7, 14]);
        assert_eq!(idle_seconds(2000, |recorder| recorder.record("0", Duration::ZERO)), 1);
        assert_eq!(idle_seconds(2000, Recorder::reset), 1);
    }
}
