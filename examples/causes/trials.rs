//! Runs the service with each cause and many seeds, and counts how often the findings are right.
//!
//! Each run's snapshot stays in a folder beside this program. A run that has one is not repeated, so
//! a change to the analysis is judged in seconds. Delete the folder to measure again.

use std::error::Error;
use std::process::Command;

use tracing_latency::{Finding, FindingKind as Kind, Snapshot};

use crate::plan::{CAUSES, Cause, Plan};

/// Tries seeds `0..count` of the causes that are named, or of all.
pub fn run(count: u64, only: &[String]) -> Result<(), Box<dyn Error>> {
    only.iter().try_for_each(|name| Cause::named(name).map(drop))?;
    for (name, cause) in CAUSES.iter().filter(|it| only.is_empty() || only.contains(&it.0.into())) {
        let mut right = 0;
        for seed in 0..count {
            let mut findings = snapshot(name, seed)?.findings();
            findings.retain(|finding| finding.span() == "request" || *cause == Cause::Nothing);
            if is_right(&Plan::new(*cause, seed), &findings) {
                right += 1;
            } else {
                println!("  wrong with seed {seed}:");
                findings.iter().for_each(|finding| println!("    {}", finding.text()));
            }
        }
        println!("{name}: right in {right} of {count}");
    }
    Ok(())
}

fn snapshot(cause: &str, seed: u64) -> Result<Snapshot, Box<dyn Error>> {
    let program = std::env::current_exe()?;
    let folder = program.with_file_name("trials");
    let file = folder.join(format!("{cause}-{seed}.json"));
    if !file.exists() {
        std::fs::create_dir_all(folder)?;
        let mut command = Command::new(program);
        command.envs([("TRACING_LATENCY", "1"), ("TRACING_LATENCY_FIELDS", "*")]);
        command.env("TRACING_LATENCY_OUTPUT", &file).args([cause, &seed.to_string()]).status()?;
    }
    Ok(Snapshot::from_json(&std::fs::read_to_string(file)?)?)
}

/// The planted cause is in the first two findings, and the first blames no healthy span.
fn is_right(plan: &Plan, findings: &[Finding]) -> bool {
    let pick = |first, second| if plan.second { second } else { first };
    let tenant = format!("tenant={}", plan.slow_tenant);
    let (planted, slow_span): (&[_], _) = match plan.cause {
        Cause::Query => (&[(Kind::Child, pick("load_cart", "load_item"))], None),
        Cause::Together => (&[(Kind::Child, pick("fetch_price", "fetch_stock"))], None),
        Cause::ManyQueries => (&[(Kind::Calls, "load_item")], None),
        Cause::Compute => (&[(Kind::Cpu, pick("parse", "render"))], None),
        Cause::Tenant => (&[(Kind::Field, &*tenant)], Some("load_cart")),
        Cause::Payload => (&[(Kind::Field, "bytes=")], Some("load_item")),
        Cause::Pool => (&[(Kind::Overlap, "reindex")], None),
        Cause::Mutex => (&[(Kind::Blocked, "cache_get"), (Kind::Overlap, "refresh_cache")], None),
        Cause::Sleep => (&[(Kind::Executor, "write_log")], Some("write_log")),
        Cause::Unspanned => (&[(Kind::Executor, "")], None),
        Cause::Rivals => (&[(Kind::Starved, "")], None),
        Cause::GiveUp => (&[(Kind::Cancelled, pick("fetch_price", "fetch_stock"))], None),
        Cause::Wait => (&[(Kind::Waiting, "checkout")], None),
        Cause::Nothing => return findings.iter().all(is_plain),
    };
    let is = |finding: &Finding, &(kind, subject): &(Kind, &str)| {
        let found = finding.subject().unwrap_or_default();
        finding.kind() == kind
            && (found == subject || subject.ends_with('=') && found.starts_with(subject))
    };
    let is_fair = |first: &Finding| {
        planted.iter().any(|it| is(first, it))
            || slow_span.is_some() && first.subject() == slow_span
    };
    planted.iter().all(|it| findings.iter().take(2).any(|finding| is(finding, it)))
        && findings.first().is_some_and(is_fair)
}

/// It says where the time went, and names no cause.
fn is_plain(finding: &Finding) -> bool {
    matches!(finding.kind(), Kind::Child | Kind::Waiting)
}
