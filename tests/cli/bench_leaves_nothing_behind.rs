//! However `bench` ends, the processes that it started and its folders go with it.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;
use std::time::Duration;

use libc::{SIGHUP, SIGINT, SIGTERM};

use crate::stage::{Outcome, Stage, run_of};

/// It notes its own pid and a child's, and waits for longer than any test.
const HANGS: &str = "echo stuck >&2; sleep 1000 & echo $$ $! >new; mv new pids; wait";

fn bench(stage: &Stage, options: &[&str], script: &str) -> Command {
    let command = ["--", "sh", "-c", script];
    let mut bench = stage.command(&[&["bench"], options, &command, &command].concat());
    std::fs::create_dir(stage.path("tmp")).unwrap();
    bench.env("TMPDIR", stage.path("tmp"));
    bench
}

#[track_caller]
fn assert_nothing_is_left(stage: &Stage) {
    for pid in stage.read("pids").split_whitespace() {
        // SAFETY: it takes no pointers, and signal 0 is sent to nobody.
        assert_ne!(unsafe { libc::kill(pid.parse().unwrap(), 0) }, 0, "{pid} is alive");
    }
    assert_eq!(stage.path("tmp").read_dir().unwrap().count(), 0);
}

#[test]
fn it_gives_up_on_a_program_that_hangs() {
    let stage = Stage::new();
    let outcome = Outcome::of(&mut bench(&stage, &["--time", "1s"], HANGS));
    assert_eq!(outcome.status, Some(2));
    assert!(outcome.err.contains("| stuck\n"), "{outcome:#?}");
    assert!(outcome.err.contains("gave up on sh, which had not ended after 10"), "{outcome:#?}");
    assert_nothing_is_left(&stage);
}

#[test]
fn a_program_that_ignores_sigterm_is_killed() {
    let (stage, script) = (Stage::new(), format!("trap '' TERM; {HANGS}"));
    let outcome = Outcome::of(&mut bench(&stage, &["--timeout", "4s"], &script));
    assert!(outcome.status == Some(2) && outcome.err.contains("after 4"), "{outcome:#?}");
    assert_nothing_is_left(&stage);
}

#[test]
fn a_signal_ends_the_program_and_then_bench() {
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        let stage = Stage::new();
        let mut command = bench(&stage, &[], HANGS);
        // SAFETY: the closure makes one system call. A test in the background may have inherited
        // the signal as ignored.
        unsafe {
            command.pre_exec(move || {
                libc::signal(signal, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut child = command.spawn().unwrap();
        while !stage.path("pids").exists() {
            assert_eq!(child.try_wait().unwrap(), None);
            std::thread::sleep(Duration::from_millis(10));
        }
        // SAFETY: the child has not been waited for, so the id is still its own.
        assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_nothing_is_left(&stage);
    }
}

#[test]
fn a_server_that_a_run_leaves_behind_is_ended_and_counted() {
    let stage = Stage::new();
    stage.save("report.json", &run_of(&[("serve", 50, 100)]));
    let server = r#"trap 'trap "" TERM; cp report.json "${TRACING_LATENCY_OUTPUT%/*}"; exit' TERM
        echo $$ >>pids; echo >ready; while :; do sleep 0.05; done"#;
    stage.write("server", server);
    let script = "[ -p ready ] || mkfifo ready; sh server & read line <ready";
    let outcome = Outcome::of(&mut bench(&stage, &[], script));
    assert!(outcome.status == Some(0) && outcome.out.contains("serve"), "{outcome:#?}");
    assert_nothing_is_left(&stage);
}

#[test]
#[cfg(target_os = "linux")]
fn a_script_sees_its_own_daemon_go() {
    for start in ["", "setsid"] {
        let stage = Stage::new();
        stage.save("report.json", &run_of(&[("serve", 50, 100)]));
        let script = format!(
            r#"pid=$({start} sleep 1000 >/dev/null & echo $!); echo $pid >>pids; kill $pid
            while kill -0 $pid; do sleep 0.01; done; cp report.json "${{TRACING_LATENCY_OUTPUT%/*}}""#
        );
        let outcome = Outcome::of(&mut bench(&stage, &[], &script));
        assert!(outcome.status == Some(0) && outcome.out.contains("serve"), "{outcome:#?}");
        assert_nothing_is_left(&stage);
    }
}
