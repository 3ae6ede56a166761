use crate::child::{completed, counts, program};

tests! {
    a_child_leaves_the_report_to_its_parent,
    a_signal_kills_a_child_and_not_its_parent,
    a_child_can_build_a_recorder_of_its_own,
    a_child_forked_before_first_use_reports_for_itself,
    while_other_threads_record,
}

const SUCCESS: &str = "child: exit status: 0";

fn a_child_leaves_the_report_to_its_parent() {
    for set_up in ["init", "layer"] {
        let steps = format!("{set_up} work:10 open fork:init+work:5+guards+reset+flush+shutdown");
        let ended = program(&steps).set("OUTPUT", "stderr,{pid}.json").run();
        assert!(ended.stdout.contains(SUCCESS), "{ended:#?}");
        assert_eq!((ended.tables(), ended.files()), (vec![10], vec![format!("{}.json", ended.pid)]));
    }
}

fn a_signal_kills_a_child_and_not_its_parent() {
    let ended = program("init work:1 fork:raise:15+park work:2").run();
    assert_eq!((&*ended.stdout, ended.tables()), ("child: signal: 15 (SIGTERM)\n", vec![3]));
}

fn a_child_can_build_a_recorder_of_its_own() {
    let ended = program("init work:1 fork:private").run();
    assert_eq!((counts(&ended.stdout, "private"), ended.tables()), (vec![1], vec![1]));
}

fn a_child_forked_before_first_use_reports_for_itself() {
    assert_eq!(program("fork:init+work:5 init work:1").run().tables(), [5, 1]);
}

fn while_other_threads_record() {
    const FORKS: usize = 40;
    let forks = "fork:work:3+guards+flush+reset ".repeat(FORKS);
    // The call sites are registered first, because tracing does that under a lock of its own.
    let steps = format!("deadline_ms:100000 init work:1 open busy_threads:2 {forks}");
    let start = program(&steps).set("GROUP_BY", "route").set("MAX_SERIES", "20");
    let ended = start.set("INTERVAL", "5ms").set("OUTPUT", "a.json").run();
    assert_eq!(ended.stdout.matches(SUCCESS).count(), FORKS, "{ended:#?}");
    assert_eq!(completed(&ended.snapshot("a.json"), "work"), 1);
}
