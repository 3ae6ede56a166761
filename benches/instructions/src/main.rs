//! Counts under valgrind the instructions that timing adds to a span, and fails if any figure is over
//! 3% above the one in `counts.txt`. With `--save`, it writes today's figures there.
//!
//! The recorder has a manual clock, so what it samples and keeps does not depend on how fast it runs.

mod shapes;

use std::fmt::Write;
use std::process::{Command, ExitCode};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_latency::{ManualClock, Recorder};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry};

use crate::shapes::Shape;

const COUNTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/counts.txt");
const MOST_RISE: f64 = 1.03;
/// As many come first, and are not counted.
const ROUNDS: u32 = 30;
/// Each way in, and the same program without us. So `layer` includes its registry, and `log+layer` does
/// not. `warn` is a log that takes none of the spans.
const WAYS_IN: [(&str, &str); 4] =
    [("init", "nothing"), ("layer", "nothing"), ("log+layer", "log"), ("warn+layer", "warn")];

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => return check(&measure(), &std::fs::read_to_string(COUNTS).unwrap()),
        ["--save"] => std::fs::write(COUNTS, measure()).unwrap(),
        ["run", shape, way_in] => {
            run(shapes::ALL.iter().find(|it| it.name == *shape).unwrap(), way_in)
        }
        _ => {
            eprintln!("usage: instructions [--save]");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

/// Prints how many spans were recorded while instructions were counted.
fn run(shape: &Shape, way_in: &str) {
    let clock = ManualClock::new();
    let builder = Recorder::builder().clock(clock.clone()).filter("trace");
    let recorder = builder.group_by(["route"]).build().unwrap();
    let level = if way_in.starts_with("warn") { LevelFilter::WARN } else { LevelFilter::INFO };
    let log = || fmt::layer().with_writer(std::io::sink).with_filter(level);
    match way_in {
        "init" => recorder.dispatch().init(),
        "layer" => registry().with(recorder.layer()).init(),
        "log" | "warn" => registry().with(log()).init(),
        "log+layer" | "warn+layer" => registry().with(log()).with(recorder.layer()).init(),
        _ => assert_eq!(way_in, "nothing"),
    }
    // Inside a span of the log's, those that only we ask for must leave `Span::current()` to it.
    let _logs_own = (level == LevelFilter::WARN).then(|| tracing::error_span!("outer").entered());
    let mut calls = (shape.start)();
    let [before, after] = [false, true].map(|is_warm| {
        shapes::IS_WARM.store(is_warm, Relaxed);
        for _ in 0..ROUNDS {
            calls(shape.calls_per_round);
            clock.advance(Duration::from_micros(100));
        }
        recorder.snapshot().summaries().iter().map(|name| name.completed()).sum::<u64>()
    });
    println!("{}", after - before);
}

/// The instructions and the spans of one run.
fn count(shape: &Shape, way_in: &str) -> (u64, u64) {
    let profile = tempfile::NamedTempFile::new().unwrap();
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--toggle-collect=*::count_this"])
        .arg(format!("--callgrind-out-file={}", profile.path().display()))
        .arg(std::env::current_exe().unwrap())
        .args(["run", shape.name, way_in])
        .output()
        .expect("valgrind is needed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let profile = std::fs::read_to_string(profile).unwrap();
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
    (total.parse().unwrap(), String::from_utf8(output.stdout).unwrap().trim().parse().unwrap())
}

/// A line for each shape and way in, which ends with its instructions per span.
fn measure() -> String {
    let mut lines = String::new();
    for shape in &shapes::ALL {
        for (way_in, without_us) in WAYS_IN {
            let ((with, spans), (without, _)) = (count(shape, way_in), count(shape, without_us));
            assert!(spans > 0 && with > without, "{} through {way_in} timed nothing", shape.name);
            writeln!(lines, "{:10}{way_in:11}{:5}", shape.name, (with - without) / spans).unwrap();
        }
    }
    lines
}

fn check(today: &str, committed: &str) -> ExitCode {
    fn parse(line: &str) -> (&str, f64) {
        let (case, count) = line.rsplit_once(' ').unwrap();
        (case.trim_end(), count.parse().unwrap())
    }

    let mut result = ExitCode::SUCCESS;
    for line in today.lines() {
        let (case, count) = parse(line);
        let before = committed.lines().map(parse).find(|(other, _)| *other == case);
        let rise = before.map_or(f64::INFINITY, |(_, before)| count / before);
        println!("{line}  {rise:.3} of the committed figure");
        if rise > MOST_RISE {
            result = ExitCode::FAILURE;
        }
    }
    if result == ExitCode::FAILURE {
        eprintln!("a span takes over 3% more instructions; if that is meant, run this with --save");
    }
    result
}
