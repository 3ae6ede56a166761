use libc::SIGTERM;

use crate::child::{completed, program};

tests! {
    at_exit,
    on_a_signal,
    a_missed_deadline_is_said_on_stderr,
    in_a_flush,
    files_and_the_terminal_do_not_wait_for_the_log,
    closed_streams_are_no_crash,
    a_log_that_panics_does_not_end_the_reports,
}

fn at_exit() {
    let ended = program("deadline_ms:50 init work:1 clog:2 return:3").start().end();
    assert_eq!(ended.status.code(), Some(3));
}

fn on_a_signal() {
    let ended = program(&format!("deadline_ms:50 init clog:2 raise:{SIGTERM} park")).start().end();
    assert_eq!(ended.signal(), Some(SIGTERM));
}

fn a_missed_deadline_is_said_on_stderr() {
    for ending in ["return:0".to_owned(), format!("raise:{SIGTERM} park")] {
        let start = program(&format!("deadline_ms:50 init work:1 clog:1 {ending}"));
        let ended = start.set("OUTPUT", "stdout").start().end();
        let warning = ended.only_warning();
        assert!(warning.ends_with("not done by its deadline, so these may lack it: stdout"));
    }
}

fn in_a_flush() {
    let ended = program("deadline_ms:50 init clog:2 flush work:1000 flush").run();
    let late = "could not write stderr: not known to be written by the deadline\n";
    assert_eq!(ended.stdout, late.repeat(2));
}

fn files_and_the_terminal_do_not_wait_for_the_log() {
    let start = program("deadline_ms:1000000 gate work:3").set("OUTPUT", "log,stderr,a.json");
    let ended = start.start().expect("reporting").signal(libc::SIGKILL).end();
    assert_eq!((ended.tables(), completed(&ended.snapshot("a.json"), "work")), (vec![3], 3));
}

fn closed_streams_are_no_crash() {
    let faults =
        ["close:1 close:2", "break:1 break:2", "die_on_broken_pipes break:1 break:2", "break:1"];
    for fault in faults {
        let start = program(&format!("init work:3 {fault} return:3"));
        let ended = start.set("OUTPUT", "stdout,stderr,a.json").start().end();
        assert_eq!(ended.status.code(), Some(3), "{fault}");
        assert_eq!(completed(&ended.snapshot("a.json"), "work"), 3, "{fault}");
    }
    let ended = program("init work:3 break:1").set("OUTPUT", "stdout").run();
    assert!(ended.only_warning().contains("Broken pipe"));
    assert_eq!(ended.tables(), [3]);
}

fn a_log_that_panics_does_not_end_the_reports() {
    let start = program("panicking_log work:1 flush work:2").set("OUTPUT", "log,a.json");
    let ended = start.run();
    assert!(ended.stdout.starts_with("could not write log: "), "{ended:#?}");
    assert_eq!(completed(&ended.snapshot("a.json"), "work"), 3);
}
