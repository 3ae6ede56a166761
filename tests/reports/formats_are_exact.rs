use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use insta::assert_snapshot;
use tracing_latency::{Format, Recorder};
use unicode_width::UnicodeWidthStr;

use crate::scene::{TEXT_FORMATS, assert_has, fixture, play, play_with, report};

#[test]
fn text() {
    assert_snapshot!(report(&fixture(), Format::Text));
}

#[test]
fn markdown() {
    assert_snapshot!(report(&fixture(), Format::Markdown));
}

#[test]
fn csv() {
    assert_snapshot!(report(&fixture(), Format::Csv));
}

#[test]
fn folded() {
    assert_snapshot!(report(&fixture(), Format::Folded));
}

#[test]
fn unified_runtime() {
    assert_snapshot!(report(&fixture(), Format::UnifiedRuntime));
}

#[test]
fn prometheus() {
    let snapshot = play(|scene| {
        for nanos in [0, 1_000_000, 1_002_000, 200_000_000_000] {
            scene.recorder.record("job", Duration::from_nanos(nanos));
        }
        scene.recorder.sample("job", Duration::from_millis(30)).failed().record();
        scene.pass_ms(1500);
    });
    // Kinds of loss are added over time, and each has a line from the start.
    let report = report(&snapshot, Format::Prometheus);
    let kept = |line: &&str| !line.contains("{kind=") || line.contains("clock_fault");
    assert_snapshot!(report.lines().filter(kept).collect::<Vec<_>>().join("\n"));
}

#[test]
fn prometheus_has_devices_losses_and_open_calls() {
    let report = report(&fixture(), Format::Prometheus);
    for line in [
        "tracing_latency_gpu_seconds_count{name=\"infer\",target=\"shop\",device=\"0\"} 200\n",
        "tracing_latency_losses_total{kind=\"clock_fault\"} 1\n",
        "tracing_latency_in_flight{name=\"accept_loop\",target=\"shop\"} 1\n",
    ] {
        assert_has(&report, line);
    }
}

#[test]
fn chosen_percentiles_become_the_columns_and_the_table_still_fits() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name| folder.path().join(name).display().to_string();
    let builder = Recorder::builder()
        .percentiles([1.0, 10.0, 25.0, 50.0, 75.0, 90.0, 95.0, 99.0, 99.5, 99.9, 99.99, 100.0])
        .output(&format!("{},{}", file("a.csv"), file("a.txt")));
    play_with(builder, |scene| {
        (1..=200).for_each(|nanos| scene.recorder.record("job", Duration::from_nanos(nanos)));
        scene.recorder.flush().unwrap();
    });
    assert_eq!(
        std::fs::read_to_string(file("a.csv")).unwrap(),
        "name,target,labels,measure,count,failed,sum,min,mean,max,stdev,\
         p1,p10,p25,p50,p75,p90,p95,p99,p99.5,p99.9,p99.99,p100\n\
         job,,,wall,200,0,20100,1,100,200,57,2,20,50,100,150,180,190,198,199,200,200,200\n"
    );
    let table = std::fs::read_to_string(file("a.txt")).unwrap();
    assert!(table.lines().all(|line| line.width() <= 100), "{table}");
    ["p1 ", "p99.5", "199ns", "p100", "self"].iter().for_each(|part| assert_has(&table, part));
}

#[test]
fn an_error_of_the_writer_comes_back_as_it_is() {
    struct Closed;
    impl Write for Closed {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(ErrorKind::BrokenPipe.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    for format in TEXT_FORMATS.into_iter().chain([Format::Hlog, Format::Json]) {
        assert_eq!(fixture().write(format, Closed).unwrap_err().kind(), ErrorKind::BrokenPipe);
    }
}
