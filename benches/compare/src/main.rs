//! What tracing-latency costs, beside its peers and its last release. The method is in
//! `docs/performance.md`, and `--help` lists what can be run. It needs Linux and two cores.

mod bounds;
mod builds;
mod cases;
mod figures;
mod groups;
mod os;
mod process;
#[cfg(feature = "otlp")]
mod receiver;
mod rounds;
mod shapes;
mod studies;
mod tables;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use bounds::BOUNDS;
use builds::Build;
use cases::Case;
use os::Core;
use studies::STUDIES;

const USAGE: &str = "\
compare [OPTIONS] [NAME...]    runs those groups, cases and studies; with no name, all of them
compare --loop CASE [SECONDS]  runs one case in this process without a break, for a profiler
compare --build-release        only builds this program against the release

  --passes N    measures with N fresh processes of each case (12). Best a multiple of 4; 4 is quick
  --no-release  leaves the release out
  --usual-size  runs the studies of bounds only at their usual size

A case is a tool and a shape, as `layer-request`. On the empty span it is the tool alone, as `layer`.
It brings its baseline and the release's same case with it. Those about export need `--features otlp`.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    match dispatch(&arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("compare: {error}");
            ExitCode::from(2)
        }
    }
}

fn dispatch(arguments: &[&str]) -> Result<(), String> {
    let cases = cases::all();
    let case = |name| cases.iter().find(|case| case.name == name).ok_or_else(|| unknown(name));
    match *arguments {
        ["--help" | "-h"] => print_help(&cases),
        ["--build-release"] => builds::build_release()?,
        ["--loop", name] => process::run_in_a_loop(case(name)?, Duration::from_secs(5)),
        ["--loop", name, seconds] => {
            process::run_in_a_loop(case(name)?, Duration::from_secs(number(seconds)? as u64));
        }
        // This program starts itself with the next three.
        ["--case", name, core] => {
            process::serve(case(name)?, if core == "first" { Core::First } else { Core::Second });
        }
        ["--study", name, ref rest @ ..] => {
            STUDIES.iter().filter(|study| study.0 == name).for_each(|study| study.1(rest));
        }
        ["--bound", name, variant, things, calls] => {
            bounds::serve(name, variant, number(things)? as u64, number(calls)? as u64);
        }
        _ => run(&cases, &Options::parse(arguments, &cases)?)?,
    }
    Ok(())
}

struct Options {
    /// Cases and studies.
    chosen: Vec<String>,
    passes: usize,
    with_release: bool,
    usual_size: bool,
}

impl Options {
    fn parse(arguments: &[&str], cases: &[Case]) -> Result<Self, String> {
        let mut options =
            Self { chosen: vec![], passes: rounds::PASSES, with_release: true, usual_size: false };
        let (groups, known) = (groups::all(cases), every_name(cases));
        let mut arguments = arguments.iter().copied();
        while let Some(argument) = arguments.next() {
            match argument {
                "--passes" => options.passes = number(arguments.next().unwrap_or_default())?,
                "--no-release" => options.with_release = false,
                "--usual-size" => options.usual_size = true,
                name if known.iter().any(|known| known == name) => options.chosen.push(name.into()),
                name => match groups.iter().find(|group| group.0 == name) {
                    Some((_, members)) => options.chosen.extend_from_slice(members),
                    None => return Err(unknown(name)),
                },
            }
        }
        if options.chosen.is_empty() {
            options.chosen = known;
        }
        Ok(options)
    }
}

fn run(cases: &[Case], options: &Options) -> Result<(), String> {
    if cfg!(debug_assertions) {
        return Err("build with --release, or the figures mean nothing".to_owned());
    }
    let chosen: Vec<_> = options.chosen.iter().map(String::as_str).collect();
    let processes = groups::processes(cases, &chosen, options.with_release);
    let bounds: Vec<_> = BOUNDS.iter().filter(|bound| chosen.contains(&bound.name)).collect();
    let compares = processes.iter().any(|&(_, build)| build == Build::Release);
    if compares || (options.with_release && !bounds.is_empty()) {
        builds::build_release().map_err(|error| {
            format!("cannot build against {}: {error}. Try --no-release", builds::RELEASE)
        })?;
    }

    let (start, others_before) = (Instant::now(), os::cpu_seconds_of_others());
    tables::print(cases, &rounds::measure(&processes, options.passes));
    for bound in bounds {
        bounds::print(bound, options.with_release, options.usual_size);
    }
    for (name, _) in STUDIES.iter().filter(|study| chosen.contains(&study.0)) {
        println!("\n{name}:");
        let status = Build::Ours.command().args(["--study", name]).status().unwrap();
        assert!(status.success(), "{name} failed");
    }
    let seconds = start.elapsed().as_secs_f64();
    let others = (100.0 * (os::cpu_seconds_of_others() - others_before) / seconds).max(0.0);
    println!("\nThis took {seconds:.0} s, in which other programs used {others:.0}% of a core.");
    Ok(())
}

fn every_name(cases: &[Case]) -> Vec<String> {
    let studies = BOUNDS.iter().map(|bound| bound.name).chain(STUDIES.iter().map(|study| study.0));
    cases.iter().map(|case| case.name.clone()).chain(studies.map(String::from)).collect()
}

fn print_help(cases: &[Case]) {
    let groups: Vec<_> = groups::all(cases).iter().map(|group| group.0).collect();
    println!("{USAGE}\n\nGroups: {}", groups.join(" "));
    println!("\nCases and studies: {}", every_name(cases).join(" "));
}

fn unknown(name: &str) -> String {
    format!("{name:?} is not known here; --help lists what is")
}

fn number(text: &str) -> Result<usize, String> {
    text.parse().ok().filter(|&n| n > 0).ok_or_else(|| format!("{text:?} is not a number above 0"))
}
