//! Copies to, from and within devices.

use super::figures::{figure, rate, scaled};
use crate::number::grouped;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::sections::source::Source;
use crate::work::{Rates, Unit};

pub(in crate::report::sections) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let transfers = source.snapshot.transfers();
    let brief = source.detail == Detail::Brief;
    let mut rows = Vec::new();
    for each in &transfers.directions {
        rows.extend(each.direction.map(|direction| row(0, &direction.to_string(), &each.total)));
        let kinds = [("pinned", &each.pinned), ("pageable", &each.pageable)];
        let known = kinds.into_iter().filter(|(_, rates)| rates.calls > 0);
        rows.extend(known.map(|(memory, rates)| row(1, memory, rates)));
    }
    if transfers.directions.len() > usize::from(brief) {
        rows.push(row(0, "overall", &transfers.overall.total));
    }
    let first = if brief { "transfers" } else { "direction" };
    source.table([first, "count", "bytes", "mean size", "time", "throughput"], rows)
}

fn row(depth: usize, name: &str, rates: &Rates) -> Row {
    let mean = (rates.calls > 0).then(|| rates.bytes as f64 / rates.calls as f64);
    let values = vec![
        Value::Count(rates.calls),
        Value::Figure(grouped(rates.bytes, ',')),
        figure(mean, |bytes| scaled(bytes, "B")),
        Value::Nanos(rates.time_ns),
        figure(rates.bytes_per_second, |it| rate(it, Unit::Bytes)),
    ];
    Row { depth, ..Row::new(name.into(), values) }
}
