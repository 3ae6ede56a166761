//! CPU against GPU, and the size at which one overtakes the other.

use super::MOST_LINES;
use super::figures::{digits, figure, nanos, rate, total, whole};
use crate::number::grouped;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::sections::source::{Source, left_out};
use crate::snapshot::is_gpu;
use crate::work::{Comparison, Crossing, Crossover, Side, Unit};

/// The most names that one sentence lists.
const MOST_LISTED: usize = 20;

pub(in crate::report::sections) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let all = source.snapshot.comparisons();
    let (both, alone): (Vec<_>, Vec<_>) =
        all.iter().partition(|each| each.cpu.total.calls > 0 && each.gpu.total.calls > 0);
    if source.detail == Detail::Brief {
        let lines = both.iter().take(MOST_LINES).map(|each| {
            Block::Note(format!("{}: {}{}", title(source, each), verdict(each), copies(each)))
        });
        return lines.chain(left_out(both.len().saturating_sub(MOST_LINES), "crossover")).collect();
    }
    let with_gpu: Vec<_> = all.iter().filter(|each| each.gpu.total.calls > 0).collect();
    let sentences = both.iter().take(source.most_rows()).map(|each| {
        Block::Note(format!("For {}, {}{}.", title(source, each), verdict(each), copies(each)))
    });
    let mut blocks: Vec<_> = sentences.collect();
    let headings = [
        "name",
        "on",
        "executions",
        "time",
        "size",
        "mean time",
        "throughput",
        "share",
        "speed ratio",
        "fixed cost",
        "cost per unit",
    ];
    blocks.extend(source.table(headings, with_gpu.iter().flat_map(|each| rows(each))));
    if !with_gpu.is_empty() {
        blocks.push(Block::Footnote(
            "Time is the larger of stream time and wall time. The speed ratio is throughput over \
             that of the row above, at whatever sizes each side ran. Costs marked ~ are of a line that does \
             not fit all sizes."
                .into(),
        ));
    }
    if !alone.is_empty() {
        let mut names: Vec<_> = alone.iter().map(|each| each.name.as_str()).collect();
        names.dedup();
        let rest = if names.len() > MOST_LISTED { " and more" } else { "" };
        names.truncate(MOST_LISTED);
        blocks.push(Block::Footnote(format!(
            "Too little data for a crossover, which needs one name on two backends: {}{rest}.",
            names.join(", ")
        )));
    }
    blocks
}

/// The name alone if several targets have it, since a comparison covers them all.
fn title(source: &Source<'_>, each: &Comparison) -> String {
    let mut same = source.snapshot.names.iter().filter(|name| name.name == each.name);
    let only = same.next().filter(|_| same.next().is_none());
    source.titles.get((only.map_or("", |name| &name.target), &each.name))
}

fn rows(each: &Comparison) -> impl Iterator<Item = Row> {
    let row = |side: &Side, share: Option<f64>, speed_ratio: Option<f64>| {
        let rough = if side.line.is_some_and(|line| !line.fits) { "~" } else { "" };
        let cost = |ns| format!("{rough}{}", nanos(ns));
        let size = match total(side.total.amount(each.unit)) {
            Value::Figure(size) => Value::Figure(format!("{size} {}", each.unit)),
            blank => blank,
        };
        let values = vec![
            Value::Text(side.backend.clone()),
            Value::Count(side.total.calls),
            Value::Nanos(side.total.time_ns),
            size,
            figure(side.total.mean_ns, nanos),
            figure(side.total.per_second(each.unit), |it| rate(it, each.unit)),
            share.map_or(Value::Blank, Value::Share),
            figure(speed_ratio, |ratio| digits(ratio) + "×"),
            figure(side.line.map(|line| line.fixed_ns), cost),
            figure(side.line.map(|line| line.per_unit_ns), cost),
        ];
        (side.total.calls > 0).then(|| Row::new(each.name.clone(), values))
    };
    let cpu = row(&each.cpu, each.gpu_share.map(|share| 1.0 - share), None);
    cpu.into_iter().chain(row(&each.gpu, each.gpu_share, each.speed_ratio))
}

fn verdict(each: &Comparison) -> String {
    let (cpu, gpu) = (&each.cpu.backend, &each.gpu.backend);
    match &each.crossover {
        Crossover::GpuAbove(at) => format!("{gpu} beats {cpu} from {}", crossing(at, each.unit)),
        Crossover::GpuBelow(at) => {
            format!("{gpu} beats {cpu} only below {}", crossing(at, each.unit))
        }
        Crossover::GpuAlways => format!("{gpu} always wins against {cpu} {}", measured(each)),
        Crossover::CpuAlways => format!("{cpu} always wins against {gpu} {}", measured(each)),
        Crossover::TooClose => format!("{gpu} and {cpu} are too close to call {}", measured(each)),
        Crossover::TooLittleData => format!(
            "there is too little data for a crossover: {cpu} and {gpu} each need 5 calls, at sizes \
             a factor of 2 apart"
        ),
    }
}

fn crossing(at: &Crossing, unit: Unit) -> String {
    let [size, low, high] = [at.size, at.low, at.high].map(whole);
    let doubt = match (at.interpolated, at.extrapolated) {
        (true, _) => format!("between the measured {low} and {high}, as no line fits"),
        (_, true) => format!("95% interval {low} to {high}, outside the sizes measured"),
        _ => format!("95% interval {low} to {high}"),
    };
    format!("{size} {unit} ({doubt})")
}

fn measured(each: &Comparison) -> String {
    let sizes = || each.cpu.points.iter().chain(&each.gpu.points).map(|point| point.size);
    let [least, most] = [sizes().reduce(f64::min), sizes().reduce(f64::max)];
    let [least, most] = [least, most].map(|size| whole(size.unwrap_or_default()));
    format!("(measured from {least} to {most} {})", each.unit)
}

fn copies(each: &Comparison) -> String {
    match (each.calls_with_copies, each.gpu.total.calls) {
        (0, _) if !is_gpu(&each.gpu.backend) => String::new(),
        (0, _) => "; copies are not included: none was seen inside the span".into(),
        (some, all) if some >= all => "; copies inside the span are included".into(),
        (some, all) => format!(
            "; copies were inside the span in only {} of {} calls",
            grouped(some, ','),
            grouped(all, ',')
        ),
    }
}
