//! Finds each span on both sides and in every run, and what to check of it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::discriminant;

use super::check::Wanted;
use super::limit::Limit;
use super::metric::{InRun, Metric, Statistic};
use crate::snapshot::{Cell, Labels, Measure, Name, Path, Place, Unit};
use crate::sorting::{Sorting, groups};
use crate::{Series, Snapshot, Summary};

/// What is shown when there is no limit.
const SHOWN: [Metric; 2] = [
    Metric::Time(Measure::Wall, Statistic::Percentile(50.0)),
    Metric::Time(Measure::Wall, Statistic::Percentile(99.0)),
];

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub(super) name: String,
    /// Only if that is needed to tell it from another.
    pub(super) target: Option<String>,
    /// `None` for all of its calls.
    pub(super) labels: Option<Labels>,
}

/// A span's samples on each side.
#[derive(Default)]
pub(super) struct Pair {
    pub(super) pooled: [Option<Summary>; 2],
    pub(super) runs: [Vec<InRun>; 2],
    /// Which metrics it takes: those that are kept by label, the others, or both.
    takes_by_label: Option<bool>,
}

/// Pairs by name alone where a side has the name once, so that a function can move between modules.
pub(super) fn pair_up(
    pooled: [&Snapshot; 2],
    runs: [&[Snapshot]; 2],
    by: &[String],
) -> BTreeMap<Key, Pair> {
    let (mut shared, mut split) = (HashSet::new(), HashSet::new());
    for side in pooled {
        let mut seen = HashSet::new();
        shared.extend(side.names.iter().map(|each| &*each.name).filter(|n| !seen.insert(*n)));
        let is_split =
            |path: &&Path| path.cells.iter().any(|cell| !among(&cell.labels, by).is_empty());
        split.extend(side.paths.iter().filter(is_split).map(|path| &*side.names[path.name].name));
    }
    let keyed = |snapshot: &Snapshot| {
        let whole = snapshot.summaries().into_iter().map(|span| (None, span));
        let parts = by_labels(snapshot, by, &split).map(|(labels, span)| (Some(labels), span));
        let sampled = whole.chain(parts).filter(|(_, span)| span.measures().next().is_some());
        BTreeMap::from_iter(sampled.map(|(labels, span)| {
            let target = shared.contains(span.name()).then(|| span.target().to_owned());
            (Key { name: span.name().to_owned(), target, labels }, span)
        }))
    };
    let mut pairs: BTreeMap<_, Pair> = BTreeMap::new();
    for (side, snapshot) in pooled.into_iter().enumerate() {
        for (key, span) in keyed(snapshot) {
            let takes_by_label = split.contains(&*key.name).then_some(key.labels.is_some());
            pairs.entry(key).or_insert(Pair { takes_by_label, ..Pair::default() }).pooled[side] =
                Some(span);
        }
    }
    let roots = roots_by_name(pooled);
    for (side, run) in (0..2).flat_map(|side| runs[side].iter().map(move |run| (side, run))) {
        let (mut spans, outermost) = (keyed(run), outermost(run));
        let tops = run.paths.iter().enumerate().filter(|&(at, _)| outermost[at] == Some(at));
        let tops = Vec::from_iter(tops.map(|(_, path)| (&*run.names[path.name].name, path)));
        for (key, pair) in &mut pairs {
            let is_above =
                |name: &str| roots.get(&*key.name).is_none_or(|roots| roots.contains(name));
            let cells =
                tops.iter().filter(|(name, _)| is_above(name)).flat_map(|(_, path)| &path.cells);
            let is_alike = |cell: &&Cell| {
                key.labels
                    .iter()
                    .flat_map(|labels| labels.iter())
                    .all(|(field, value)| cell.labels.get(field).is_none_or(|it| it == value))
            };
            let root_calls =
                cells.filter(is_alike).fold(0, |sum, cell| cell.completed().saturating_add(sum));
            pair.runs[side].push(InRun { span: spans.remove(key), root_calls });
        }
    }
    pairs
}

pub(super) fn among(labels: &Labels, fields: &[String]) -> Labels {
    labels.iter().filter(|(field, _)| fields.contains(field)).cloned().collect()
}

fn by_labels(
    snapshot: &Snapshot,
    by: &[String],
    names: &HashSet<&str>,
) -> impl Iterator<Item = (Labels, Summary)> {
    let paths =
        snapshot.paths.iter().filter(|path| names.contains(&*snapshot.names[path.name].name));
    let cells = paths.flat_map(|path| {
        path.cells.iter().map(|cell| ((path.name, among(&cell.labels, by)), cell))
    });
    groups(cells).into_iter().map(|((name, labels), cells)| {
        let Name { target, name, .. } = &snapshot.names[name];
        let details = Name { target: target.clone(), name: name.clone(), ..Name::default() };
        (labels, Summary { series: Series::new(&details, cells), details, self_ns: 0 })
    })
}

/// For each path in the tree, its outermost ancestor that has completed calls, or itself.
fn outermost(snapshot: &Snapshot) -> Vec<Option<usize>> {
    let mut all = Vec::with_capacity(snapshot.paths.len());
    for (at, path) in snapshot.paths.iter().enumerate() {
        let is_one = path.completed() > 0 && matches!(path.place, Place::Root | Place::ChildOf(_));
        all.push(path.place.parent().and_then(|parent| all[parent]).or(is_one.then_some(at)));
    }
    all
}

/// The roots that each name lies under, on either side. A timer has none, and counts against all.
fn roots_by_name(sides: [&Snapshot; 2]) -> HashMap<&str, HashSet<&str>> {
    let mut roots = HashMap::<_, HashSet<_>>::new();
    for side in sides {
        let name = |at: usize| &*side.names[side.paths[at].name].name;
        for (at, root) in outermost(side).into_iter().enumerate() {
            root.into_iter()
                .for_each(|root| _ = roots.entry(name(at)).or_default().insert(name(root)));
        }
    }
    roots
}

impl Pair {
    fn has(&self, metric: Metric) -> bool {
        self.takes(metric)
            && self.pooled.iter().flatten().any(|span| metric.samples(span).count() > 0)
    }

    fn takes(&self, metric: Metric) -> bool {
        self.takes_by_label.is_none_or(|by_label| by_label == metric.is_by_label())
    }

    /// The metric that `limit` applies to here, if any: its first with samples, before or else after.
    pub(super) fn subject_of(&self, limit: &Limit) -> Option<Metric> {
        let named = |span: &Summary| {
            limit.names.as_ref().is_none_or(|names| names.matches((span.target(), span.name())))
        };
        let sampled = |span: &Summary| {
            limit.metrics.iter().copied().find(|&it| self.takes(it) && it.samples(span).count() > 0)
        };
        self.pooled.iter().flatten().find(|span| named(span))?;
        self.pooled.iter().flatten().find_map(sampled)
    }

    /// The checks to make. For each metric and kind of bound, a limit with a name overrides one
    /// without, and otherwise the last one counts.
    pub(super) fn wanted(&self, limits: &[Limit]) -> Vec<Wanted> {
        let mut limits: Vec<_> =
            limits.iter().filter_map(|limit| Some((limit, self.subject_of(limit)?))).collect();
        limits.order_by_key(|(limit, _)| limit.names.is_some());
        let mut wanted: Vec<Wanted> = Vec::new();
        for (limit, metric) in limits {
            let overridden = |earlier: &Wanted| {
                let kinds = earlier.bound.zip(limit.bound);
                limit.metrics.contains(&earlier.metric)
                    && kinds.is_none_or(|(old, new)| discriminant(&old) == discriminant(&new))
            };
            let at = wanted.iter().position(overridden).unwrap_or(wanted.len());
            wanted.retain(|old| !overridden(old));
            wanted
                .insert(at, Wanted { metric, bound: limit.bound, is_named: limit.names.is_some() });
        }
        let shown = |metric| Wanted { metric, bound: None, is_named: false };
        if wanted.is_empty() {
            wanted.extend(SHOWN.into_iter().filter(|&metric| self.has(metric)).map(shown));
            wanted.extend(
                Unit::ALL
                    .map(Metric::Throughput)
                    .into_iter()
                    .find(|&rate| self.has(rate))
                    .map(shown),
            );
        }
        // A span that never closes has only its entries.
        let entries = Metric::Time(Measure::Entry, Statistic::Percentile(50.0));
        if wanted.is_empty() && self.takes_by_label.is_none() && self.has(entries) {
            wanted.push(shown(entries));
        }
        wanted
    }
}
