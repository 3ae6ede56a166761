//! A diff for scripts.

use std::io::{self, Write};

use serde::Serialize;

use super::wording::{checks, verdict};
use crate::analysis::diff::{Bound, Check, Comparison, Diff, Metric, Outcome, Side};
use crate::{Losses, Summary};

#[derive(Serialize)]
struct Report<'a> {
    format: &'static str,
    version: u32,
    passed: bool,
    verdict: String,
    limits: &'a [String],
    before: Runs<'a>,
    after: Runs<'a>,
    checks: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Runs<'a> {
    runs: usize,
    losses: &'a Losses,
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    target: &'a str,
    metric: String,
    unit: String,
    before: Option<f64>,
    after: Option<f64>,
    before_count: u64,
    after_count: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    before_cancelled: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_cancelled: Option<u64>,
    change: Option<f64>,
    noise: Option<f64>,
    limit: Option<f64>,
    budget: Option<f64>,
    outcome: Outcome,
    failed: bool,
}

pub(super) fn write(diff: &Diff, out: &mut dyn Write) -> io::Result<()> {
    let report = Report {
        format: "tracing-latency-diff",
        version: 1,
        passed: diff.passed(),
        verdict: verdict(diff),
        limits: &diff.limits,
        before: runs(&diff.before),
        after: runs(&diff.after),
        checks: checks(diff).map(line).collect(),
    };
    serde_json::to_writer_pretty(&mut *out, &report)?;
    writeln!(out)
}

fn runs(side: &Side) -> Runs<'_> {
    Runs { runs: side.runs, losses: &side.all.losses }
}

fn line<'a>((span, check): (&'a Comparison, &Check)) -> Line<'a> {
    let (limit, budget) = match check.bound {
        Some(Bound::Change(limit)) => (Some(limit), None),
        Some(Bound::Budget(budget)) => (None, Some(budget)),
        None => (None, None),
    };
    let cancelled = |side: &Option<Summary>| {
        side.as_ref().map(|span| span.cancelled().count()).filter(|&calls| calls > 0)
    };
    Line {
        name: &span.name,
        target: span.after.as_ref().or(span.before.as_ref()).map_or("", |side| side.target()),
        metric: check.metric.to_string(),
        unit: match check.metric {
            Metric::Time(..) => "ns".into(),
            rate @ Metric::Throughput(_) => rate.to_string(),
        },
        before: check.before,
        after: check.after,
        before_count: check.counts[0],
        after_count: check.counts[1],
        before_cancelled: cancelled(&span.before),
        after_cancelled: cancelled(&span.after),
        change: check.change,
        noise: check.noise,
        limit,
        budget,
        outcome: check.outcome,
        failed: check.fails(),
    }
}
