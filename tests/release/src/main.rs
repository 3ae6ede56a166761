//! Runs seeded random programs on today's crate and on release e693eac, and compares their numbers.
//!
//! `.ci/release numbers` runs every suite. `.ci/release numbers SUITE [SEED | FIRST..END]` runs one,
//! with other seeds if they are given. A program that fails is cut down and printed.

mod futures;
mod generate;
mod json;
mod manual_clock;
mod program;
mod real_clocks;
mod run;
mod stdout;
mod versions;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::Value;

use self::generate::{Shape, generate};
use self::json::Tail;
use self::manual_clock::Way;
use self::program::Program;
use self::real_clocks::Outside;
use self::versions::Clock;

#[derive(Debug, Clone, Copy)]
enum Check {
    Manual(Way, Tail),
    Real(Clock, Outside),
}

const MANUAL: &[Check] =
    &[Check::Manual(Way::Layer, Tail::Sampled), Check::Manual(Way::Subscriber, Tail::Sampled)];
const WITH_TAIL: &[Check] =
    &[Check::Manual(Way::Layer, Tail::Exact), Check::Manual(Way::Subscriber, Tail::Exact)];
const REAL: &[Check] = &[
    Check::Real(Clock::Counter, Outside::Release),
    Check::Real(Clock::Counter, Outside::Today),
    Check::Real(Clock::Os, Outside::Release),
    Check::Real(Clock::Os, Outside::Today),
];

struct Suite {
    name: &'static str,
    checks: &'static [Check],
    shape: Shape,
    seeds: Range<u64>,
    /// The least that the busiest name of some program must reach, or the suite proves too little.
    calls_of_a_name: u64,
}

const SUITES: &[Suite] = &[
    Suite {
        name: "short",
        checks: MANUAL,
        shape: Shape {
            steps: 200,
            pause_bits: &[3, 10, 20, 30, 46],
            least_pause_ns: 1,
            has_futures: true,
        },
        seeds: 0..500,
        calls_of_a_name: 10,
    },
    Suite {
        name: "tail",
        checks: WITH_TAIL,
        // The tail passes over some calls that are under 4 µs, or whose duration is common.
        shape: Shape { steps: 120, pause_bits: &[20, 28], least_pause_ns: 5000, has_futures: true },
        seeds: 0..300,
        calls_of_a_name: 5,
    },
    Suite {
        name: "long",
        // Our subscriber now ends a call that has lain idle for 100 ms and that only its children keep
        // open, where the release left it in flight. So it runs the next suite, which never waits so long.
        checks: &[Check::Manual(Way::Layer, Tail::Sampled)],
        shape: Shape {
            steps: 80_000,
            pause_bits: &[5, 10, 16, 30],
            least_pause_ns: 1,
            has_futures: true,
        },
        seeds: 0..10,
        calls_of_a_name: 2000,
    },
    Suite {
        name: "long-quick",
        checks: &[Check::Manual(Way::Subscriber, Tail::Sampled)],
        shape: Shape {
            steps: 80_000,
            pause_bits: &[5, 10, 12],
            least_pause_ns: 1,
            has_futures: true,
        },
        seeds: 0..10,
        calls_of_a_name: 2000,
    },
    Suite {
        name: "real-short",
        checks: REAL,
        // Pauses of milliseconds make the gap between the two layers small beside a call's time.
        shape: Shape { steps: 100, pause_bits: &[10, 21], least_pause_ns: 1, has_futures: false },
        seeds: 0..20,
        calls_of_a_name: 5,
    },
    Suite {
        name: "real-long",
        checks: REAL,
        shape: Shape { steps: 40_000, pause_bits: &[10], least_pause_ns: 1, has_futures: false },
        seeds: 0..4,
        calls_of_a_name: 1000,
    },
];

/// The fields that the snapshots must have between them, as a sign that the programs reach the odd
/// cases. The first eight are losses.
const FIELDS: &[&str] = &[
    "bad_work",
    "label_overflow",
    "name_overflow",
    "never_exited",
    "path_overflow",
    "text_cut",
    "unmatched_exit",
    "work_overflow",
    "cancelled",
    "late_closes",
    "reuses",
    "scheduled",
    "timeline",
    "untracked_ns",
    "waiting_ns",
];

/// Kept and not printed, so that a program that causes one is cut down like any other that fails.
static FIRST_PANIC: Mutex<Option<String>> = Mutex::new(None);

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let result = match arguments.split_first() {
        None => run_every_suite(),
        Some((name, seeds)) => run_one_suite(name, seeds.first()),
    };
    // On stderr, since stdout is taken for the recorders' reports.
    result.inspect_err(|why| eprintln!("{why}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run_every_suite() -> Result<(), String> {
    let mut fields = BTreeSet::new();
    for suite in SUITES {
        let seen = suite.run(suite.seeds.clone())?;
        if seen.calls_of_a_name < suite.calls_of_a_name {
            return Err(format!("{}: no name had {} calls", suite.name, suite.calls_of_a_name));
        }
        fields.extend(seen.fields);
    }
    let missing = FIELDS.iter().find(|&&field| !fields.contains(field));
    missing.map_or(Ok(()), |field| Err(format!("no snapshot had {field}")))
}

fn run_one_suite(name: &str, seeds: Option<&String>) -> Result<(), String> {
    let names = Vec::from_iter(SUITES.iter().map(|suite| suite.name)).join(", ");
    let suite = SUITES.iter().find(|suite| suite.name == name);
    let suite = suite.ok_or(format!("there is no suite {name:?}; use one of {names}"))?;
    let number = |text: &str| text.parse::<u64>().map_err(|_| format!("{text:?} is not a seed"));
    let seeds = match seeds.map(|text| (text, text.split_once(".."))) {
        None => suite.seeds.clone(),
        Some((_, Some((first, end)))) => number(first)?..number(end)?,
        Some((only, None)) => number(only)?..number(only)?.saturating_add(1),
    };
    suite.run(seeds).map(drop)
}

/// How much a suite's programs did.
#[derive(Default)]
struct Seen {
    steps: usize,
    snapshots: usize,
    calls_of_a_name: u64,
    fields: BTreeSet<&'static str>,
}

impl Suite {
    fn run(&self, seeds: Range<u64>) -> Result<Seen, String> {
        let (start, mut seen) = (Instant::now(), Seen::default());
        for seed in seeds.clone() {
            let program = generate(seed, self.shape);
            for &check in self.checks {
                let snapshots = check.run(&program).map_err(|why| {
                    let report = check.explain(program.clone(), why);
                    format!("{report}\n\nTo run it again: .ci/release numbers {} {seed}", self.name)
                })?;
                seen.steps += program.steps.len();
                snapshots.iter().for_each(|snapshot| seen.add(snapshot));
            }
        }
        let Seen { steps, snapshots, calls_of_a_name, .. } = seen;
        eprintln!(
            "{}: seeds {seeds:?} agree, in {steps} steps and {snapshots} snapshots, with up to \
             {calls_of_a_name} calls of a name ({:.1?})",
            self.name,
            start.elapsed()
        );
        Ok(seen)
    }
}

impl Seen {
    fn add(&mut self, snapshot: &Value) {
        let names = snapshot["names"].as_object().unwrap().values();
        let calls = names.map(|name| name["started"].as_u64().unwrap());
        self.calls_of_a_name = calls.fold(self.calls_of_a_name, u64::max);
        self.add_fields(snapshot);
        self.snapshots += 1;
    }

    fn add_fields(&mut self, value: &Value) {
        for (field, value) in value.as_object().into_iter().flatten() {
            self.fields.extend(FIELDS.iter().find(|&wanted| wanted == field));
            self.add_fields(value);
        }
        value.as_array().into_iter().flatten().for_each(|value| self.add_fields(value));
    }
}

impl Check {
    fn run(self, program: &Program) -> Result<Vec<Value>, String> {
        panic::set_hook(Box::new(|panic| {
            FIRST_PANIC.lock().unwrap().get_or_insert(panic.to_string());
        }));
        let result = panic::catch_unwind(|| match self {
            Self::Manual(way, tail) => manual_clock::compare(program, way, tail),
            Self::Real(clock, outside) => real_clocks::compare(program, clock, outside),
        });
        drop(panic::take_hook());
        match FIRST_PANIC.lock().unwrap().take() {
            Some(panic) => Err(format!("the run, a thread {panic}")),
            None => result.expect("the hook has seen any panic"),
        }
    }

    /// Takes steps out of a failing program for as long as it still fails, and describes the rest.
    fn explain(self, mut program: Program, mut why: String) -> String {
        const PATIENCE: Duration = Duration::from_secs(30);
        const MOST_LINES: usize = 60;

        let (start, mut size) = (Instant::now(), program.steps.len() / 2);
        while size > 0 && start.elapsed() < PATIENCE {
            let (before, mut end) = (program.steps.len(), program.steps.len());
            while end > 0 && start.elapsed() < PATIENCE {
                let (mut shorter, from) = (program.clone(), end.saturating_sub(size));
                shorter.steps.drain(from..end);
                if let Err(still) = self.run(&shorter) {
                    (program, why) = (shorter, still);
                }
                end = from;
            }
            if size > 1 || program.steps.len() == before {
                size /= 2;
            }
        }
        let Program { settings, steps } = program;
        let mut lines =
            vec![format!("{self:?} fails with {settings:?}, in {} steps:", steps.len())];
        lines.extend(steps.iter().take(MOST_LINES).map(|step| {
            format!("  thread {}: {:?}, then {} ns", step.thread, step.action, step.then_ns)
        }));
        lines.push(format!("\nIn {}", Vec::from_iter(why.lines().take(MOST_LINES)).join("\n")));
        lines.join("\n")
    }
}
