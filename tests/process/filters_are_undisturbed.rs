//! Our questions about a global filter change no log, break no filter and prove nothing false.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use tracing::Metadata;
use tracing_latency::{Recorder, layer};
use tracing_subscriber::filter::{dynamic_filter_fn, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{fmt, registry};

use crate::child::program;

tests! {
    a_snapshot_among_the_fields_of_a_line_changes_no_log,
    asking_for_events_changes_no_log,
    a_filter_may_count_on_a_module_a_file_and_a_line,
    a_filter_that_panics_is_asked_once,
    a_filter_that_samples_sees_only_the_programs_own,
    a_layer_that_is_last_makes_up_one_span,
}

pub fn step(word: &str) {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let below = |filter: fn(&Metadata<'_>) -> bool| registry().with(layer()).with(filter_fn(filter));
    match word {
        "lines" => {
            let count = || Recorder::global().snapshot().summaries().len();
            for line in 0..4 {
                tracing::info!(names = count(), line, "detail");
                tracing::warn!(names = count(), line, "trouble");
            }
        }
        "levels" => tracing::info_span!("levels").in_scope(|| {
            tracing::trace!(elapsed_ms = 2, "whisper");
            tracing::info!("detail");
            tracing::warn!("trouble");
        }),
        "by_place" => {
            below(|site| site.module_path().is_some() && site.file().zip(site.line()).is_some()).init();
        }
        "by_panic" => below(|site| site.name() != "probe" || panic!("no such span")).init(),
        "aloud" => {
            let filter = filter_fn(|site| (println!("asked about {}", site.name()), true).1);
            registry().with(filter).with(layer()).init();
        }
        "by_turns" => {
            let filter = dynamic_filter_fn(|_, _| !SEEN.fetch_add(1, SeqCst).is_multiple_of(3));
            let log = fmt::layer().without_time().with_ansi(false).with_filter(filter);
            registry().with(layer()).with(log).init();
        }
        _ => panic!("there is no step {word:?}"),
    }
}

fn a_snapshot_among_the_fields_of_a_line_changes_no_log() {
    for stack in ["log~warn+log~debug+ours", "ours+log=warn+log=debug"] {
        let ended = program(&format!("layers:{stack} work:1 filtered:lines")).run();
        let lines = ["detail", "trouble"].map(|word| ended.stdout.matches(word).count());
        assert_eq!(lines, [4, 8], "{ended:#?}");
    }
}

fn asking_for_events_changes_no_log() {
    for stack in ["log~warn+ours", "ours+log=warn", "log=warn+ours"] {
        let start = program(&format!("layers:{stack} filtered:levels"));
        let ended = start.set("EVENTS", "trace,process=trace").run();
        let lines = ["whisper", "detail", "trouble"].map(|word| ended.stdout.matches(word).count());
        assert_eq!(lines, [0, 0, 1], "{ended:#?}");
        assert!(ended.stderr.contains("process::filters_are_undisturbed"), "{ended:#?}");
    }
}

fn a_filter_may_count_on_a_module_a_file_and_a_line() {
    let ended = program("filtered:by_place work:2").run();
    assert!(ended.tables() == [2] && !ended.stderr.contains("global"), "{ended:#?}");
}

fn a_filter_that_panics_is_asked_once() {
    let ended = program("filtered:by_panic work:2 snapshot").run();
    assert!(ended.tables() == [2] && !ended.stderr.contains("global"), "{ended:#?}");
    assert_eq!(ended.stderr.matches("no such span").count(), 1, "{ended:#?}");
}

fn a_filter_that_samples_sees_only_the_programs_own() {
    let start = || program("filtered:by_turns work:1 reset flush filtered:lines");
    let lines = |log: &str| {
        Vec::from_iter(log.lines().map(|line| line.rsplit_once(' ').unwrap().1.to_owned()))
    };
    let [off, on] = [start().switch("off").run(), start().run()];
    let [off, on] = [off, on].map(|ended| lines(&ended.stdout.replace("ok\n", "")));
    assert!(on == off && on.len() == 6, "{on:?} {off:?}");
}

fn a_layer_that_is_last_makes_up_one_span() {
    let ended = program("filtered:aloud work:1 snapshot flush").run();
    assert_eq!(ended.stdout.matches("asked about probe").count(), 1, "{ended:#?}");
}
