use libc::{SIGINT, SIGTERM};

use crate::child::{Ended, program};

tests! {
    with_its_own_handler,
    with_tokios_handler,
    when_ignored,
    with_sigwait,
    with_signals_off,
}

/// The program went on recording after the signal, and ended in its own way with one report.
#[track_caller]
fn assert_survived(ended: &Ended) {
    assert_eq!((ended.status.code(), ended.tables()), (Some(0), vec![3]), "{ended:#?}");
}

fn with_its_own_handler() {
    for (set_up, signal) in [("handler init", SIGINT), ("init handler", SIGTERM)] {
        let ended = program(&format!("{set_up} work:1 raise:{signal} handled work:2")).run();
        assert_survived(&ended);
        assert_eq!(ended.stdout, "handled: true\n");
    }
}

fn with_tokios_handler() {
    for set_up in ["tokio init", "init tokio"] {
        let running = program(&format!("{set_up} work:1 say:ready tokio_wait work:2")).start();
        assert_survived(&running.expect("ready").signal(SIGTERM).end());

        // The signal that tokio does not listen for is still ours.
        let ended = program(&format!("{set_up} work:1 raise:{SIGINT} park")).start().end();
        assert_eq!((ended.signal(), ended.tables()), (Some(SIGINT), vec![1]));
    }
}

fn when_ignored() {
    for set_up in ["ignore init", "init ignore"] {
        let steps = format!("{set_up} work:1 raise:{SIGINT} raise:{SIGTERM} work:2");
        assert_survived(&program(&steps).run());
    }
}

fn with_sigwait() {
    for signals in ["on", "off"] {
        let running = program("init work:1 sigwait work:2").set("SIGNALS", signals).start();
        assert_survived(&running.expect("ready").signal(SIGTERM).end());
    }
}

fn with_signals_off() {
    let running = program("init work:1 footprint say:ready park").set("SIGNALS", "off").start();
    let ended = running.expect("ready").signal(SIGTERM).end();
    assert!(ended.stdout.contains("SIGINT default, SIGTERM default"), "{ended:#?}");
    assert_eq!((ended.signal(), &*ended.stderr), (Some(SIGTERM), ""));
}
