//! Prints the costs and the ratios, as Markdown.

use crate::builds::Build;
use crate::cases::Case;
use crate::figures::{Figure, Measure};
use crate::limits::Ratio;
use crate::rounds::Measured;

/// A table for each shape that was measured.
pub fn print_costs(cases: &[Case], measured: &Measured) {
    let cases: Vec<_> =
        cases.iter().filter(|case| measured.contains_key(&(&case.name, Build::Ours))).collect();
    for cases in cases.chunk_by(|a, b| a.shape.name == b.shape.name) {
        println!("\nNanoseconds per span, as median (fastest), for {}:\n", cases[0].shape.about);
        println!(
            "| case | what | whole | added | added CPU | release: added | release: added CPU |"
        );
        println!("|---|---|--:|--:|--:|--:|--:|");
        for case in cases {
            let columns = [
                (Build::Ours, Measure::Whole),
                (Build::Ours, Measure::Added),
                (Build::Ours, Measure::AddedCpu),
                (Build::Release, Measure::Added),
                (Build::Release, Measure::AddedCpu),
            ];
            let cells = columns.map(|(build, measure)| {
                let figure = Figure::of(measured, case, build, measure);
                figure.map_or(String::new(), |it| format!("{:.1} ({:.1})", it.median(), it.fastest))
            });
            println!("| {} | {} | {} |", case.name, case.about, cells.join(" | "));
        }
    }
}

/// Prints the ratios whose two sides were both measured.
pub fn print_ratios(title: &str, ratios: &[Ratio], cases: &[Case], measured: &Measured) {
    let rows: Vec<_> = ratios.iter().filter_map(|ratio| row(ratio, cases, measured)).collect();
    if !rows.is_empty() {
        println!("\n| {title} | of | limit | median | | fastest | |");
        println!("|---|---|--:|--:|---|--:|---|\n{}", rows.join("\n"));
    }
}

fn row(ratio: &Ratio, cases: &[Case], measured: &Measured) -> Option<String> {
    let Ratio { case, base: (base, build), measure, limit } = ratio;
    let read = |name: &str, build| {
        Figure::of(measured, cases.iter().find(|case| case.name == name)?, build, *measure)
    };
    let figure = read(case, Build::Ours)?.divided_by(&read(base, *build)?);
    let (median, margin, fastest) = (figure.median(), figure.margin(), figure.fastest);
    let [by_median, by_fastest] = [median, fastest]
        .map(|value| limit.map_or("", |limit| if value <= limit { "met" } else { "missed" }));
    let base = if *build == Build::Release { "release" } else { base };
    let measure = match measure {
        Measure::Whole => "whole",
        Measure::Added => "added",
        Measure::AddedCpu => "added CPU",
    };
    let limit = limit.map(|limit| limit.to_string()).unwrap_or_default();
    Some(format!(
        "| {case} / {base} | {measure} | {limit} | {median:.2} ± {margin:.2} | {by_median} \
         | {fastest:.2} | {by_fastest} |"
    ))
}
