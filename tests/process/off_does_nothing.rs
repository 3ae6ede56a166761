use crate::child::program;

tests! {
    no_thread_handler_or_output,
    no_subscriber_is_set,
    no_calibration,
    other_settings_are_not_judged,
}

const UNTOUCHED: &str = "threads 1, SIGINT default, SIGTERM default";

fn no_thread_handler_or_output() {
    let start = |steps| program(steps).set("OUTPUT", "stderr,a.json").set("INTERVAL", "1ms");
    for steps in ["init work:1 guards flush shutdown footprint", "layer work:1 footprint"] {
        let mut unset = start(steps);
        unset.command.env_remove("TRACING_LATENCY");
        for ended in [unset.run(), start(steps).switch("0").run()] {
            assert_eq!(ended.stdout.lines().last(), Some(UNTOUCHED));
            assert!(ended.stderr.is_empty() && ended.files().is_empty(), "{ended:#?}");
        }
    }
    let on = program("init footprint").run();
    assert!(on.stdout.ends_with("SIGINT handled, SIGTERM handled\n"), "{on:#?}");
    assert!(!on.stdout.starts_with("threads 1,"), "{on:#?}");
}

fn no_subscriber_is_set() {
    assert_eq!(program("init max_level fmt max_level").switch("0").run().stdout, "off\ninfo\n");
}

fn no_calibration() {
    let start = |steps| program(steps).set("CLOCK", "counter");
    let off = start("forbid_counter init work:1 guards").switch("0").run();
    if off.stdout != "forbidden: true\n" {
        return eprintln!("not checked: the CPU counter cannot be forbidden here");
    }
    // Switched on, it reads the counter at the start, before anything is measured.
    let on = start("forbid_counter init say:started").start().end();
    assert_eq!((on.signal(), &*on.stdout), (Some(libc::SIGSEGV), "forbidden: true\n"));
}

fn other_settings_are_not_judged() {
    assert_eq!(program("init").switch("0").set("PRECISION", "9").run().stderr, "");
}
