use std::time::Duration;

use tracing::info_span;
use tracing_latency::{Format, ManualClock, Recorder, Snapshot};
use tracing_subscriber::prelude::*;

use crate::stage::{Stage, run_of};

fn flat() -> Stage {
    let stage = Stage::new();
    let spans =
        [("db_read", 100, 300), ("db_write", 3, 9000), ("handle", 10, 5000), ("log", 500, 1)];
    stage.save("a.json", &run_of(&spans));
    stage
}

/// Two roots call `query`, which calls `wait`.
fn nested() -> Stage {
    let clock = ManualClock::new();
    let recorder = Recorder::builder().clock(clock.clone()).build().unwrap();
    let pass = |ms| clock.advance(Duration::from_millis(ms));
    let query = |ms| info_span!("query").in_scope(|| info_span!("wait").in_scope(|| pass(ms)));
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(recorder.layer()),
        || {
            info_span!("job").in_scope(|| query(1));
            for call in 0..1000 {
                let _request = info_span!("request").entered();
                info_span!("parse").in_scope(|| pass(1));
                query(if call % 100 == 0 { 90 } else { 2 });
            }
        },
    );
    let stage = Stage::new();
    stage.save("a.json", &recorder.snapshot());
    stage
}

/// The table's names, with the lines of the tree.
fn names(stage: &Stage, flags: &str) -> Vec<String> {
    let table = stage.run(&format!("report a.json {flags}")).exits(0);
    let rows = table.lines().skip(1).map_while(|row| row.split_once(|c: char| c.is_ascii_digit()));
    let names = rows.map(|(name, _)| name.trim_end().to_owned());
    names
        .take_while(|name| name.split_whitespace().filter(|word| word.is_ascii()).count() == 1)
        .collect()
}

#[test]
fn each_extension_gives_the_librarys_own_report() {
    let stage = flat();
    let snapshot = Snapshot::from_json(stage.read("a.json")).unwrap();
    for (file, format) in [
        ("r.txt", Format::Text),
        ("r.CSV", Format::Csv),
        ("r.json", Format::Json),
        ("r.md", Format::Markdown),
        ("r.html", Format::Html),
        ("r.hlog", Format::Hlog),
        ("r.prom", Format::Prometheus),
        ("r.folded", Format::Folded),
        ("r.out --format ur", Format::UnifiedRuntime),
    ] {
        assert_eq!(stage.run(&format!("report a.json -o {file}")).exits(0), "");
        let mut expected = Vec::new();
        snapshot.write(format, &mut expected).unwrap();
        assert_eq!(stage.read(file.split(' ').next().unwrap()).as_bytes(), expected, "{file}");
    }
}

#[test]
fn the_table_and_the_csv_filter_sort_and_cut_alike() {
    let stage = flat();
    for (flags, expected) in [
        ("--filter db_*", &["db_read", "db_write"][..]),
        ("--filter log --filter handle --sort count", &["log", "handle"]),
        ("--sort P99", &["db_write", "handle", "db_read", "log"]),
        ("--top 2", &["handle", "db_write"]),
        ("--top 1 --sort count --filter db_*", &["db_read"]),
        ("--top 9 --sort name", &["db_read", "db_write", "handle", "log"]),
    ] {
        assert_eq!(names(&stage, flags), expected, "{flags}");
        let csv = stage.run(&format!("report a.json -f csv {flags}")).exits(0);
        let rows: Vec<_> = csv.lines().skip(1).map(|row| row.split(',').next().unwrap()).collect();
        assert_eq!(rows, expected, "{flags}");
    }
    stage.run("report a.json --filter db").is_refused(&["no span is named \"db\"", "*"]);
}

#[test]
fn percentiles_can_be_chosen() {
    let csv = flat().run("report a.json -f csv --percentiles 75,p95").exits(0);
    assert!(csv.lines().next().unwrap().ends_with(",stdev,p75,p95"), "{csv}");
}

#[test]
fn quantiles_stay_percentiles_with_a_warning() {
    let outcome = flat().run("report a.json -f csv --percentiles 0.5,0.999");
    assert!(outcome.status == Some(0) && outcome.out.contains(",p0.5,p0.999\n"), "{outcome:?}");
    assert!(outcome.err.starts_with("tracing-latency: --percentiles: "), "{outcome:?}");
    assert!(outcome.err.ends_with("meant 50,99.9\n") && outcome.err.lines().count() == 1);
}

#[test]
fn sorting_orders_siblings_and_keeps_the_tree() {
    let expected = ["request", "├ query", "│ └ wait", "└ parse", "job", "└ query", "  └ wait"];
    assert_eq!(names(&nested(), "--sort total"), expected);
}

#[test]
fn a_filter_keeps_every_sample_of_its_names() {
    let stage = nested();
    let all = Snapshot::from_json(stage.read("a.json")).unwrap();
    let part = stage.run("report a.json --filter query --filter wait -f json").exits(0);
    let part = Snapshot::from_json(part).unwrap();
    assert_eq!(part.summaries(), ["query", "wait"].map(|name| all.get(name).unwrap()));
    assert_eq!(part.tree().find(&["query", "wait"]).unwrap().wall().count(), 1001);
}

#[test]
fn a_filter_does_not_blame_a_span_for_the_children_that_it_hides() {
    let table = nested().run("report a.json --filter request --filter parse").exits(0);
    assert!(table.contains("of their extra 88ms in untracked"), "{table}");
    assert!(table.contains("1.0ms   26%\n3 names filtered out"), "{table}");
}
