//! Reads requests back as a store would, with none of the crate's own code.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{
    ExponentialHistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics, SummaryDataPoint,
    number_data_point,
};

/// The last value of an attribute, as text.
pub fn attribute(attributes: &[KeyValue], key: &str) -> Option<String> {
    let value = attributes.iter().rfind(|each| each.key == key)?.value.clone()?.value?;
    Some(match value {
        Value::StringValue(text) => text,
        Value::IntValue(number) => number.to_string(),
        Value::DoubleValue(number) => number.to_string(),
        other => format!("{other:?}"),
    })
}

pub fn metrics(export: &ResourceMetrics) -> impl Iterator<Item = &Metric> {
    export.scope_metrics.iter().flat_map(|scope| &scope.metrics)
}

pub fn data(export: &ResourceMetrics, metric: &str) -> Option<Data> {
    metrics(export).find(|each| each.name == format!("tracing_latency.{metric}"))?.data.clone()
}

pub fn histograms(export: &ResourceMetrics, metric: &str) -> Vec<ExponentialHistogramDataPoint> {
    match data(export, metric) {
        Some(Data::ExponentialHistogram(histogram)) => histogram.data_points,
        None => Vec::new(),
        other => panic!("{metric} is {other:?}"),
    }
}

/// The wall histogram of a name that has one series.
pub fn wall(export: &ResourceMetrics, name: &str) -> ExponentialHistogramDataPoint {
    let mut points = histograms(export, "wall");
    points.retain(|point| attribute(&point.attributes, "name").unwrap() == name);
    assert_eq!(points.len(), 1, "series named {name}");
    points.remove(0)
}

pub fn wall_summary(export: &ResourceMetrics) -> SummaryDataPoint {
    let Some(Data::Summary(mut summary)) = data(export, "wall.summary") else {
        panic!("no summary")
    };
    assert_eq!(summary.data_points.len(), 1);
    summary.data_points.remove(0)
}

/// The value of the counter's point that has this attribute.
pub fn counter(export: &ResourceMetrics, metric: &str, (key, value): (&str, &str)) -> i64 {
    let Some(Data::Sum(sum)) = data(export, metric) else { panic!("{metric} is not a sum") };
    assert!(sum.is_monotonic);
    let matches = |point: &&NumberDataPoint| attribute(&point.attributes, key).unwrap() == value;
    match sum.data_points.iter().find(matches).unwrap().value {
        Some(number_data_point::Value::AsInt(count)) => count,
        other => panic!("{other:?}"),
    }
}

/// The bounds, in seconds, of the bucket of each sample above zero, in rising order.
pub fn bounds_by_rank(point: &ExponentialHistogramDataPoint) -> Vec<(f64, f64)> {
    let base = 2f64.powf(2f64.powi(-point.scale));
    let buckets = point.positive.clone().unwrap();
    let bounds = |index| (base.powi(index), base.powi(index + 1));
    let counts = (buckets.offset..).zip(buckets.bucket_counts);
    counts.flat_map(|(index, count)| vec![bounds(index); count as usize]).collect()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
