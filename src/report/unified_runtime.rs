//! The table that oneAPI's Unified Runtime prints for `UR_LOG_LATENCY`.

use std::io::{self, Write};

use super::rows::{Row, rows};
use super::titles::{Distinct, Titles};
use super::{Options, csv, text};
use crate::Snapshot;
use crate::number::grouped;
use crate::snapshot::Measure;
use crate::sorting::Sorting;

const HEADING: &str = "Latency histogram:\n\
    name,mean,p50,p90,p99,p99.9,p99.99,p99.999,p99.9999,count,sum,min,max,stdev,unit\n";

pub(super) fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let titles = Titles::new(snapshot);
    let completed = snapshot.names.iter().zip(snapshot.completed_by_name());
    let never_closed: std::collections::HashSet<_> =
        completed.filter(|&(_, calls)| calls == 0).map(|(name, _)| name.key()).collect();

    let mut taken = Distinct::default();
    let mut lines = Vec::new();
    for row in rows(snapshot, &Options::default()) {
        let key = (row.target.as_str(), row.name.as_str());
        let has_row = row.measure.definition().export.is_some_and(|it| it.in_unified_runtime)
            || row.measure == Measure::Entry && never_closed.contains(&key);
        let measure = match row.measure {
            _ if !has_row => continue,
            Measure::Wall => String::new(),
            other => format!(" ({other})"),
        };
        let labels =
            if row.labels.is_empty() { String::new() } else { format!("{{{}}}", row.labels) };
        let name =
            taken.claim(|suffix| format!("{}{labels}{measure}{suffix}", titles.get(key)), " #");
        lines.push((name, row));
    }
    lines.order_by(|a, b| a.0.cmp(&b.0));
    out.write_all(HEADING.as_bytes())?;
    csv::write_records(lines.iter().map(|(name, row)| cells(name, row)), out)
}

fn cells(name: &str, row: &Row) -> Vec<String> {
    let times = std::iter::once(row.mean).chain(row.percentiles.iter().map(|&(_, ns)| ns));
    let totals = [row.count.into(), row.sum, row.min.into(), row.max.into()];
    std::iter::once(text::inert(text::plain(name)))
        .chain(times.map(u128::from).chain(totals).map(|number| grouped(number, '\'')))
        // Unified Runtime groups every number but this one.
        .chain([row.stdev.to_string(), "ns".to_owned()])
        .collect()
}
