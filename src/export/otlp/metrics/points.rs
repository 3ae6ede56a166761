//! Turns a snapshot into data points.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1 as proto;
use proto::metric::Data;
use proto::number_data_point::Value;
use proto::summary_data_point::ValueAtQuantile;

use super::buckets::{self, seconds};
use super::catalog::{self, COUNTERS, Descriptor, LOSSES};
use super::requests::Requests;
use super::work;
use crate::analysis::restarts::{Restarts, same_measure};
use crate::export::otlp::exemplars::Exemplars;
use crate::export::otlp::resource::attribute;
use crate::{Distribution, Snapshot};

/// Which points are wanted.
#[derive(Debug, Clone)]
pub(in crate::export::otlp) struct Shape {
    pub(in crate::export::otlp) histograms: bool,
    pub(in crate::export::otlp) explicit_buckets: bool,
    pub(in crate::export::otlp) max_buckets: Option<u32>,
    /// The percentiles of the summaries, if there are to be any.
    pub(in crate::export::otlp) summaries: Option<Vec<f64>>,
    pub(in crate::export::otlp) delta: bool,
}

/// Makes the points for one stretch of time.
pub(super) struct Points<'a> {
    pub(super) shape: &'a Shape,
    pub(super) restarts: &'a Restarts,
    pub(super) start_ns: u64,
    pub(super) end_ns: u64,
    /// Every series is given as empty, which is how a store learns of a reset.
    pub(super) zeroed: bool,
}

impl Points<'_> {
    /// Histograms and counters, in the temporality that was asked for.
    pub(super) fn mergeable(&self, snapshot: &Snapshot, exemplars: &Exemplars, out: &mut Requests) {
        let empty = Distribution::default();
        let bounds_ns = snapshot.setup.bounds_ns();
        let all = if self.shape.delta { snapshot.series() } else { snapshot.cumulative_series() };
        for series in all {
            let measures = series.measures().filter(|it| snapshot.setup.exports(it.0));
            for (measure, device, samples) in measures.filter(|_| self.shape.histograms) {
                let samples = if self.zeroed { &empty } else { samples };
                let restart = self.restarts.since(&series, (measure, device, samples));
                let (start_ns, samples) =
                    restart.as_ref().map_or((self.start_ns, samples), |(at, since)| (*at, since));
                let exemplar = exemplars.find(&series, measure, samples);
                let data = Self { start_ns, ..*self }.histogram(
                    catalog::attributes(&series, device),
                    (samples, &bounds_ns),
                    exemplar,
                );
                out.push(Descriptor::of(measure).metric(data));
            }
            for counter in COUNTERS {
                for (extra, value) in (counter.read)(&series) {
                    let attributes = [catalog::attributes(&series, None), extra].concat();
                    out.push(counter.descriptor.metric(self.sum(attributes, value)));
                }
            }
        }
        for each in snapshot.throughput() {
            for (descriptor, read) in &work::COUNTERS {
                if let Some(value) = read(&each.total) {
                    out.push(descriptor.metric(self.sum_of(work::attributes(&each), value)));
                }
            }
        }
        for (kind, count) in snapshot.losses().as_metrics() {
            out.push(LOSSES.metric(self.sum(vec![attribute("kind", kind)], count)));
        }
        if snapshot.has_gpus() {
            out.push(catalog::GPU_PENDING.metric(self.gauge(snapshot.gpu_pending())));
        }
    }

    /// A summary's count and sum are always totals. Its percentiles are those of `interval`, if
    /// there is one.
    pub(super) fn summaries(
        &self,
        totals: &Snapshot,
        interval: Option<&Snapshot>,
        out: &mut Requests,
    ) {
        let Some(percentiles) = &self.shape.summaries else { return };
        let empty = Distribution::default();
        let interval = interval.map(Snapshot::series);
        for series in totals.cumulative_series() {
            for (measure, device, total) in
                series.measures().filter(|it| totals.setup.exports(it.0))
            {
                let total = if self.zeroed { &empty } else { total };
                let recent = interval
                    .as_ref()
                    .map_or(Some(total), |all| same_measure(all, &series, measure, device));
                let data_points = vec![proto::SummaryDataPoint {
                    attributes: catalog::attributes(&series, device),
                    start_time_unix_nano: self.start_ns,
                    time_unix_nano: self.end_ns,
                    count: total.count(),
                    sum: seconds(total.sum_ns()),
                    quantile_values: quantiles(recent.unwrap_or(&empty), percentiles),
                    flags: 0,
                }];
                out.push(
                    Descriptor::of(measure).metric(Data::Summary(proto::Summary { data_points })),
                );
            }
        }
    }

    fn histogram(
        &self,
        attributes: Vec<KeyValue>,
        (samples, bounds_ns): (&Distribution, &[u64]),
        exemplar: Option<proto::Exemplar>,
    ) -> Data {
        // The two kinds of point share these fields, but no type.
        macro_rules! histogram {
            ($kind:ident, $point:ident { $($own:tt)* }) => {
                Data::$kind(proto::$kind {
                    aggregation_temporality: self.temporality(),
                    data_points: vec![proto::$point {
                        attributes,
                        start_time_unix_nano: self.start_ns,
                        time_unix_nano: self.end_ns,
                        count: samples.count(),
                        sum: Some(seconds(samples.sum_ns())),
                        min: samples.min_ns().map(seconds),
                        max: samples.max_ns().map(seconds),
                        exemplars: exemplar.into_iter().collect(),
                        $($own)*,
                        ..Default::default()
                    }],
                })
            };
        }
        if self.shape.explicit_buckets {
            let (explicit_bounds, bucket_counts) = buckets::explicit(samples, bounds_ns);
            return histogram!(Histogram, HistogramDataPoint { explicit_bounds, bucket_counts });
        }
        let (scale, zero_count, positive) = buckets::exponential(samples, self.shape.max_buckets);
        histogram!(
            ExponentialHistogram,
            ExponentialHistogramDataPoint { scale, zero_count, positive: Some(positive) }
        )
    }

    fn sum(&self, attributes: Vec<KeyValue>, value: u64) -> Data {
        self.sum_of(attributes, Value::AsInt(value.try_into().unwrap_or(i64::MAX)))
    }

    fn sum_of(&self, attributes: Vec<KeyValue>, value: Value) -> Data {
        let value = match value {
            Value::AsInt(_) if self.zeroed => Value::AsInt(0),
            Value::AsDouble(_) if self.zeroed => Value::AsDouble(0.0),
            value => value,
        };
        Data::Sum(proto::Sum {
            aggregation_temporality: self.temporality(),
            is_monotonic: true,
            data_points: vec![proto::NumberDataPoint {
                attributes,
                start_time_unix_nano: self.start_ns,
                time_unix_nano: self.end_ns,
                value: Some(value),
                ..Default::default()
            }],
        })
    }

    fn gauge(&self, value: u64) -> Data {
        let value = proto::number_data_point::Value::AsInt(value.try_into().unwrap_or(i64::MAX));
        let point = proto::NumberDataPoint {
            time_unix_nano: self.end_ns,
            value: Some(value),
            ..Default::default()
        };
        Data::Gauge(proto::Gauge { data_points: vec![point] })
    }

    pub(super) fn temporality(&self) -> i32 {
        use proto::AggregationTemporality::{Cumulative, Delta};
        if self.shape.delta { Delta.into() } else { Cumulative.into() }
    }
}

/// In strictly rising order, from the minimum at 0 to the maximum at 1, as OTLP asks.
fn quantiles(samples: &Distribution, percentiles: &[f64]) -> Vec<ValueAtQuantile> {
    let inner = percentiles.iter().map(|&p| ((p * 1e9).round() / 1e11, samples.percentile_ns(p)));
    let mut quantiles: Vec<_> = ([(0.0, samples.min_ns()), (1.0, samples.max_ns())].into_iter())
        .chain(inner)
        .filter_map(|(quantile, nanos)| Some(ValueAtQuantile { quantile, value: seconds(nanos?) }))
        .collect();
    quantiles.sort_by(|a, b| a.quantile.total_cmp(&b.quantile));
    quantiles.dedup_by_key(|each| each.quantile);
    quantiles
}
