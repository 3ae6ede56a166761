//! The command-line tool: a thin shell over the analysis and the reports.

mod allocator;
mod bad_input;
mod bench;
mod diff;
mod gate;
mod input;
mod live;
mod merge;
mod output;
mod peak;
mod process;
mod ps;
mod recording;
mod report;
mod roll_call;
mod run;
mod set;
mod show;
#[cfg(unix)]
mod signals;
mod source;
mod symbols;
mod top;
mod trace;
mod values;
mod why;

use std::process::ExitCode;

use clap::Parser;

pub use self::allocator::Allocator;
use crate::tool::bad_input::BadInput;

/// Look into running programs, and read, explain, merge, watch and compare their snapshots.
///
/// A snapshot is the file that a program writes with TRACING_LATENCY_OUTPUT=FILE.json.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 on success, 1 for a regression, 2 for bad input.")]
enum Command {
    Run(Box<run::Run>),
    Report(report::Report),
    Why(why::Why),
    Trace(trace::Trace),
    Ps(ps::Ps),
    Set(set::Set),
    Merge(merge::Merge),
    Diff(diff::Diff),
    Bench(Box<bench::Bench>),
    Top(top::Top),
    Peak(peak::Peak),
}

/// Runs the `tracing-latency` program.
pub fn main() -> ExitCode {
    let result = match Command::parse() {
        Command::Run(run) => run.run(),
        Command::Report(report) => report.run(),
        Command::Why(why) => why.run(),
        Command::Trace(trace) => trace.run(),
        Command::Ps(ps) => ps.run(),
        Command::Set(set) => set.run(),
        Command::Merge(merge) => merge.run(),
        Command::Diff(diff) => diff.run(),
        Command::Bench(bench) => bench.run(),
        Command::Top(top) => top.run(),
        Command::Peak(peak) => peak.run(),
    };
    result.unwrap_or_else(|BadInput(why)| {
        output::say(why);
        ExitCode::from(BadInput::STATUS)
    })
}
