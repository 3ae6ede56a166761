use crate::child::{counts, program};

tests! {
    init_alone_gives_a_table,
    the_macros_need_no_set_up,
    init_twice_is_init_once,
    init_after_another_subscriber_warns_once_and_leaves_it_alone,
    install_takes_the_place_of_the_environment,
    install_after_first_use_is_an_error,
    a_refused_install_leaves_room_for_the_next,
    a_private_recorder_takes_no_signals,
}

fn init_alone_gives_a_table() {
    let ended = program("init work:10").run();
    assert!(ended.stderr.starts_with("latency over "), "{ended:#?}");
    assert_eq!((ended.tables(), &*ended.stdout), (vec![10], ""));
}

fn the_macros_need_no_set_up() {
    let ended = program("guards guards").run();
    for name in ["scoped", "timed", "recorded"] {
        assert_eq!(counts(&ended.stderr, name), [2], "{ended:#?}");
    }
}

fn init_twice_is_init_once() {
    let ended = program("init work:1 init work:2").run();
    assert_eq!((ended.tables(), ended.warnings()), (vec![3], vec![]));
}

fn init_after_another_subscriber_warns_once_and_leaves_it_alone() {
    let start = || program("fmt init init events max_level").set("FILTER", "trace");
    let ended = start().run();
    assert!(ended.only_warning().contains("tracing_latency::layer()"));
    assert_eq!(ended.stdout, start().switch("0").run().stdout);
}

fn install_takes_the_place_of_the_environment() {
    let ended = program("install_stdout init work:3").switch("0").set("OUTPUT", "a.csv").run();
    assert_eq!(counts(&ended.stdout, "work"), [3]);
    assert!(ended.stderr.is_empty() && ended.files().is_empty(), "{ended:#?}");
}

fn install_after_first_use_is_an_error() {
    for steps in ["init install work:1", "install install init work:1"] {
        let ended = program(steps).set("CLOCK", "sundial").run();
        assert!(ended.stdout.contains("the global recorder exists already"), "{ended:#?}");
        assert_eq!((ended.tables(), ended.warnings().len()), (vec![1], 1));
    }
}

fn a_refused_install_leaves_room_for_the_next() {
    let ended = program("install_bad install init work:1").run();
    assert_eq!(ended.stdout, "TRACING_LATENCY_PRECISION: 9 is not valid; use 1, 2 or 3\nok\n");
    assert_eq!(ended.tables(), [1]);
}

fn a_private_recorder_takes_no_signals() {
    let ended = program("private footprint").run();
    assert!(ended.stdout.ends_with("SIGINT default, SIGTERM default\n"), "{ended:#?}");
    assert_eq!((counts(&ended.stdout, "private"), &*ended.stderr), (vec![1], ""));
}
