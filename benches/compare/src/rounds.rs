//! Runs each case in a process of its own, and has the processes take turns round by round, so
//! that a slow spell of the machine falls on all of them.
//!
//! A process is also lucky or unlucky for life, in where its data falls in the caches. So there
//! are many short *passes*, each with new processes. A pass has the cases of one shape, so that few
//! idle processes wake up beside the one that is timed.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use crate::builds::Build;
use crate::cases::Case;
use crate::process::{QUEUED_STRIDE, Round};

pub const PASSES: usize = 12;
const TURNS: usize = 24;

/// One process's round in each turn of a pass, or `None` where it sat the turn out.
pub type Pass = Vec<Option<Round>>;
pub type Measured<'a> = HashMap<(&'a str, Build), Vec<Pass>>;

pub fn measure<'a>(cases: &[(&'a Case, Build)], passes: usize) -> Measured<'a> {
    let mut measured = Measured::new();
    let shapes = cases.chunk_by(|a, b| a.0.shape.name == b.0.shape.name);
    for (cases, pass) in shapes.flat_map(|cases| (0..passes).map(move |pass| (cases, pass))) {
        // One core may be slower than the other, and going first may help or harm. Four passes
        // give every case the same share of each.
        let core = if pass % 2 == 0 { "first" } else { "second" };
        let start = |&(case, build)| Runner::start(case, build, core);
        let mut runners: Vec<_> = cases.iter().map(start).collect();
        if pass % 4 >= 2 {
            runners.reverse();
        }
        for turn in 0..TURNS {
            runners.iter_mut().for_each(|runner| runner.take_turn(turn));
        }
        for mut runner in runners {
            // Waiting closes its stdin, upon which it checks the count and ends.
            assert!(runner.child.wait().unwrap().success(), "{} failed", runner.case.name);
            measured.entry((&runner.case.name, runner.build)).or_default().push(runner.rounds);
        }
    }
    measured
}

struct Runner<'a> {
    case: &'a Case,
    build: Build,
    child: Child,
    answers: BufReader<ChildStdout>,
    rounds: Pass,
}

impl<'a> Runner<'a> {
    fn start(case: &'a Case, build: Build, core: &str) -> Self {
        let mut command = build.command();
        command.args(["--case", &case.name, core]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut runner = Self { case, build, child, answers, rounds: Vec::new() };
        runner.read_line();
        runner
    }

    fn take_turn(&mut self, turn: usize) {
        let plays = !self.case.queued || turn.is_multiple_of(QUEUED_STRIDE);
        let round = plays.then(|| {
            writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
            let line = self.read_line();
            let (caller, cpu) = line.trim().split_once(' ').unwrap();
            Round { caller: caller.parse().unwrap(), cpu: cpu.parse().unwrap() }
        });
        self.rounds.push(round);
    }

    fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.answers.read_line(&mut line).unwrap() > 0, "{} failed", self.case.name);
        line
    }
}
