use std::ops::Deref;
use std::time::Duration;

use super::{Call, Name, Path, Series, Snapshot};
use crate::Distribution;
use crate::histogram::duration;
use crate::sorting::Sorting;

/// Everything about one name, over all its labels and call paths.
///
/// It dereferences to the [`Series`] of all its calls.
///
/// ```
/// # use std::time::Duration;
/// let recorder = tracing_latency::Recorder::builder().build()?;
/// recorder.record("query", Duration::from_millis(3));
/// recorder.sample("query", Duration::from_millis(1)).failed().record();
///
/// let query = recorder.snapshot().get("query").unwrap();
/// assert_eq!((query.started(), query.completed(), query.in_flight()), (2, 2, 0));
/// assert_eq!(query.success_rate(), Some(0.5));
/// assert_eq!(query.failed().max(), Some(Duration::from_millis(1)));
/// assert_eq!(query.slowest()[0].wall(), Duration::from_millis(3));
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    pub(crate) series: Series,
    /// Its `entry` has moved to `series`.
    pub(crate) details: Name,
    pub(crate) self_ns: u128,
}

impl Snapshot {
    /// Everything about the calls with this name, whatever their target. `None` if there were none.
    pub fn get(&self, name: &str) -> Option<Summary> {
        let mut matching = self.names.iter().filter(|each| each.name == name);
        let mut all = matching.next()?.clone();
        for other in matching {
            all.merge(other);
            all.merge_open_calls(other);
            all.target.clear();
        }
        let paths = self.paths.iter().filter(|path| self.names[path.name].name == name);
        Summary::new(all, &paths.collect::<Vec<_>>())
    }

    /// A summary for each target and name that had calls, sorted by name and target.
    pub fn summaries(&self) -> Vec<Summary> {
        let mut paths = vec![Vec::new(); self.names.len()];
        self.paths.iter().for_each(|path| paths[path.name].push(path));
        let mut summaries: Vec<_> = (self.names.iter().zip(paths))
            .filter_map(|(name, paths)| Summary::new(name.clone(), &paths))
            .collect();
        summaries.order_by(|a, b| (a.name(), a.target()).cmp(&(b.name(), b.target())));
        summaries
    }
}

impl Summary {
    fn new(mut details: Name, paths: &[&Path]) -> Option<Self> {
        let series = Series::new(&details, paths.iter().flat_map(|path| &path.cells));
        details.entry = Distribution::default();
        let self_ns = paths.iter().fold(0, |sum, path| path.self_ns.saturating_add(sum));
        let active = details.started > 0 || details.in_flight > 0;
        (active || series.measures().next().is_some()).then_some(Self { series, details, self_ns })
    }

    /// How many calls began.
    pub fn started(&self) -> u64 {
        self.details.started
    }

    /// How many calls ended, failed and cancelled ones included.
    pub fn completed(&self) -> u64 {
        self.wall().count()
    }

    /// How many calls were still open when the snapshot was taken.
    pub fn in_flight(&self) -> u64 {
        self.details.in_flight
    }

    /// The age of the oldest span or scope that was still open.
    pub fn oldest_open(&self) -> Option<Duration> {
        self.details.oldest_open_ns.map(Duration::from_nanos)
    }

    /// The fraction of completed calls that neither failed nor were cancelled.
    pub fn success_rate(&self) -> Option<f64> {
        (self.completed() > 0).then(|| self.succeeded().count() as f64 / self.completed() as f64)
    }

    /// Busy time less the time in spans and scopes nested on the same thread.
    pub fn self_time(&self) -> Duration {
        duration(self.self_ns)
    }

    /// The wall times of the last 100 calls, oldest first.
    pub fn recent(&self) -> impl Iterator<Item = Duration> + '_ {
        self.details.recent.iter().map(|&(_, wall)| Duration::from_nanos(wall))
    }

    /// The nearest-rank median of [`Self::recent`].
    pub fn recent_median(&self) -> Option<Duration> {
        let mut recent: Vec<_> = self.recent().collect();
        recent.order();
        recent.get(recent.len().checked_sub(1)? / 2).copied()
    }

    /// The five slowest calls, slowest first.
    pub fn slowest(&self) -> &[Call] {
        &self.details.slowest
    }

    /// The call sites that share this name, as `file:line`.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        self.details.sites.iter().map(String::as_str)
    }
}

impl Deref for Summary {
    type Target = Series;

    fn deref(&self) -> &Series {
        &self.series
    }
}
