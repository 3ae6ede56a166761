use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ChildStdout, Stdio};
use std::time::Duration;

use libc::{SIGINT, SIGTERM, SIGUSR1};
use tracing_latency::{Recorder, Snapshot};

use crate::stage::{Outcome, Stage};

/// What the other tests run: it records one call, then lives until its input ends.
#[test]
#[ignore = "a program for the other tests"]
fn program() {
    Recorder::global().record("call", Duration::from_millis(3));
    println!("ready");
    std::io::stdin().read_to_end(&mut Vec::new()).unwrap();
}

/// Folded stacks, such as the file that `run` adds to the outputs, are empty without a span or scope.
#[test]
#[ignore = "a program for the other tests"]
fn program_with_a_scope() {
    tracing_latency::scope!("step");
    program();
}

/// Makes this executable run [`program`].
pub const AS_PROGRAM: [&str; 4] =
    ["--exact", "run_stands_aside::program", "--ignored", "--nocapture"];

fn with_program(stage: &Stage, flags: &[&str]) -> std::process::Command {
    let mut command = stage.command(&[&["run"], flags, &["--"]].concat());
    command.arg(std::env::current_exe().unwrap()).args(AS_PROGRAM);
    command
}

fn with_shell(stage: &Stage, flags: &[&str], script: &str) -> std::process::Command {
    stage.command(&[&["run"], flags, &["sh", "-c", script]].concat())
}

/// A command in a process group of its own, once it has said that it is ready.
pub struct Running(pub Child, BufReader<ChildStdout>);

impl Running {
    pub fn start(command: &mut std::process::Command) -> Self {
        let defaults = || {
            // SAFETY: the default action is valid. A test that runs in the background may have
            // inherited SIGINT as ignored.
            unsafe { libc::signal(SIGINT, libc::SIG_DFL) };
            Ok(())
        };
        // SAFETY: `defaults` makes one system call.
        let command = unsafe { command.pre_exec(defaults) }.process_group(0);
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = piped.spawn().unwrap();
        let mut out = BufReader::new(child.stdout.take().unwrap());
        assert!(out.by_ref().lines().any(|line| line.unwrap().ends_with("ready")));
        Self(child, out)
    }

    fn signal(&self, signal: i32, whole_group: bool) {
        let pid = self.0.id() as i32;
        // SAFETY: the child has not been waited for, so the id and the group are still its own.
        assert_eq!(unsafe { libc::kill(if whole_group { -pid } else { pid }, signal) }, 0);
    }

    /// The signal that ends it while its input stays open, and the rest of its output.
    fn end(mut self) -> (Option<i32>, String) {
        let mut rest = String::new();
        self.1.read_to_string(&mut rest).unwrap();
        (self.0.wait().unwrap().signal(), rest)
    }
}

#[test]
fn the_report_comes_where_it_was_asked_for() {
    let stage = Stage::new();
    let plain = Outcome::of(&mut with_program(&stage, &["--percentiles", "75"]));
    assert!(plain.err.starts_with("latency over") && plain.err.contains(" p75 "), "{plain:?}");
    assert!(plain.err.ends_with("nothing lost\n") && plain.status == Some(0), "{plain:?}");

    std::fs::create_dir(stage.path("tmp")).unwrap();
    let mut to_files = with_program(&stage, &["-o", "a.json", "-o", "b.csv"]);
    Outcome::of(to_files.env("TMPDIR", stage.path("tmp"))).exits(0);
    Outcome::of(with_program(&stage, &[]).env("TRACING_LATENCY_OUTPUT", "c.csv")).exits(0);
    assert_eq!(Snapshot::from_json(stage.read("a.json")).unwrap().series().len(), 1);
    assert_eq!(stage.read("b.csv"), stage.read("c.csv"));
    assert_eq!(stage.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn quantiles_run_with_one_warning() {
    let outcome = Outcome::of(&mut with_program(&Stage::new(), &["--percentiles", "0.5,0.99"]));
    assert!(outcome.status == Some(0) && outcome.err.contains(" p0.99 "), "{outcome:?}");
    assert_eq!(outcome.err.matches("you probably meant 50,99\n").count(), 1, "{outcome:?}");
}

#[test]
fn programs_that_overlap_are_not_warned_of_a_file_of_ours() {
    // The first lives until its input ends, which is after the second has come and gone.
    let script = r#"mkfifo ready
        { grep -q ready ready; "$0" "$@" </dev/null >/dev/null; echo; } | "$0" "$@" 1<>ready"#;
    let stage = Stage::new();
    let mut command = with_shell(&stage, &["-o", "{pid}.csv"], script);
    command.arg(std::env::current_exe().unwrap());
    command.args(["--exact", "run_stands_aside::program_with_a_scope", "--ignored", "--nocapture"]);
    Outcome::of(&mut command).exits(0);
    assert_eq!(stage.path("").read_dir().unwrap().count(), 3);
}

#[test]
fn flags_become_variables() {
    let flags = "--filter=h2=trace --interval=1s --group-by=route --max-series=9 --max-memory=2MiB \
                 --precision=2 --signals=off --clock=os --peak=1GFLOP/s --gpu=info --spans=slow \
                 --otlp-metrics=both --percentiles=50 --per-entry=model --passive=on --inherit=seq \
                 --slow=500ms";
    let flags: Vec<_> = flags.split(' ').collect();
    let variables = Outcome::of(&mut with_shell(&Stage::new(), &flags, "env")).out;
    assert!(variables.lines().any(|line| line == "TRACING_LATENCY=1"));
    for (flag, value) in flags.iter().filter_map(|flag| flag[2..].split_once('=')) {
        let expected = format!("TRACING_LATENCY_{}={value}", flag.to_uppercase().replace('-', "_"));
        assert!(variables.lines().any(|line| line == expected), "{expected}");
    }
}

#[test]
fn a_bad_flag_is_refused_before_the_program_starts() {
    let stage = Stage::new();
    stage.run("run --interval 10 -- echo started").is_refused(&["--interval", "such as 10s"]);
    stage.run("run -o otlp,run.xls -- echo started").is_refused(&["--output", "run.xls"]);
    assert_eq!(stage.run("run -o otlp -- echo started").out, "started\n");
}

#[test]
fn streams_and_status_pass_through_and_a_missing_report_is_explained() {
    let stage = Stage::new();
    stage.write("in.txt", "typed");
    let mut command = with_shell(&stage, &[], "cat; echo \"$0 $1\" >&2; exit 7");
    command.args(["--filter", "-o"]).stdin(std::fs::File::open(stage.path("in.txt")).unwrap());
    let outcome = Outcome::of(&mut command);
    assert_eq!((outcome.status, &*outcome.out), (Some(7), "typed"));
    let (own, ours) = outcome.err.split_once('\n').unwrap();
    assert_eq!(own, "--filter -o");
    assert!(ours.contains("no report came from sh") && ours.contains("tracing_latency::init()"));

    let killed = Outcome::of(&mut with_shell(&stage, &[], "kill -KILL $$"));
    assert!(killed.status.is_none() && killed.err.contains("SIGKILL"), "{killed:?}");
    assert_eq!(stage.run("run -- ./absent").status, Some(127));
    assert_eq!(stage.run("run -- ./in.txt").status, Some(126));
}

#[test]
fn a_signal_to_us_or_to_the_group_ends_the_program_after_its_report() {
    for (signal, whole_group) in [(SIGTERM, false), (SIGINT, false), (SIGINT, true)] {
        let stage = Stage::new();
        let running = Running::start(&mut with_program(&stage, &["-o", "run.csv"]));
        running.signal(signal, whole_group);
        assert_eq!(running.end().0, Some(signal));
        assert!(stage.read("run.csv").contains("call,"));
    }
}

#[test]
fn the_program_gets_each_signal_once() {
    for whole_group in [true, false] {
        let stage = Stage::new();
        // In `read`, dash overlooks a signal that came just before.
        let script =
            "trap 'echo got' USR1; trap exit TERM; echo ready; while :; do sleep 0.05; done";
        let mut running = Running::start(&mut with_shell(&stage, &[], script));
        running.signal(SIGUSR1, whole_group);
        running.1.read_line(&mut String::new()).unwrap();
        // Time for a second one to show. Under load that can only let a fault pass.
        std::thread::sleep(Duration::from_millis(300));
        running.signal(SIGTERM, true);
        assert_eq!(running.end().1, "");
    }
}

#[test]
fn a_signal_during_the_warm_up_starts_no_further_run() {
    let stage = Stage::new();
    let script = "[ -f ran ] && exec echo again; >ran; trap 'exit 0' TERM; echo ready; while :; do sleep 0.05; done";
    let running = Running::start(&mut with_shell(&stage, &["--warmup", "2"], script));
    running.signal(SIGTERM, false);
    assert_eq!(running.end().1, "");
}

#[test]
fn an_ignored_signal_stays_ignored() {
    let script = r#"trap '' HUP; exec "$0" run sh -c 'kill -HUP $$; echo alive'"#;
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_tracing-latency")]);
    assert_eq!(Outcome::of(&mut shell).out, "alive\n");
}

#[cfg(target_os = "linux")]
#[test]
fn the_program_does_not_outlive_our_being_killed() {
    let stage = Stage::new();
    let running = Running::start(&mut with_shell(&stage, &[], "echo ready; read x"));
    running.signal(libc::SIGKILL, false);
    assert_eq!(running.end().0, Some(libc::SIGKILL));
}
