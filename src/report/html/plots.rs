//! The crossover and roofline plots, as `assets/plots.js` reads them. Both axes are logarithmic.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use maud::{Markup, html};
use serde::Serialize;

use crate::number::{counted, time};
use crate::report::sections::work::figures::{percent, place, rate, size_class, whole};
use crate::report::text::plain;
use crate::report::titles::Titles;
use crate::sorting::Sorting;
use crate::work::{Comparison, Crossover, Finding, Side, Unit};
use crate::{Roof, Snapshot};

const MOST_PLOTS: usize = 12;
/// The style sheet has this many colours.
const MOST_NAMED: usize = 6;
const MOST_DOTS: usize = 500;
/// A straight line is a curve on these axes, and is drawn in this many steps.
const STEPS: u8 = 48;

#[derive(Serialize)]
struct Plot {
    title: String,
    x: Axis,
    y: Axis,
    traces: Vec<Trace>,
    /// Labelled upright lines.
    rules: Vec<(f64, String)>,
    /// The note of the dot to read out first. `None` is the one furthest to the right.
    first: Option<String>,
}

/// Its title, and a key of the scripts' `UNITS`.
#[derive(Serialize)]
struct Axis(&'static str, &'static str);

#[derive(Serialize)]
struct Trace {
    kind: Kind,
    name: Option<String>,
    /// `None` is grey.
    colour: Option<usize>,
    points: Vec<[f64; 2]>,
    /// What each dot stands for, and its height.
    notes: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Line,
    Dashed,
    Dots,
}

/// The plots that go with the section of this title.
pub(super) fn of_section(title: &str, snapshot: &Snapshot) -> Markup {
    let plots: Vec<_> = match title {
        "Crossover" => snapshot.comparisons().iter().filter_map(crossover).collect(),
        "Bottlenecks" => rooflines(snapshot),
        _ => Vec::new(),
    };
    html! {
        @if !plots.is_empty() {
            .charts.with-scripts {
                @for plot in plots.iter().take(MOST_PLOTS) {
                    figure.card data-plot=[serde_json::to_string(plot).ok()] {}
                }
            }
        }
        @if let left_out @ 1.. = plots.len().saturating_sub(MOST_PLOTS) {
            p.small.with-scripts {
                (counted(left_out as u64, "plot"))
                " left out; tracing-latency report can filter by name"
            }
        }
    }
}

impl Trace {
    fn line(kind: Kind, colour: Option<usize>, points: Vec<[f64; 2]>) -> Self {
        Self { kind, name: None, colour, points, notes: Vec::new() }
    }

    fn dots(
        name: &str,
        colour: Option<usize>,
        dots: impl Iterator<Item = ([f64; 2], String)>,
    ) -> Self {
        let (points, notes) = dots.map(|(point, note)| (point, plain(&note))).unzip();
        Self { kind: Kind::Dots, name: Some(plain(name)), colour, points, notes }
    }
}

fn extent(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::MAX, f64::MIN], |[least, most], value| [least.min(value), most.max(value)])
}

/// Time by size on both backends. `None` unless both have some.
fn crossover(comparison: &Comparison) -> Option<Plot> {
    let Comparison { name, unit, cpu, gpu, .. } = comparison;
    if cpu.points.is_empty() || gpu.points.is_empty() {
        return None;
    }
    let crossing = match &comparison.crossover {
        Crossover::GpuAbove(at) => Some((at.size, "from")),
        Crossover::GpuBelow(at) => Some((at.size, "below")),
        _ => None,
    };
    let sizes = cpu.points.iter().chain(&gpu.points).map(|point| point.size);
    let sizes = extent(sizes.chain(crossing.map(|(size, _)| size)).map(|size| size.max(1.0)));
    let rule = |(size, way)| (size, plain(&format!("{} wins {way} {}", gpu.backend, whole(size))));
    Some(Plot {
        title: plain(name),
        x: match unit {
            Unit::Elements => Axis("size in elements", "count"),
            Unit::Bytes => Axis("size", "bytes"),
            Unit::Flops => Axis("size", "flops"),
        },
        y: Axis("time of a call", "time"),
        traces: [side(cpu, 0, *unit, sizes), side(gpu, 1, *unit, sizes)]
            .into_iter()
            .flatten()
            .collect(),
        rules: crossing.map(rule).into_iter().collect(),
        first: None,
    })
}

/// A backend's dots, with its line if that fits them, and otherwise with dashes that join them.
fn side(side: &Side, colour: usize, unit: Unit, [least, most]: [f64; 2]) -> [Trace; 2] {
    let dots = side.points.iter().map(|point| {
        let (size, calls) = (whole(point.size), counted(point.calls, "call"));
        let time = time(point.time_ns.round() as u64);
        ([point.size, point.time_ns], format!("{}, {size} {unit}, {calls}: {time}", side.backend))
    });
    let dots = Trace::dots(&side.backend, Some(colour), dots);
    let through = match side.line.filter(|line| line.fits) {
        Some(line) => {
            let size = |step| least * (most / least).powf(f64::from(step) / f64::from(STEPS));
            let points = (0..=STEPS).map(size).map(|size| [size, line.time_ns(size)]);
            Trace::line(Kind::Line, Some(colour), points.collect())
        }
        None => Trace::line(Kind::Dashed, Some(colour), dots.points.clone()),
    };
    [dots, through]
}

/// A finding, at its intensity and its FLOP/s.
type Dot<'a> = (&'a Finding, [f64; 2]);

/// One for each backend and device, since each has a roof of its own.
fn rooflines(snapshot: &Snapshot) -> Vec<Plot> {
    let (findings, titles) = (snapshot.bottlenecks().findings, Titles::new(snapshot));
    let mut by_place: BTreeMap<_, Vec<Dot<'_>>> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| finding.transfer.is_none()) {
        if let Some(point) = finding.intensity.zip(finding.rates.flops_per_second) {
            let place = place(&finding.backend, finding.device, None);
            by_place.entry(place).or_default().push((finding, point.into()));
        }
    }
    by_place.iter().map(|(place, dots)| roofline(place, dots, &titles)).collect()
}

/// There must be a dot, and the least efficient must come first.
fn roofline(place: &str, all: &[Dot<'_>], titles: &Titles<'_>) -> Plot {
    let dots = &all[..all.len().min(MOST_DOTS)];
    let mut by_name: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for dot @ (finding, _) in dots {
        by_name.entry(titles.get((&finding.target, &finding.name))).or_default().push(dot);
    }
    let mut by_name: Vec<_> = by_name.into_iter().collect();
    by_name.order_by_key(|(_, dots)| {
        Reverse(dots.iter().fold(0, |sum, (finding, _)| finding.rates.time_ns.saturating_add(sum)))
    });
    let trace = |name: &str, colour, named: &[(String, Vec<&Dot<'_>>)]| {
        let dots = named.iter().flat_map(|(_, dots)| dots);
        Trace::dots(name, colour, dots.map(|dot| (dot.1, note(dot, titles))))
    };
    let (named, others) = by_name.split_at(by_name.len().min(MOST_NAMED));
    let named = named.chunks(1).enumerate().map(|(at, one)| trace(&one[0].0, Some(at), one));
    let mut traces: Vec<_> = named.collect();
    traces.extend((!others.is_empty()).then(|| trace("others", None, others)));

    let roof = roof(dots[0].0.roof, extent(dots.iter().map(|(_, [intensity, _])| *intensity)));
    let mut title = format!("Roofline of {}", plain(place));
    if roof.is_none() {
        title += " (no peak is known)";
    }
    if all.len() > dots.len() {
        title += &format!(" (the {MOST_DOTS} least efficient)");
    }
    traces.extend(roof);
    let (x, y) = (Axis("FLOP per byte", "number"), Axis("speed", "flopRate"));
    // With no roof to fall short of, the worst is the slowest.
    let worst = match dots[0].0.efficiency {
        Some(_) => dots.first(),
        None => dots.iter().min_by(|(_, [_, a]), (_, [_, b])| a.total_cmp(b)),
    };
    let first = worst.map(|dot| plain(&note(dot, titles)));
    Plot { title, x, y, traces, rules: Vec::new(), first }
}

fn note(&(finding, [_, speed]): &Dot<'_>, titles: &Titles<'_>) -> String {
    let (name, size) = (titles.get((&finding.target, &finding.name)), size_class(finding.size));
    let share = finding.efficiency.map(|it| format!(", {} of the roof", percent(it)));
    format!("{name}, {size}{}: {}", share.unwrap_or_default(), rate(speed, Unit::Flops))
}

/// As much of a roof as is known, over these intensities and past its ridge.
fn roof(roof: Roof, [least, most]: [f64; 2]) -> Option<Trace> {
    let (flops, bytes) = (roof.flops_per_second(), roof.bytes_per_second());
    let height = |intensity: f64| {
        flops.into_iter().chain(bytes.map(|bytes| bytes * intensity)).reduce(f64::min)
    };
    let ridge = flops.zip(bytes).map_or(least, |(flops, bytes)| flops / bytes);
    let corners = [least.min(ridge) / 4.0, ridge, most.max(ridge) * 4.0];
    let points = corners.into_iter().map(|at| Some([at, height(at)?])).collect::<Option<_>>()?;
    let peaks = [(bytes, Unit::Bytes), (flops, Unit::Flops)];
    let peaks: Vec<_> = peaks.iter().filter_map(|&(peak, unit)| Some(rate(peak?, unit))).collect();
    let name = Some(format!("roof: {}", peaks.join(", ")));
    Some(Trace { name, ..Trace::line(Kind::Line, None, points) })
}
