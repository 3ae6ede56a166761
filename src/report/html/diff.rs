//! A diff as a web page: the verdict, both curves of each span, and every check.

use std::collections::BTreeMap;
use std::io::{self, Write};

use maud::{Markup, html};
use serde::Serialize;

use super::blocks;
use super::page::{Chapter, Page};
use super::shape::{CURVE_PERCENTILES, Curve};
use crate::analysis::diff::{Check, Comparison, Diff, Metric, Statistic};
use crate::report::diff::wording;
use crate::report::document::{Block, Detail};
use crate::report::text::plain;
use crate::snapshot::Measure;
use crate::{Distribution, Summary};

/// What `assets/diff.js` reads.
#[derive(Serialize)]
struct Data {
    percentiles: &'static [f64],
    /// Those of the spans that fail come first.
    pairs: Vec<Pair>,
}

/// One measure of one span.
#[derive(Serialize)]
struct Pair {
    title: String,
    fails: bool,
    /// The percentiles that were checked, those that fail first.
    checked: Vec<f64>,
    before: Option<Curve>,
    after: Option<Curve>,
}

pub(in crate::report) fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let mut findings = wording::section(diff, Detail::Full).blocks;
    let table = findings.iter().position(|block| matches!(block, Block::Table(_)));
    let checks = findings.split_off(table.unwrap_or(findings.len()));
    let pairs: Vec<_> = diff.spans.iter().flat_map(pairs).collect();

    let mut chapters = vec![Chapter::new("Verdict", verdict(diff, &findings))];
    if !pairs.is_empty() {
        chapters.push(Chapter::new("Checks", blocks::all(&checks)));
        chapters.push(Chapter::new("Curves", curves()).needing_scripts());
    }
    let [before, after] = [&diff.before.all, &diff.after.all].map(super::provenance);
    let page = Page {
        title: "Latency diff".into(),
        introduction: html! {
            p { b { "Before. " } (plain(&before)) }
            p { b { "After. " } (plain(&after)) }
        },
        chapters,
        scripts: &[include_str!("assets/diff.js")],
    };
    page.write(&Data { percentiles: CURVE_PERCENTILES, pairs }, out)
}

/// The first of `findings` is the result in one line.
fn verdict(diff: &Diff, findings: &[Block]) -> Markup {
    // A pass that judged nothing is no reason for green.
    let held = wording::verdict(diff).starts_with("PASS:");
    html! {
        .card.verdict.passed[held].failed[!diff.passed()] {
            (blocks::all(findings))
            @if !diff.limits.is_empty() {
                p.small { "Limits: " @for limit in &diff.limits { code { (plain(limit)) } " " } }
            }
        }
    }
}

fn curves() -> Markup {
    html! {
        .controls {
            input #search type="search" placeholder="Search names" aria-label="Search names"
                autocomplete="off" spellcheck="false";
            span #pair-count role="status" {}
        }
        #pairs .charts {}
    }
}

/// One for each measure that the span was checked on.
fn pairs(span: &Comparison) -> impl Iterator<Item = Pair> {
    let mut by_measure: BTreeMap<_, Vec<&Check>> = BTreeMap::new();
    for check in &span.checks {
        by_measure.entry(subject(check.metric).0).or_default().push(check);
    }
    by_measure.into_iter().filter_map(|(measure, mut checks)| {
        checks.sort_by_key(|check| !check.fails());
        let curve = |name, side: &Option<Summary>| {
            let parts = side.as_ref()?.measures().filter(|&(each, ..)| each == measure);
            Curve::new(name, &Distribution::merged(parts.map(|(.., samples)| samples)))
        };
        let pair = Pair {
            title: match measure {
                Measure::Wall => plain(&span.title),
                other => format!("{} ({other})", plain(&span.title)),
            },
            fails: checks.iter().any(|check| check.fails()),
            checked: checks.iter().filter_map(|check| subject(check.metric).1).collect(),
            before: curve("before", &span.before),
            after: curve("after", &span.after),
        };
        (pair.before.is_some() || pair.after.is_some()).then_some(pair)
    })
}

/// The curve that shows a metric, and the percentile on it, if it is one.
fn subject(metric: Metric) -> (Measure, Option<f64>) {
    match metric {
        Metric::Time(measure, Statistic::Percentile(percentile)) => (measure, Some(percentile)),
        Metric::Time(measure, _) => (measure, None),
        Metric::Throughput(_) => (Measure::Wall, None),
    }
}
