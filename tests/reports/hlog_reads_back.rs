use std::time::Duration;

use base64::prelude::*;
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use tracing_latency::{Format, Recorder};

use crate::scene::{assert_has, fixture, play_with, report};

/// Each line's tag and histogram, as hdrhistogram's own reader sees them.
pub fn read(log: &str) -> Vec<(String, Histogram<u64>)> {
    let intervals = IntervalLogIterator::new(log.as_bytes()).filter_map(|entry| {
        let LogEntry::Interval(interval) = entry.unwrap() else { return None };
        let bytes = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
        let histogram = Deserializer::new().deserialize(&mut &bytes[..]).unwrap();
        Some((interval.tag().unwrap().to_string(), histogram))
    });
    intervals.collect()
}

#[test]
fn every_series_has_its_buckets_and_losses_are_a_comment() {
    let (snapshot, log) = (fixture(), report(&fixture(), Format::Hlog));
    let lines = read(&log);
    assert_eq!(lines.len(), report(&snapshot, Format::Csv).lines().count() - 1);
    let line = |tag| &lines.iter().find(|line| line.0 == tag).unwrap().1;
    assert_eq!(*line("db_lookup|shop||wall"), snapshot.get("db_lookup").unwrap().wall().to_hdr());
    assert_eq!(line("handle_request|shop|route=/cart|busy").len(), 50);
    assert_eq!(line("infer|shop|device=0|gpu").value_at_quantile(0.5) / 10_000, 480);
    assert_has(&log, "\n#[losses: times that the clock ran backwards");
}

#[test]
fn intervals_are_appended_under_one_heading() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("latency.hlog");
    play_with(Recorder::builder().output(&file.display().to_string()), |scene| {
        for (count, nanos) in [(3, 1000), (5, 2000)] {
            (0..count).for_each(|_| scene.recorder.record("job", Duration::from_nanos(nanos)));
            scene.pass_ms(1000);
            scene.recorder.flush().unwrap();
        }
    });
    let log = std::fs::read_to_string(file).unwrap();
    let intervals: Vec<_> = read(&log).iter().map(|(_, each)| (each.len(), each.max())).collect();
    assert_eq!(intervals, [(3, 1000), (5, 2000)]);
    assert_eq!(log.matches("#[StartTime").count(), 1);
}
