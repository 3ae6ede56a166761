//! How far each name and size class is from its roof, and what to do about it.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use super::MOST_LINES;
use super::advice::words;
use super::figures::{digits, figure, percent, place, place_of, rate, size_class};
use crate::number::counted;
use crate::report::document::{Block, Detail, Row, Value};
use crate::report::sections::source::{Source, left_out};
use crate::sorting::distinct;
use crate::work::{Advice, BottleneckSummary, Bound, Finding, RoofSource, SizeClass, Unit, is_cpu};
use crate::{Direction, Snapshot};

/// The most findings whose advice a page spells out.
const MOST_ADVISED: usize = 60;

const KEY: &str = "Efficiency is achieved over attainable: critical below 25%, severe below 50%, \
                   moderate below 75%. CV is the spread of time per unit of work, less outliers: \
                   unstable above 15%.";
const NO_LINK: &str = "A copy to or from the host has no efficiency until TRACING_LATENCY_PEAK has \
                       a figure for its direction, such as h2d:25GB/s.";

pub(in crate::report::sections) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let found = source.snapshot.bottlenecks();
    let title = |finding: &Finding| source.titles.get((&finding.target, &finding.name));
    let subject = |finding: &Finding| {
        format!("{} on {}, {}", title(finding), place_of(finding), size_class(finding.size))
    };
    let mut blocks: Vec<_> = summary(&found.summary).map(Block::Note).into_iter().collect();
    let unknown = unknown_peaks(source.snapshot, &found.findings);
    if source.detail == Detail::Brief {
        let mut seen = HashSet::new();
        let faults = found.findings.iter().filter(|it| it.advice.iter().any(is_fault));
        let above = found.findings.iter().rev().filter(|it| it.advice.contains(&Advice::AbovePeak));
        let worst_of_each = faults.filter(|it| seen.insert((&it.target, &it.name, &it.backend)));
        let worst =
            worst_of_each.take(MOST_LINES).map(|it| (it, it.advice.iter().find(|it| is_fault(it))));
        for (finding, advice) in worst.chain(above.take(1).map(|it| (it, Some(&Advice::AbovePeak))))
        {
            let why = advice.map(|advice| words(advice, finding, source.snapshot).0);
            let line =
                format!("{}{}: {}", grade(finding), subject(finding), why.unwrap_or_default());
            blocks.push(if finding.severity.is_some() {
                Block::Warning(line)
            } else {
                Block::Note(line)
            });
        }
        blocks.extend(unknown.map(Block::Footnote));
        return blocks;
    }
    blocks.extend(unknown.map(Block::Warning));
    let headings = [
        "name",
        "on",
        "size",
        "calls",
        "FLOP/s",
        "bytes/s",
        "FLOP/byte",
        "bound",
        "efficiency",
        "CV",
        "finding",
    ];
    blocks.extend(source.table(headings, found.findings.iter().map(|it| row(title(it), it))));
    if found.summary.judged + found.summary.unstable > 0 {
        blocks.push(Block::Footnote(KEY.into()));
    }
    blocks.extend(roofs(source.snapshot, &found.findings).map(Block::Footnote));
    if found.findings.iter().any(|it| it.rates.bytes == 0 && it.rates.flops == 0) {
        blocks.push(Block::Footnote("An efficiency needs work.bytes, work.flops or both.".into()));
    }
    let is_unjudged_copy = |it: &Finding| {
        it.roof_source.is_none() && it.transfer.is_some_and(|way| way != Direction::DeviceToDevice)
    };
    if found.findings.iter().any(is_unjudged_copy) {
        blocks.push(Block::Footnote(NO_LINK.into()));
    }
    let advised = each_advice_once(&found.findings);
    for (finding, advice) in advised.iter().take(MOST_ADVISED) {
        let each = advice.iter().map(|(advice, other_sizes)| {
            let (why, remedy) = words(advice, finding, source.snapshot);
            format!("{why}. {remedy}{}", likewise(other_sizes))
        });
        let each: Vec<_> = each.collect();
        let grade = Some(grade(finding)).filter(|grade| !grade.is_empty());
        let grade = grade.unwrap_or_else(|| "Note: ".into());
        blocks.push(Block::Note(format!("{grade}{}: {}", subject(finding), each.join(" Also, "))));
    }
    blocks.extend(left_out(advised.len().saturating_sub(MOST_ADVISED), "more finding"));
    blocks
}

/// A piece of advice, and the other size classes that have it too.
type Shared<'a> = (&'a Advice, Vec<SizeClass>);

/// Gives each kind of advice for a name and place to the first finding that has it, the worst.
fn each_advice_once(findings: &[Finding]) -> Vec<(&Finding, Vec<Shared<'_>>)> {
    let topic = |it: &Finding, advice: &Advice| {
        // The explanation depends on which peak was beaten.
        let beat_memory = *advice == Advice::AbovePeak && it.bound == Some(Bound::Memory);
        (it.target.clone(), it.name.clone(), place_of(it), discriminant(advice), beat_memory)
    };
    let mut sizes: HashMap<_, Vec<_>> = HashMap::new();
    for it in findings {
        for advice in &it.advice {
            sizes.entry(topic(it, advice)).or_default().push(it.size);
        }
    }
    let each = findings.iter().map(|it| {
        let unsaid = it.advice.iter().filter_map(|advice| {
            let mut others = distinct(sizes.remove(&topic(it, advice))?);
            others.retain(|&size| size != it.size);
            Some((advice, others))
        });
        (it, unsaid.collect::<Vec<_>>())
    });
    each.filter(|(_, advice)| !advice.is_empty()).collect()
}

fn likewise(sizes: &[SizeClass]) -> String {
    let names: Vec<_> = sizes.iter().copied().map(size_class).collect();
    let which = match &names[..] {
        [] => return String::new(),
        [only] => only.clone(),
        [first, second] => format!("{first} and {second}"),
        [first, .., last] => format!("{} more size classes, from {first} to {last}", names.len()),
    };
    format!(" The same goes for {which}.")
}

fn is_fault(advice: &Advice) -> bool {
    !matches!(advice, Advice::AbovePeak)
}

/// `Critical, unstable`, or less.
fn verdict(finding: &Finding) -> String {
    let severity = finding.severity.map(|severity| severity.to_string());
    let parts: Vec<_> =
        severity.into_iter().chain(finding.unstable.then(|| "Unstable".into())).collect();
    parts.join(", ")
}

/// `Critical at 3.2%: `, or as much of it as there is.
fn grade(finding: &Finding) -> String {
    match (verdict(finding), finding.efficiency.map(percent)) {
        (verdict, None) if verdict.is_empty() => verdict,
        (verdict, None) => format!("{verdict}: "),
        (verdict, Some(efficiency)) if verdict.is_empty() => format!("At {efficiency}: "),
        (verdict, Some(efficiency)) => format!("{verdict} at {efficiency}: "),
    }
}

fn row(title: String, finding: &Finding) -> Row {
    let speed = |unit| figure(finding.rates.per_second(unit), |it| rate(it, unit));
    let bound = finding.bound.map_or("", |bound| match bound {
        Bound::Memory => "memory",
        Bound::Compute => "compute",
    });
    let values = vec![
        Value::Text(place_of(finding)),
        Value::Text(size_class(finding.size)),
        Value::Count(finding.rates.calls),
        speed(Unit::Flops),
        speed(Unit::Bytes),
        figure(finding.intensity, digits),
        Value::Text(bound.into()),
        figure(finding.efficiency, percent),
        figure(finding.cv, percent),
        Value::Text(verdict(finding)),
    ];
    Row::new(title, values)
}

fn summary(all: &BottleneckSummary) -> Option<String> {
    let BottleneckSummary { critical, severe, moderate, unstable, .. } = all;
    let figures = [all.mean_efficiency, all.least_efficiency, all.best_efficiency];
    let [Some(mean), Some(least), Some(best)] = figures.map(|figure| figure.map(percent)) else {
        return (*unstable > 0).then(|| format!("Unstable size classes: {unstable}."));
    };
    Some(format!(
        "{} judged: {critical} critical, {severe} severe, {moderate} moderate, {unstable} \
         unstable. Efficiency: mean {mean}, least {least}, best {best}.",
        counted(all.judged as u64, "case"),
    ))
}

/// Says which backends lack a peak that their work needs, and how to get one.
fn unknown_peaks(snapshot: &Snapshot, findings: &[Finding]) -> Option<String> {
    let mut lacking = Vec::new();
    for it in findings.iter().filter(|finding| finding.transfer.is_none()) {
        let flops = it.rates.flops > 0 && it.roof.flops_per_second().is_none();
        let bytes = it.rates.bytes > 0 && it.roof.bytes_per_second().is_none();
        let half = match it.roof_source {
            None => "",
            Some(_) if flops => " (FLOP/s)",
            Some(_) => " (bytes/s)",
        };
        lacking.extend((flops || bytes).then_some((it.backend.as_str(), half)));
    }
    let lacking = distinct(lacking);
    let &(example, _) = lacking.iter().find(|it| !is_cpu(it.0)).or(lacking.first())?;
    let names: Vec<_> = lacking.iter().map(|(backend, half)| format!("{backend}{half}")).collect();
    let merged =
        if snapshot.peaks.len() > 1 { " The merged snapshots had different ones." } else { "" };
    let measure = match lacking.iter().any(|it| is_cpu(it.0)) {
        true => "the file that `tracing-latency peak` saves, or to ",
        false => "",
    };
    let figures = if is_cpu(example) { "100GFLOP/s,20GB/s" } else { "10TFLOP/s,500GB/s" };
    Some(format!(
        "No peak is known for {}, so there is no efficiency.{merged} Set TRACING_LATENCY_PEAK to \
         {measure}figures such as {example}:{figures}.",
        names.join(", ")
    ))
}

/// Each roof that was used, and where it is from.
fn roofs(snapshot: &Snapshot, findings: &[Finding]) -> Option<String> {
    let roof = |it: &Finding| {
        let peaks =
            [(it.roof.flops_per_second(), Unit::Flops), (it.roof.bytes_per_second(), Unit::Bytes)];
        let peaks: Vec<_> =
            peaks.iter().filter_map(|&(peak, unit)| Some(rate(peak?, unit))).collect();
        let unused = snapshot.peak().is_some_and(|peak| !peak.any_backend.is_unknown());
        let source = match it.roof_source.filter(|_| it.efficiency.is_some())? {
            RoofSource::Backend => "set for it",
            RoofSource::AnyBackend => "set for any backend",
            RoofSource::Device if unused => {
                "the device's own, FP32; figures after gpu: replace them"
            }
            RoofSource::Device => "the device's own, FP32",
            RoofSource::OneCore => "measured on one core",
            RoofSource::AllCores => "measured on all cores",
        };
        let link = it.transfer.filter(|_| it.roof_source == Some(RoofSource::Backend));
        Some(format!("{}, {} ({source})", place(&it.backend, it.device, link), peaks.join(" and ")))
    };
    let each = distinct(findings.iter().filter_map(roof));
    (!each.is_empty()).then(|| format!("Peaks: {}.", each.join("; ")))
}
