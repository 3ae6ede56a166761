//! What tracing-latency costs, beside its peers. The method is in `docs/performance.md`.
//!
//! With no arguments everything runs. Otherwise each argument names a case or a study. Those about
//! export need `--features otlp`.

mod cases;
mod limits;
#[cfg(feature = "otlp")]
mod receiver;
mod rounds;
mod studies;

use std::process::{Command, ExitCode};

use cases::Case;
use rounds::Cost;
use studies::STUDIES;

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let cases = cases::all();
    match arguments[..] {
        ["--case", name] => cases.iter().filter(|case| case.name == name).for_each(rounds::serve),
        ["--study", name, ref rest @ ..] => {
            STUDIES.iter().filter(|study| study.0 == name).for_each(|study| study.1(rest));
        }
        _ => return run(&cases, &arguments),
    }
    ExitCode::SUCCESS
}

fn run(cases: &[Case], names: &[&str]) -> ExitCode {
    let known = || cases.iter().map(|case| case.name).chain(STUDIES.iter().map(|study| study.0));
    if let Some(unknown) = names.iter().find(|&&name| !known().any(|known| known == name)) {
        eprintln!("{unknown:?} is not one of: {}", known().collect::<Vec<_>>().join(" "));
        return ExitCode::from(2);
    }
    let chosen = |name| names.is_empty() || names.contains(&name);

    let cases: Vec<_> = cases.iter().filter(|case| chosen(case.name)).collect();
    if !cases.is_empty() {
        let costs = rounds::measure(&cases);
        println!("| case | what is called | ns per call | fastest |\n|---|---|--:|--:|");
        for case in cases {
            let Cost { median, fastest } = costs[case.name];
            println!("| {} | {} | {median:.1} | {fastest:.1} |", case.name, case.about);
        }
        limits::print(&costs);
    }
    for (name, _) in STUDIES.iter().filter(|study| chosen(study.0)) {
        println!("\n{name}:");
        assert!(this_program(["--study", name]).status().unwrap().success(), "{name} failed");
    }
    ExitCode::SUCCESS
}

/// This program again, with none of the caller's settings for us or for a peer.
fn this_program<'a>(arguments: impl IntoIterator<Item = &'a str>) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(arguments).env_clear().env("HOTPATH_METRICS_SERVER_OFF", "1");
    command
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
