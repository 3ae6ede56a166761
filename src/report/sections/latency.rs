//! The main table: the call tree, then what lies outside it.

use std::cmp::Reverse;

use super::empty;
use super::source::{Analyses, Source, left_out};
use crate::analysis::own_cost::OwnCost;
use crate::number;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::text;
use crate::snapshot::{SCHEDULED_TITLE, time_of_day};
use crate::sorting::Sorting;
use crate::{Distribution, Node, Series, Snapshot};

const TABLE_PERCENTILES: &[f64] = &[50.0, 99.0];
/// With this many entries to a call, a span is long-lived and its entries say more than its calls.
const MANY_ENTRIES: u64 = 20;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let snapshot = source.snapshot;
    let lines = Lines::new(source, if source.detail == Detail::Brief { 10 } else { 100 });

    let mut title = format!("latency over {}", number::age(snapshot.elapsed_ns));
    if is_interval(source) {
        title += &format!(" to {}", number::clock(snapshot.end_unix_us));
    }
    let (mut blocks, corner) = match source.detail {
        Detail::Brief if lines.all.is_empty() => (vec![Block::Note(title)], String::new()),
        Detail::Brief => (Vec::new(), title),
        Detail::Full => (vec![Block::Note(provenance(snapshot))], "name".to_owned()),
    };
    let headings = lines.headings(corner);
    let (rows, hidden) = lines.heaviest(source.most_rows());
    if source.detail == Detail::Full && !rows.is_empty() {
        blocks.push(Block::Note(
            "Times are wall time. Busy is the time that a span was entered. Self is a path's share \
             of all busy time, not counting what is nested in it."
                .into(),
        ));
    }
    if source.detail == Detail::Full && snapshot.cells().any(|cell| !cell.scheduled.is_empty()) {
        blocks.push(Block::Note(format!(
            "A row \"{SCHEDULED_TITLE}\" is the time in each call above it for which its task was ready \
             to run and had not been polled yet."
        )));
    }
    let short_key = short_key(snapshot, &rows);
    blocks.extend(source.table(headings, rows));
    blocks.extend(short_key.map(Block::Footnote));
    blocks.extend(left_out(hidden, "row"));
    blocks.extend(filtered_out(source.options));
    blocks.extend(empty::reason(snapshot));
    blocks
}

/// Whether it is one stretch of a process's time, to be read beside others.
fn is_interval(Analyses { snapshot, options, .. }: &Analyses<'_>) -> bool {
    options.is_interval || snapshot.past.asked_ns.is_some() || snapshot.past.before.is_some()
}

/// Says how many names the command line's filter took out, if any.
pub(in crate::report) fn filtered_out(options: &super::Options) -> Option<Block> {
    let names = number::counted(options.hidden.names, "name");
    let note = format!("{names} filtered out; the tail calls them untracked");
    (options.hidden.names > 0).then_some(Block::Footnote(note))
}

/// The key to the mark on times that are too short to trust, if these rows have one.
pub(in crate::report) fn short_key<'a>(
    snapshot: &Snapshot,
    rows: impl IntoIterator<Item = &'a Row>,
) -> Option<String> {
    let mut values = rows.into_iter().flat_map(|row| &row.values);
    let cost = number::time(snapshot.span_cost_ns?);
    values.any(|value| matches!(value, Value::ShortNanos { .. })).then(|| {
        format!(
            "under: too short to trust: over a tenth may be the cost of timing, about {cost} a span"
        )
    })
}

/// Gives `read` the table's headings and every row, however many.
#[cfg(feature = "html")]
pub(in crate::report) fn unabridged<T>(
    analyses: &Analyses<'_>,
    read: impl FnOnce(Vec<String>, &[Line<'_>]) -> T,
) -> T {
    let source = Source::new(analyses, Detail::Full, super::Titles::new(analyses.snapshot));
    let mut lines = Lines::new(&source, usize::MAX);
    for at in 0..lines.all.len() {
        lines.all[at].row.values = lines.values(&lines.all[at]);
    }
    read(lines.headings("name".into()), &lines.all)
}

pub(in crate::report) fn provenance(snapshot: &Snapshot) -> String {
    let who = match &snapshot.processes[..] {
        [] => "no process".to_owned(),
        [one] => format!("{} (pid {} on {})", one.program, one.pid, one.host),
        many => format!("{} processes", many.len()),
    };
    let [start, end] = [snapshot.start_unix_us, snapshot.end_unix_us]
        .map(|time| humantime::format_rfc3339_seconds(time_of_day(time)));
    format!("Recorded by {who} over {}, from {start} to {end}.", number::age(snapshot.elapsed_ns))
}

/// Every row that the table could have, in order.
struct Lines<'a> {
    source: &'a Source<'a>,
    percentiles: &'a [f64],
    all_self_ns: f64,
    /// Whether there is a column of cancelled calls.
    any_cancelled: bool,
    completed: Vec<u64>,
    /// By name, since entries are kept by name and so belong under only one of its paths.
    entries_shown: Vec<bool>,
    all: Vec<Line<'a>>,
    most_label_sets: usize,
    hidden_label_sets: usize,
}

pub(in crate::report) struct Line<'a> {
    /// It gets its values only once it is known to be shown.
    pub(in crate::report) row: Row,
    pub(in crate::report) parent: Option<usize>,
    /// What the row's percentiles are of.
    pub(in crate::report) samples: &'a Distribution,
    /// `None` for a row of entries, of waits for a worker or of GPU time.
    pub(in crate::report) series: Option<&'a Series>,
    /// `None` unless the row is a whole call path.
    pub(in crate::report) node: Option<&'a Node>,
    /// The row's times below this are too short to trust.
    pub(in crate::report) trusted_from_ns: u64,
    /// The time that the row stands for, which decides whether it gets a place.
    weight: u128,
}

impl<'a> Lines<'a> {
    fn new(source: &'a Source<'a>, most_label_sets: usize) -> Self {
        let percentiles = match source.detail {
            Detail::Brief => source.options.percentiles.as_deref().unwrap_or(TABLE_PERCENTILES),
            Detail::Full => source.options.file_percentiles(),
        };
        let (snapshot, tree) = (source.snapshot, source.tree());
        let mut lines = Self {
            source,
            percentiles,
            all_self_ns: snapshot.paths.iter().map(|path| path.self_ns as f64).sum::<f64>()
                + source.options.hidden.self_ns,
            any_cancelled: snapshot.cells().any(|cell| !cell.cancelled.is_empty()),
            completed: snapshot.completed_by_name(),
            entries_shown: vec![false; snapshot.names.len()],
            all: Vec::new(),
            most_label_sets,
            hidden_label_sets: 0,
        };
        tree.roots().iter().chain(tree.detached()).for_each(|node| lines.node(node, None, ""));
        tree.overflow().iter().for_each(|node| lines.node(node, None, " (overflow)"));
        lines
    }

    fn headings(&self, corner: String) -> Vec<String> {
        [corner, "count".into(), "failed".into()]
            .into_iter()
            .chain(self.any_cancelled.then(|| "cancelled".into()))
            .chain(self.percentiles.iter().map(|p| format!("p{p}")))
            .chain(["max", "busy p99", "self"].map(String::from))
            .collect()
    }

    fn node(&mut self, node: &'a Node, parent: Option<usize>, suffix: &str) {
        let name = &self.source.snapshot.names[node.name_index];
        // Spans were here, and yet none ended and none is left: a late `otel.name` took them away.
        let renamed = node.wall().is_empty()
            && !name.target.is_empty()
            && node.gpu().count() == 0
            && name.in_flight == 0
            && name.started <= self.completed[node.name_index];
        if renamed && node.self_ns == 0 && node.children().is_empty() {
            return;
        }
        let mut title = self.source.titles.get(name.key());
        match node.label_sets() {
            [only] if suffix.is_empty() || !only.is_overflow() => {
                title = format!("{title} {}", label_title(only));
            }
            _ => {}
        }
        title += suffix;
        if node.wall().is_empty() && name.in_flight > 0 {
            title += " (open)";
        } else if renamed {
            title += " (until renamed)";
        } else if (self.source.snapshot.setup.stopped.iter())
            .any(|it| (&*it.span.0, &*it.span.1) == name.key())
        {
            title += " (stopped)";
        }
        let at = self.series(title, node, node.own_cost, parent);
        let line = &mut self.all[at];
        line.node = Some(node);
        line.weight = line.weight.max(node.self_ns);

        let long_lived =
            !renamed && name.entry.count() / MANY_ENTRIES >= self.completed[node.name_index];
        if long_lived && !name.entry.is_empty() && !self.entries_shown[node.name_index] {
            self.entries_shown[node.name_index] = true;
            self.push("each entry".into(), &name.entry, None, node.own_cost.alone(), Some(at));
        }
        self.other_measures(node, at);
        if let sets @ [_, _, ..] = node.label_sets() {
            let most = self.most_label_sets;
            self.hidden_label_sets += sets.len().saturating_sub(most);
            let mut sets = Vec::from_iter(sets.iter().take(most));
            if self.source.options.is_interval {
                sets.order_by_key(|set| &set.cell.labels);
            }
            for set in sets {
                let at = self.series(label_title(set), set, node.own_cost, Some(at));
                if self.source.detail == Detail::Full {
                    self.other_measures(set, at);
                }
            }
        }
        node.children().iter().for_each(|child| self.node(child, Some(at), ""));
    }

    /// Adds the row of some calls, and under it a row for each GPU that they used.
    fn series(
        &mut self,
        name: String,
        series: &'a Series,
        cost: OwnCost,
        parent: Option<usize>,
    ) -> usize {
        let at = self.push(name, series.wall(), Some(series), cost, parent);
        for (device, time) in series.gpu() {
            self.push(format!("on gpu {device}"), time, None, OwnCost::default(), Some(at));
        }
        at
    }

    fn other_measures(&mut self, series: &'a Series, parent: usize) {
        for (_, title, samples) in series.own_rows() {
            self.push(title.into(), samples, None, OwnCost::default(), Some(parent));
        }
    }

    fn push(
        &mut self,
        name: String,
        samples: &'a Distribution,
        series: Option<&'a Series>,
        cost: OwnCost,
        parent: Option<usize>,
    ) -> usize {
        let trusted_from_ns = cost.trusted_from_ns(samples);
        let depth = parent.map_or(0, |parent| self.all[parent].row.depth + 1);
        let (row, weight) = (Row { depth, name, values: Vec::new() }, samples.sum_ns());
        self.all.push(Line { row, parent, samples, series, node: None, trusted_from_ns, weight });
        self.all.len() - 1
    }

    fn values(
        &self,
        &Line { samples, series, node, trusted_from_ns, .. }: &Line<'_>,
    ) -> Vec<Value> {
        let faults = |calls: fn(&Series) -> &Distribution| {
            series.map_or(Value::Blank, |series| Value::Faults(calls(series).count()))
        };
        let busy = series.map_or(Value::Blank, |series| Value::percentile(series.busy(), 99.0));
        let share = node
            .filter(|node| self.all_self_ns > 0.0 && (node.self_ns > 0 || !node.busy().is_empty()))
            .map_or(Value::Blank, |node| Value::Share(node.self_ns as f64 / self.all_self_ns));
        let mut values = vec![Value::Count(samples.count()), faults(Series::failed)];
        values.extend(self.any_cancelled.then(|| faults(Series::cancelled)));
        values.extend(self.percentiles.iter().map(|&p| Value::percentile(samples, p)));
        values.extend([Value::time(samples.max_ns()), busy, share]);
        values.into_iter().map(|value| value.trusted_from(trusted_from_ns)).collect()
    }

    /// The `most` rows with the most time, in order, and how many rows that leaves out.
    fn heaviest(mut self, most: usize) -> (Vec<Row>, usize) {
        // A row weighs at least as much as any under it, so that none is shown without its parent.
        for index in (0..self.all.len()).rev() {
            if let Line { parent: Some(parent), weight, .. } = self.all[index] {
                self.all[parent].weight = self.all[parent].weight.max(weight);
            }
        }
        let hidden = self.hidden_label_sets + self.all.len().saturating_sub(most);
        let mut lines: Vec<_> = std::mem::take(&mut self.all).into_iter().enumerate().collect();
        lines.order_by_key(|(_, line)| Reverse(line.weight));
        lines.truncate(most);
        lines.order_by_key(|&(index, _)| index);
        (
            lines
                .into_iter()
                .map(|(_, line)| Row { values: self.values(&line), ..line.row })
                .collect(),
            hidden,
        )
    }
}

fn label_title(series: &Series) -> String {
    match &series.cell.labels {
        labels if labels.is_empty() => "{no labels}".to_owned(),
        labels if labels.len() == 1 && series.is_overflow() => "{overflow}".to_owned(),
        labels => format!("{{{}}}", text::labels(labels)),
    }
}
