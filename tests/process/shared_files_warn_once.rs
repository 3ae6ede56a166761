use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use tracing_latency::Builder;

use crate::child::{Ended, completed, program};

tests! {
    with_two_recorders_in_a_process,
    with_two_processes,
    when_the_other_writes_between_our_reports,
    not_of_an_earlier_run,
    not_of_a_rotated_log,
    not_of_what_is_written_in_place,
}

/// The program's step. Like a second copy of the crate, it shares only the settings with the first.
pub fn second_recorder() {
    let recorder = Builder::from_env().build().unwrap();
    recorder.record("second", Duration::from_millis(1));
    recorder.shutdown().unwrap();
}

#[track_caller]
fn assert_warned_of(ended: &Ended, path: &Path) {
    let warning = ended.only_warning();
    let start = format!("TRACING_LATENCY_OUTPUT: something else also writes {path:?}, ");
    assert!(warning.starts_with(&start), "{warning}");
    assert!(warning.contains("{pid}") && warning.contains("Builder::output"), "{warning}");
}

fn with_two_recorders_in_a_process() {
    for file in ["a.json", "a.hlog"] {
        let steps = "init work:1 second_recorder flush second_recorder flush second_recorder";
        let ended = program(steps).set("OUTPUT", file).run();
        assert_warned_of(&ended, &ended.path(file));
    }
    let ended = program("init work:3 second_recorder").set("OUTPUT", "{pid}.json").run();
    let file = format!("{}.json", ended.pid);
    assert_warned_of(&ended, &ended.path(&file));
    assert_eq!(completed(&ended.snapshot(&file), "work"), 3);
}

fn with_two_processes() {
    let first = program("init say:ready wait").set("OUTPUT", "a.csv").start().expect("ready");
    let path = first.path("a.csv");
    assert_eq!(program("init work:1").set("OUTPUT", &path).run().stderr, "");
    assert_warned_of(&first.resume().end(), &path);
}

fn when_the_other_writes_between_our_reports() {
    for file in ["a.json", "a.hlog"] {
        let ended = program("init work:1 flush second_recorder work:1").set("OUTPUT", file).run();
        assert_warned_of(&ended, &ended.path(file));
    }
}

fn not_of_an_earlier_run() {
    let steps = "second_recorder init work:1 flush work:1 flush flush";
    assert_eq!(program(steps).set("OUTPUT", "a.json,a.hlog").run().stderr, "");

    // As if that run had been on a machine whose clock is ahead.
    let start = program("init work:1").set("OUTPUT", "a.json");
    fs::write(start.path("a.json"), "old").unwrap();
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    File::open(start.path("a.json")).unwrap().set_modified(tomorrow).unwrap();
    assert_eq!(start.run().stderr, "");
}

fn not_of_a_rotated_log() {
    let start = program("init work:1 flush say:ready wait work:1").set("OUTPUT", "a.hlog");
    let running = start.start().expect("ready");
    fs::write(running.path("a.hlog"), "").unwrap();
    let ended = running.resume().end();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:#?}");
}

fn not_of_what_is_written_in_place() {
    let steps = "init work:1 say:before flush say:after";
    let mut start = program(steps).set("OUTPUT", "txt:/dev/fd/1,json:/dev/null");
    start.command.stdout(File::create(start.path("out")).unwrap());
    assert_eq!(start.run().stderr, "");
}
