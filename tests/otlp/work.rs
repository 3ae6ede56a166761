//! Declared work arrives as counters.

use std::time::Duration;

use opentelemetry_proto::tonic::metrics::v1::ResourceMetrics;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value::{self, AsDouble, AsInt};
use tracing_latency::{Direction, Work};

use crate::decode::{attribute, data};
use crate::program::metrics_to;
use crate::receiver::{Mock, protocols};

/// Each point of a counter, under its name, backend and direction.
fn points(export: &ResourceMetrics, metric: &str) -> Vec<(String, Value)> {
    let Some(Data::Sum(sum)) = data(export, metric) else { panic!("{metric} is not a sum") };
    assert!(sum.is_monotonic);
    let each = sum.data_points.iter().map(|point| {
        let values = ["name", "backend", "direction"].map(|key| attribute(&point.attributes, key));
        (values.into_iter().flatten().collect::<Vec<_>>().join(" "), point.value.unwrap())
    });
    each.collect()
}

#[test]
fn work_is_counted_by_name_backend_and_direction_in_either_temporality() {
    for (temporality, rounds) in [("cumulative", 2), ("delta", 1)] {
        let mock = Mock::start(protocols().remove(0));
        let preference = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE";
        let recorder = metrics_to(&mock).otel(preference, temporality).build().unwrap();
        let call = |name, work| recorder.sample(name, Duration::from_secs(2)).work(work).record();
        for _ in 0..2 {
            call("k", Work::new().elements(10).flops(1 << 63));
            call("k", Work::new().elements(1000).backend("gpu"));
            call("up", Work::new().bytes(64).transfer(Direction::HostToDevice));
            recorder.flush().unwrap();
        }
        let (export, times) = (&mock.exports()[1], rounds as f64);
        let all = |value| ["k cpu", "k gpu", "up gpu h2d"].map(|key| (key.to_owned(), value));
        assert_eq!(points(export, "work.calls"), all(AsInt(rounds)));
        assert_eq!(points(export, "work.time"), all(AsDouble(2.0 * times)));
        let elements =
            [("k cpu".into(), AsInt(10 * rounds)), ("k gpu".into(), AsInt(1000 * rounds))];
        assert_eq!(points(export, "work.elements"), elements);
        assert_eq!(points(export, "work.bytes"), [("up gpu h2d".into(), AsInt(64 * rounds))]);
        assert_eq!(
            points(export, "work.flops"),
            [("k cpu".into(), AsDouble(times * 2f64.powi(63)))]
        );
    }
}
