//! Runs each case in a process of its own, and has the processes take turns round by round, so
//! that a slow spell of the machine falls on all of them.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::Barrier;
use std::time::Instant;

use crate::cases::Case;
use crate::{median, this_program};

const CALLS: u64 = 200_000;
const ROUNDS: usize = 15;
const PROCESSES: usize = 3;

/// Nanoseconds per call.
#[derive(Clone, Copy)]
pub struct Cost {
    /// The median round of the best process. Limits are judged by this.
    pub median: f64,
    /// The fastest round of all, which other load on the machine disturbs least.
    pub fastest: f64,
}

pub fn measure(cases: &[&Case]) -> HashMap<&'static str, Cost> {
    let mut best = HashMap::new();
    for _ in 0..PROCESSES {
        let mut runners: Vec<_> = cases.iter().map(|case| Runner::start(case)).collect();
        let mut times = vec![Vec::new(); cases.len()];
        for _ in 0..=ROUNDS {
            times.iter_mut().zip(&mut runners).for_each(|(times, one)| times.push(one.round()));
        }
        for ((case, runner), times) in cases.iter().zip(runners).zip(times) {
            runner.finish(case);
            // The first round only warms up.
            let times = &times[1..];
            let best =
                best.entry(case.name).or_insert(Cost { median: f64::MAX, fastest: f64::MAX });
            best.median = best.median.min(median(times.to_vec()));
            best.fastest = times.iter().copied().fold(best.fastest, f64::min);
        }
    }
    best
}

struct Runner {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Runner {
    fn start(case: &Case) -> Self {
        let mut command = this_program(["--case", case.name]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn round(&mut self) -> f64 {
        writeln!(self.child.stdin.as_ref().unwrap(), "{CALLS}").unwrap();
        let mut answer = String::new();
        self.answers.read_line(&mut answer).unwrap();
        answer.trim().parse().unwrap()
    }

    fn finish(mut self, case: &Case) {
        assert!(self.child.wait().unwrap().success(), "{} failed", case.name);
    }
}

/// The child's side: for each number on stdin, makes that many calls and prints their cost.
pub fn serve(case: &Case) {
    let subject = (case.start)();
    let (run, mut made) = (subject.run, 0);
    for line in std::io::stdin().lines() {
        let calls: u64 = line.unwrap().parse().unwrap();
        let together = Barrier::new(case.threads);
        let round = || {
            together.wait();
            let start = Instant::now();
            run(calls);
            start.elapsed().as_nanos() as f64 / calls as f64
        };
        let total: f64 = std::thread::scope(|scope| {
            let others: Vec<_> = (1..case.threads).map(|_| scope.spawn(round)).collect();
            round() + others.into_iter().map(|other| other.join().unwrap()).sum::<f64>()
        });
        (subject.settle)();
        made += calls * case.threads as u64;
        println!("{}", total / case.threads as f64);
    }
    if let Some(counted) = subject.counted {
        assert_eq!(counted(), made, "{} did not count every call", case.name);
    }
}
