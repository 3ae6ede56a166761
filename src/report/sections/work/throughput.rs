//! Work over time, for each name and backend.

use super::figures::{figure, nanos, percent, place, rate, total};
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::sections::source::Source;
use crate::work::{Finding, Throughput, Unit};

const RATES: [&str; 3] = ["elements/s", "bytes/s", "FLOP/s"];

pub(in crate::report::sections) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let all = source.snapshot.throughput();
    let row = |each: &Throughput, before: Vec<Value>, after: Option<Value>| {
        let on = Value::Text(place(&each.backend, each.device, each.transfer));
        let rates = Unit::ALL.map(|unit| figure(each.total.per_second(unit), |it| rate(it, unit)));
        let first = [on, Value::Count(each.total.calls)];
        let values = first.into_iter().chain(before).chain(rates).chain(after).collect();
        Row::new(source.titles.get((&each.target, &each.name)), values)
    };
    if source.detail == Detail::Brief {
        let findings = &source.snapshot.bottlenecks().findings;
        let judged = findings.iter().any(|finding| finding.efficiency.is_some());
        let kernels = all.iter().filter(|each| each.transfer.is_none());
        let rows = kernels.map(|each| row(each, vec![], judged.then(|| range(each, findings))));
        let headings = ["work", "on", "calls"].into_iter().chain(RATES);
        return source.table(headings.chain(judged.then_some("of peak")), rows);
    }
    let rows = all.iter().map(|each| {
        let times = [Value::Nanos(each.total.time_ns), figure(each.total.mean_ns, nanos)];
        let totals = Unit::ALL.map(|unit| total(each.total.amount(unit)));
        row(each, times.into_iter().chain(totals).collect(), None)
    });
    let headings = ["name", "on", "calls", "time", "mean", "elements", "bytes", "FLOP"];
    let mut blocks = source.table(headings.into_iter().chain(RATES), rows);
    if all.iter().any(|each| each.device.is_some()) {
        let key = "A row with a device's number is by its stream time, and any other by wall time.";
        blocks.push(Block::Footnote(key.into()));
    }
    blocks
}

/// The least and the best efficiency over the size classes.
fn range(work: &Throughput, findings: &[Finding]) -> Value {
    let own = findings.iter().filter(|it| {
        (&it.name, &it.target, &it.backend, it.device, it.transfer)
            == (&work.name, &work.target, &work.backend, work.device, work.transfer)
    });
    let mut rising = own.filter_map(|finding| finding.efficiency).map(percent);
    match (rising.next(), rising.next_back()) {
        (Some(least), Some(best)) if least != best => Value::Figure(format!("{least} to {best}")),
        (only, _) => only.map_or(Value::Blank, Value::Figure),
    }
}
