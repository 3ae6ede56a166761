//! What a store reads back is what was recorded.

use std::time::Duration;

use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use tracing::{error, info_span};
use tracing_latency::{ManualClock, OtlpMetrics};

use crate::decode::{self, attribute, bounds_by_rank, counter, wall, wall_summary};
use crate::polled;
use crate::program::{metrics_to, traced};
use crate::receiver::{Mock, Protocol, protocols};

#[test]
fn buckets_add_up_and_hold_their_values() {
    for protocol in protocols() {
        let mock = Mock::start(protocol);
        let recorder = metrics_to(&mock).build().unwrap();
        let nanos = [0, 1, 1_000_000_000, 3_600_000_000_000];
        nanos.iter().for_each(|&n| recorder.record("edge", Duration::from_nanos(n)));
        recorder.shutdown().unwrap();

        let export = &mock.exports()[0];
        let metric = decode::metrics(export).find(|each| each.name == "tracing_latency.wall");
        assert_eq!(metric.unwrap().unit, "s");
        let point = wall(export, "edge");
        assert_eq!((point.count, point.zero_count), (4, 1));
        assert_eq!((point.min, point.max), (Some(0.0), Some(3600.0)));
        assert_eq!(point.sum, Some(3601.000000001));
        let bounds = bounds_by_rank(&point);
        assert_eq!(bounds.len(), 3);
        for ((low, high), value) in bounds.into_iter().zip([1e-9, 1.0, 3600.0]) {
            assert!(low < value * 1.001 && value * 0.999 <= high, "{value} in ({low}, {high}]");
        }
    }
}

#[test]
fn p99_is_within_one_and_a_half_percent_at_either_edge_of_its_bucket() {
    for digits in [2, 3] {
        let mock = Mock::start(Protocol::Http);
        let recorder = metrics_to(&mock).precision(digits).build().unwrap();
        let sample = |scale: u64, rank: u64| scale * 997 + rank.pow(3) * scale / 100;
        for scale in 1..=200 {
            let record = |rank| {
                recorder.record(&scale.to_string(), Duration::from_nanos(sample(scale, rank)))
            };
            (1..=1000).for_each(record);
        }
        recorder.shutdown().unwrap();

        let export = &mock.exports()[0];
        for scale in 1..=200 {
            let (low, high) = bounds_by_rank(&wall(export, &scale.to_string()))[989];
            let exact = sample(scale, 990) as f64 / 1e9;
            assert!(low / exact > 0.985 && high / exact < 1.015, "{exact} in ({low}, {high}]");
        }
    }
}

#[test]
fn spans_give_every_measure_with_labels_and_counters() {
    let mock = Mock::start(Protocol::Http);
    let recorder = metrics_to(&mock).group_by(["route", "job"]).build().unwrap();
    traced(&recorder, || {
        for call in 0..10 {
            let _span = info_span!(target: "shop", "request", route = "/a", job = 7).entered();
            if call < 3 {
                error!("out of stock");
            }
        }
    });
    recorder.record(&"long".repeat(100), Duration::ZERO);
    recorder.shutdown().unwrap();

    let export = &mock.exports()[0];
    let point = wall(export, "request");
    let labels =
        ["target", "route", "field_job"].map(|key| attribute(&point.attributes, key).unwrap());
    assert_eq!(labels, ["shop", "/a", "7"]);
    for measure in ["busy", "entry"] {
        let counts: Vec<_> = decode::histograms(export, measure).iter().map(|p| p.count).collect();
        assert_eq!(counts, [10], "{measure}");
    }
    assert_eq!(counter(export, "calls", ("name", "request")), 10);
    assert_eq!(counter(export, "failures", ("name", "request")), 3);
    assert_eq!(counter(export, "losses", ("kind", "text_cut")), 1);
    assert_eq!(counter(export, "losses", ("kind", "clock_fault")), 0);
}

#[test]
fn a_wrapped_future_gives_its_wait_for_a_worker() {
    let (mock, clock) = (Mock::start(Protocol::Http), ManualClock::new());
    let recorder = metrics_to(&mock).clock(clock.clone()).build().unwrap();
    traced(&recorder, || {
        polled::request(&clock, info_span!("request"), Some(5));
        drop(info_span!("plain").entered());
    });
    recorder.shutdown().unwrap();

    let export = &mock.exports()[0];
    let [point] = &decode::histograms(export, "scheduled")[..] else { panic!("{export:?}") };
    assert_eq!(attribute(&point.attributes, "name").unwrap(), "request");
    assert_eq!((point.count, point.sum), (1, Some(0.005)));
    assert!(decode::data(export, "scheduled.summary").is_some());
}

#[test]
fn our_own_labels_have_names_that_no_field_can_take() {
    let mock = Mock::start(Protocol::Http);
    let labels = ["@parent", "@site", "@thread", "site", "tracing_latency.site"];
    let recorder = metrics_to(&mock).group_by(labels).build().unwrap();
    traced(&recorder, || {
        let _request = info_span!("request").entered();
        drop(info_span!("query", site = "a", tracing_latency.site = "b").entered());
    });
    recorder.shutdown().unwrap();

    let keys = wall(&mock.exports()[0], "query").attributes.into_iter().map(|each| each.key);
    assert_eq!(
        keys.collect::<Vec<_>>().join(" "),
        "name target tracing_latency.parent tracing_latency.site tracing_latency.thread site \
         field_tracing_latency.site"
    );
}

#[test]
fn summaries_run_from_the_minimum_to_the_maximum() {
    let mock = Mock::start(Protocol::Http);
    let recorder = metrics_to(&mock).percentiles([99.9, 50.0, 100.0]).build().unwrap();
    (1..=1000).for_each(|nanos| recorder.record("query", Duration::from_nanos(nanos)));
    recorder.shutdown().unwrap();

    let point = wall_summary(&mock.exports()[0]);
    assert_eq!((point.count, point.sum), (1000, 500_500e-9));
    let quantiles: Vec<_> = point.quantile_values.iter().map(|q| (q.quantile, q.value)).collect();
    assert_eq!(quantiles, [(0.0, 1e-9), (0.5, 500e-9), (0.999, 999e-9), (1.0, 1000e-9)]);
}

#[test]
fn the_setting_picks_histograms_or_summaries() {
    for (choice, wanted) in [
        (OtlpMetrics::Histograms, [true, false, true]),
        (OtlpMetrics::Summaries, [false, true, true]),
        (OtlpMetrics::Both, [true, true, true]),
    ] {
        let mock = Mock::start(Protocol::Http);
        let recorder = metrics_to(&mock).otlp_metrics(choice).build().unwrap();
        recorder.record("query", Duration::from_millis(1));
        recorder.shutdown().unwrap();
        let sent = |metric| decode::data(&mock.exports()[0], metric).is_some();
        assert_eq!(["wall", "wall.summary", "calls"].map(sent), wanted);
    }
}

#[test]
fn explicit_buckets_come_on_request() {
    let mock = Mock::start(Protocol::Http);
    let aggregation = "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION";
    let recorder =
        metrics_to(&mock).otel(aggregation, "explicit_bucket_histogram").build().unwrap();
    [3, 4, 10]
        .into_iter()
        .for_each(|millis| recorder.record("query", Duration::from_millis(millis)));
    recorder.shutdown().unwrap();

    let Some(Data::Histogram(histogram)) = decode::data(&mock.exports()[0], "wall") else {
        panic!()
    };
    let point = &histogram.data_points[0];
    assert_eq!(point.bucket_counts.len(), point.explicit_bounds.len() + 1);
    let buckets = point.explicit_bounds.iter().copied().zip(point.bucket_counts.iter().copied());
    assert_eq!(buckets.filter(|bucket| bucket.1 > 0).collect::<Vec<_>>(), [(0.005, 2), (0.01, 1)]);
}
