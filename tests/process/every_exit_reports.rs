use libc::{SIGINT, SIGTERM};

use crate::child::{completed, counts, program, program_under};

tests! {
    with_the_programs_own_status,
    with_no_free_descriptor,
    a_panic_fails_the_span_that_it_unwinds,
    threads_that_are_alive_are_included,
    threads_that_are_recording_do_not_hold_it_up,
    an_open_span_is_listed,
    shutdown_is_the_only_final_report,
    a_signal_reports_and_then_kills,
    a_signal_kills_even_if_main_returns_meanwhile,
    a_signal_after_shutdown_only_kills,
    a_signal_during_a_flush_still_reports,
    a_second_signal_kills_at_once,
    pid_1_reports_and_keeps_recording,
}

fn with_the_programs_own_status() {
    let ways_out = [
        ("", 0),
        ("return:3", 3),
        ("exit:4", 4),
        ("lock_streams exit:5", 5),
        ("thread_exits:6 park", 6),
        ("lock_streams thread_exits:7 park", 7),
        ("panic", 101),
    ];
    for set_up in ["init", "layer"] {
        for (way_out, code) in ways_out {
            let ended = program(&format!("{set_up} work:10 {way_out}")).start().end();
            assert_eq!((ended.status.code(), ended.tables()), (Some(code), vec![10]), "{way_out}");
        }
    }
}

fn with_no_free_descriptor() {
    let start = |way_out: &str| program(&format!("init work:10 use_up_descriptors {way_out}"));
    for way_out in ["", "lock_streams exit:0", &format!("raise:{SIGTERM} park")] {
        assert_eq!(start(way_out).start().end().tables(), [10], "{way_out}");
    }
    assert_eq!(counts(&start("").set("OUTPUT", "stdout").run().stdout, "work"), [10]);

    let to_a_file = start("").set("OUTPUT", "a.json").run();
    assert!(to_a_file.only_warning().contains("Too many open files"), "{to_a_file:#?}");
    assert_eq!(to_a_file.tables(), [10]);
}

fn a_panic_fails_the_span_that_it_unwinds() {
    let ended = program("init panic").set("OUTPUT", "a.json").start().end();
    assert_eq!(ended.snapshot("a.json").get("doomed").unwrap().success_rate(), Some(0.0));
}

fn threads_that_are_alive_are_included() {
    assert_eq!(program("init work:10 pool_thread:10").run().tables(), [20]);
}

fn threads_that_are_recording_do_not_hold_it_up() {
    let start = program("deadline_ms:100000 init busy_threads:2 work:1000").set("MAX_SERIES", "50");
    let ended = start.set("OUTPUT", "a.json").run();
    assert_eq!(completed(&ended.snapshot("a.json"), "work"), 1000);
}

fn an_open_span_is_listed() {
    let ended = program("init open exit:0").run();
    assert!(ended.stderr.contains("1 span still open (oldest: open"), "{ended:#?}");
}

fn shutdown_is_the_only_final_report() {
    let ended = program("init work:2 shutdown work:5 flush shutdown").run();
    assert_eq!((ended.tables(), &*ended.stdout), (vec![2], "ok\nok\nok\n"));
}

fn a_signal_reports_and_then_kills() {
    for signal in [SIGINT, SIGTERM] {
        let running = program("init work:10 pool_thread:10 lock_streams say:ready park").start();
        let ended = running.expect("ready").signal(signal).end();
        assert_eq!((ended.signal(), ended.tables()), (Some(signal), vec![20]));
    }
}

fn a_signal_kills_even_if_main_returns_meanwhile() {
    for way_out in ["return:0", "exit:0"].repeat(10) {
        let ended = program(&format!("init work:10 raise:{SIGTERM} {way_out}")).start().end();
        assert_eq!((ended.signal(), ended.tables()), (Some(SIGTERM), vec![10]));
    }
}

fn a_signal_after_shutdown_only_kills() {
    let ended = program(&format!("init work:1 shutdown raise:{SIGINT} park")).start().end();
    assert_eq!((ended.signal(), ended.tables()), (Some(SIGINT), vec![1]));
}

fn a_signal_during_a_flush_still_reports() {
    let start = program("deadline_ms:1000000 gate work:10 flush park").set("OUTPUT", "log,stderr");
    let ended = start.start().expect("reporting").signal(SIGTERM).resume().end();
    assert_eq!((ended.signal(), ended.tables()), (Some(SIGTERM), vec![10, 10]));
}

fn a_second_signal_kills_at_once() {
    for second in [SIGTERM, SIGINT] {
        let start = program("deadline_ms:1000000 gate work:1 say:ready park").set("OUTPUT", "log");
        let reporting = start.start().expect("ready").signal(SIGTERM).expect("reporting");
        assert_eq!(reporting.signal(second).end().signal(), Some(second));
    }
}

fn pid_1_reports_and_keeps_recording() {
    let unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"];
    let mut probe = program_under(&unshare, "");
    if !probe.command.output().is_ok_and(|output| output.status.success()) {
        return eprintln!("not checked: unshare cannot make a PID namespace here");
    }
    let steps = format!("init work:1 raise:{SIGTERM} wait work:2 raise:{SIGINT} wait work:4");
    let is_row = |line: &str| line.starts_with("work ");
    let running = program_under(&unshare, &steps).start().expect_on_stderr(is_row).resume();
    let ended = running.expect_on_stderr(is_row).resume().end();
    assert_eq!((ended.status.code(), ended.tables()), (Some(0), vec![1, 3, 7]));
}
