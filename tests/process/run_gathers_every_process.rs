use crate::child::{Program, completed, hlog_counts, program_under};
use crate::tool::{TOOL, traced};

tests! {
    a_shared_file_is_whole_and_a_pid_path_gives_one_each,
    an_interval_updates_the_file_while_they_run,
    a_process_that_outlives_run_writes_the_file_itself,
    a_late_process_spares_the_gathered_files_and_leaves_no_receipt,
    a_server_that_outlives_run_keeps_up_a_file_that_is_its_alone,
    a_killed_process_is_named_wherever_reports_go,
    a_process_that_changes_its_user_is_not_taken_for_killed,
    bench_names_a_killed_process_once,
    files_that_cannot_be_added_up_are_all_kept,
    warm_up_is_left_out,
    a_trace_has_every_call_of_the_run,
}

/// `script` has the program as `$0`.
fn run(options: &str, script: &str, steps: &str) -> Program {
    program_under(&[&[TOOL, "run"], &Vec::from_iter(options.split(' '))[..], &["--", "sh", "-c", script]].concat(), steps)
}

fn a_shared_file_is_whole_and_a_pid_path_gives_one_each() {
    let script = r#""$0" & "$0"; wait; mkdir below; cd below; "$0""#;
    let ended = run("-o all.json -o all.csv -o each-{pid}.json --percentiles 75", script, "init work:5").run();
    assert_eq!((completed(&ended.snapshot("all.json"), "work"), &*ended.stderr), (15, ""));
    assert!(ended.file("all.csv").contains(",p75") && ended.file("all.csv").contains(",wall,15,"), "{}", ended.file("all.csv"));
    let each = ended.files().into_iter().filter(|name| name.starts_with("each-"));
    assert_eq!(Vec::from_iter(each.map(|name| completed(&ended.snapshot(&name), "work"))), [5, 5]);
}

fn until_file_has(path: &std::path::Path, calls: u64) {
    let read = || tracing_latency::Snapshot::from_json(std::fs::read(path).ok()?).ok();
    let mut tries = (0..6000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    assert!(tries.any(|_| read().is_some_and(|snapshot| completed(&snapshot, "work") == calls)));
}

fn an_interval_updates_the_file_while_they_run() {
    let script = r#"echo | "$0"; "$0""#;
    let running = run("-o live.json --interval 10ms", script, "init work:3 wait").start();
    until_file_has(&running.path("live.json"), 6);
    assert_eq!(running.resume().end().warnings(), [""; 0]);
}

fn a_process_that_outlives_run_writes_the_file_itself() {
    let script = r#"(while [ -d "${TRACING_LATENCY_OUTPUT##*:}.parts" ]; do sleep 0.01; done; "$0") &"#;
    let ended = run("-o late.json", script, "init work:4").run();
    assert_eq!(completed(&ended.snapshot("late.json"), "work"), 4);
}

/// Leaves the program at its `wait` until `run` has ended. It must print a line before that.
const LEFT_BEHIND: &str = r#"mkfifo ready; (while [ -d "${TRACING_LATENCY_OUTPUT##*:}.roll" ]; do sleep 0.01; done; echo) | "$0" 1<>ready & read line <ready"#;

fn a_late_process_spares_the_gathered_files_and_leaves_no_receipt() {
    let script = format!(r#"PROCESS_TEST_STEPS='init work:100' "$0"; {LEFT_BEHIND}"#);
    let program = run("-o all.json -o all.csv", &script, "init work:7 say:ready wait");
    let temporary = program.path("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let ended = program.env("TMPDIR", &temporary).run();
    assert_eq!(completed(&ended.snapshot("all.json"), "work"), 100);
    assert!(ended.file("all.csv").contains(",wall,100,"));

    let missing = ended.warnings().into_iter().find(|it| it.starts_with("no final report came from")).unwrap();
    let own = format!("all.{}.json", missing.split_once("(pid ").unwrap().1.split_once(')').unwrap().0);
    assert_eq!(completed(&ended.snapshot(&own), "work"), 7);
    assert!(ended.warnings().len() == 3 && ended.stderr.contains(&own), "{ended:#?}");
    assert_eq!(temporary.read_dir().unwrap().count(), 0);
}

fn a_server_that_outlives_run_keeps_up_a_file_that_is_its_alone() {
    let ended = run("-o live.json", LEFT_BEHIND, "init work:3 flush wait work:4 flush work:2").run();
    assert_eq!(completed(&ended.snapshot("live.json"), "work"), 9);
    assert_eq!(ended.files(), ["live.json", "ready"]);
    assert!(ended.only_warning().ends_with("since its last report are missing"));
}

/// One process that ends well, and one that is killed, whose pid is then in the file `pid`.
const ONE_IS_KILLED: &str = r#""$0"; PROCESS_TEST_STEPS='init work:7 raise:9' "$0" & echo $! >>pid; wait"#;

fn a_killed_process_is_named_wherever_reports_go() {
    for output in ["all.json", "{pid}.json", "stderr"] {
        let ended = run(&format!("-o {output}"), ONE_IS_KILLED, "init work:100").run();
        let named = format!("(pid {}): it was killed", ended.file("pid").trim());
        assert!(ended.only_warning().contains(&named), "{ended:#?}");
    }
}

fn a_process_that_changes_its_user_is_not_taken_for_killed() {
    let ended = run("-o stderr", r#""$0""#, "init work:3 give_up_root").run();
    assert_eq!((ended.tables(), ended.warnings()), (vec![3], vec![]));
}

fn bench_names_a_killed_process_once() {
    let this = std::env::current_exe().unwrap();
    let command = ["--", "sh", "-c", ONE_IS_KILLED];
    let options = [TOOL, "bench", "--fail-over", "count=5%", "--timeout", "2m"];
    let words = [&options[..], &command, &[this.to_str().unwrap()], &command].concat();
    let ended = program_under(&words, "init work:3").run();
    let first = format!("(pid {}): it was killed", ended.file("pid").lines().next().unwrap());
    assert!(ended.stderr.contains(&first) && ended.stderr.matches("killed").count() == 1, "{ended:#?}");
}

fn files_that_cannot_be_added_up_are_all_kept() {
    let ended = run("-o run.hlog", r#""$0" & "$0" & "$0"; wait; "$0""#, "init work:5").run();
    let counts = ended.files().into_iter().map(|name| hlog_counts(&ended.path(&name)));
    assert_eq!(Vec::from_iter(counts), [[5]; 4]);
    assert!(ended.path("run.hlog").exists() && ended.warnings().len() == 3, "{ended:#?}");
}

fn warm_up_is_left_out() {
    let ended = run("-o a.json --warmup 2", r#""$0""#, "init work:3 say:ran").run();
    assert_eq!((&*ended.stdout, completed(&ended.snapshot("a.json"), "work")), ("ran\nran\nran\n", 3));
    let ended = run("-o a.json --warmup 1h", r#""$0""#, "init work:3").run();
    assert!(ended.only_warning().contains("nothing was left out"));
}

fn a_trace_has_every_call_of_the_run() {
    let ended = run("-o run.trace", r#""$0""#, "init work:500 open").run();
    assert_eq!(traced(&ended.file("run.trace")), ["open", "work"]);
    assert_eq!(ended.file("run.trace").matches("\"work\"").count(), 500);
    let ended = run("-o run.trace --max-memory 1MB", r#""$0""#, "init work:5000").run();
    assert_eq!(ended.file("run.trace").matches("\"work\"").count(), 5);
}
