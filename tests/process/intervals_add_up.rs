use crate::child::{completed, counts, hlog_counts, program};

tests! {
    the_terminal_shows_the_interval_and_files_the_total,
    intervals_come_with_no_call,
    a_kill_leaves_the_last_interval_whole,
    a_reset_starts_the_totals_afresh,
    an_interval_log_starts_afresh_in_each_run,
    an_interval_log_that_is_rotated_away_starts_again,
    a_full_disk_leaves_whole_files,
}

fn the_terminal_shows_the_interval_and_files_the_total() {
    let start = program("init work:1 flush work:2 flush say:flushed wait work:4");
    let running = start.set("OUTPUT", "stderr,a.txt,a.hlog").start().expect("flushed");
    assert_eq!(counts(&std::fs::read_to_string(running.path("a.txt")).unwrap(), "work"), [3]);
    let ended = running.resume().end();
    assert_eq!(ended.tables(), [1, 2, 7]);
    assert_eq!(counts(&ended.file("a.txt"), "work"), [7]);
    assert_eq!(hlog_counts(&ended.path("a.hlog")), [1, 2, 4]);
    assert_eq!(ended.file("a.hlog").matches("StartTimestamp").count(), 1);
}

fn intervals_come_with_no_call() {
    let start = program("init work:1 wait work:1 wait work:500").set("INTERVAL", "5ms");
    let has_one = |line: &str| counts(line, "work") == [1];
    let running = start.set("OUTPUT", "stderr,a.hlog").start().expect_on_stderr(has_one).resume();
    let ended = running.expect_on_stderr(has_one).resume().end();
    assert_eq!(ended.tables().last(), Some(&502));
    assert_eq!(hlog_counts(&ended.path("a.hlog")).iter().sum::<u64>(), 502);
}

fn a_kill_leaves_the_last_interval_whole() {
    let start = program("init work:1 flush work:2 flush work:4 say:ready park");
    let running = start.set("OUTPUT", "a.json,a.hlog").start();
    let ended = running.expect("ready").signal(libc::SIGKILL).end();
    assert_eq!(completed(&ended.snapshot("a.json"), "work"), 3);
    assert_eq!(hlog_counts(&ended.path("a.hlog")), [1, 2]);
    assert_eq!(ended.files(), ["a.hlog", "a.json"]);
}

fn a_reset_starts_the_totals_afresh() {
    assert_eq!(program("init work:1 flush work:2 reset work:4").run().tables(), [1, 4]);
}

fn an_interval_log_starts_afresh_in_each_run() {
    let start = program("init work:1").set("OUTPUT", "a.hlog");
    std::fs::write(start.path("a.hlog"), "an earlier run\n").unwrap();
    assert_eq!(hlog_counts(&start.run().path("a.hlog")), [1]);
}

fn an_interval_log_that_is_rotated_away_starts_again() {
    let start = program("init work:1 flush remove:a.hlog work:2 flush work:4");
    let ended = start.set("OUTPUT", "a.hlog").run();
    assert_eq!(ended.stderr, "");
    assert_eq!(hlog_counts(&ended.path("a.hlog")), [2, 4]);
    assert!(ended.file("a.hlog").contains("StartTimestamp"));
}

fn a_full_disk_leaves_whole_files() {
    let run = |file: &str| {
        let steps = format!("init work:1 flush fill_disk_after:{file} work:2 guards");
        let ended = program(&steps).set("OUTPUT", file).run();
        assert!(ended.only_warning().contains("File too large"));
        assert_eq!((ended.tables(), ended.files()), (vec![3], vec![file.to_owned()]));
        ended
    };
    assert_eq!(completed(&run("a.json").snapshot("a.json"), "work"), 1);
    assert_eq!(hlog_counts(&run("a.hlog").path("a.hlog")), [1]);
}
