//! Picking names out of a snapshot, by pattern and by rank, and putting them in order.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::str::FromStr;

use wildmatch::WildMatch;

use super::Hidden;
use crate::sorting::Sorting;
use crate::{Error, Series, Snapshot, Summary};

/// A span's name or its `target::name`, in which `*` stands for any text and `?` for a character.
#[derive(Debug, Clone)]
pub(crate) struct Pattern(WildMatch);

impl Pattern {
    /// Spaces around `text` do not count.
    pub(crate) fn new(text: &str) -> Self {
        Self(WildMatch::new(text.trim()))
    }

    pub(crate) fn matches(&self, (target, name): (&str, &str)) -> bool {
        self.0.matches(name) || (!target.is_empty() && self.0.matches(&format!("{target}::{name}")))
    }
}

/// What spans are sorted by: their names, or a figure, largest first.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "each is the report's column of that name")]
#[non_exhaustive]
pub enum Order {
    Name,
    Count,
    Failed,
    Cancelled,
    Total,
    SelfTime,
    Mean,
    Max,
    Percentile(f64),
}

impl FromStr for Order {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match text.trim().to_lowercase().as_str() {
            "name" => Self::Name,
            "count" => Self::Count,
            "failed" => Self::Failed,
            "cancelled" | "canceled" => Self::Cancelled,
            "total" | "sum" => Self::Total,
            "self" => Self::SelfTime,
            "mean" => Self::Mean,
            "max" => Self::Max,
            other => (other.strip_prefix('p').and_then(|number| number.parse().ok()))
                .filter(|&p| p > 0.0 && p <= 100.0)
                .map(Self::Percentile)
                .ok_or_else(|| Error::Argument {
                    problem: "use name, count, failed, cancelled, total, self, mean, max or a \
                              percentile like p99"
                        .into(),
                })?,
        })
    }
}

impl Order {
    /// What to sort by. A span that never closed is ranked by its entries.
    pub(crate) fn key(self, series: &Series, self_ns: u128) -> (Reverse<u128>, String) {
        let time = if series.wall().is_empty() { series.entry() } else { series.wall() };
        let figure = match self {
            Self::Name => 0,
            Self::Count => time.count().into(),
            Self::Failed => series.failed().count().into(),
            Self::Cancelled => series.cancelled().count().into(),
            Self::Total => time.sum_ns(),
            Self::SelfTime => self_ns,
            Self::Mean => time.mean_ns().unwrap_or(0).into(),
            Self::Max => time.max_ns().unwrap_or(0).into(),
            Self::Percentile(p) => time.percentile_ns(p).unwrap_or(0).into(),
        };
        (Reverse(figure), series.name().to_owned())
    }

    /// The snapshot's series in this order. Self time is known by name, not by labels.
    pub(crate) fn series(self, snapshot: &Snapshot) -> Vec<Series> {
        let mut self_ns = HashMap::new();
        for path in &snapshot.paths {
            let sum: &mut u128 = self_ns.entry(snapshot.names[path.name].key()).or_default();
            *sum = sum.saturating_add(path.self_ns);
        }
        let mut all = snapshot.series();
        all.order_by_key(|series| {
            self.key(series, self_ns.get(&(series.target(), series.name())).map_or(0, |ns| *ns))
        });
        all
    }
}

impl Snapshot {
    /// Only the spans whose name or `target::name` matches a pattern, in which `*` is any text.
    ///
    /// Each has all its samples. One whose parent is left out becomes a root.
    pub fn select(&self, patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let patterns = Vec::from_iter(patterns.into_iter().map(|text| Pattern::new(text.as_ref())));
        self.only(&|name| patterns.iter().any(|pattern| pattern.matches(name.key())))
    }
}

/// The part of `snapshot` whose names match any of `patterns`, or all if there are none, cut to the
/// first `most` names in `order`. `None` if there are patterns and nothing matches.
pub(crate) fn select(
    snapshot: &Snapshot,
    patterns: &[Pattern],
    order: Order,
    most: usize,
) -> Option<(Snapshot, Hidden)> {
    let mut spans = snapshot.summaries();
    let self_ns = |spans: &[Summary]| spans.iter().map(|span| span.self_ns as f64).sum::<f64>();
    let (all_names, all_self_ns) = (spans.len(), self_ns(&spans));
    if !patterns.is_empty() {
        spans.retain(|span| patterns.iter().any(|names| names.matches(span.details.key())));
        spans.first()?;
    }
    spans.order_by_key(|span: &Summary| order.key(span, span.self_ns));
    spans.truncate(most);
    let hidden = Hidden {
        names: (all_names - spans.len()) as u64,
        self_ns: (all_self_ns - self_ns(&spans)).max(0.0),
    };
    let kept: HashSet<_> = spans.iter().map(|span| span.details.key()).collect();
    Some((snapshot.only(&|name| kept.contains(&name.key())), hidden))
}
