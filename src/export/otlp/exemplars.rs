//! Links histograms to traces: for each series, its slowest span that a receiver has taken.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_proto::tonic::metrics::v1 as proto;
use opentelemetry_sdk::trace::SpanData;

use crate::snapshot::{Labels, Measure, OVERFLOW_LABEL, time_of_day};
use crate::text::cut;
use crate::{Distribution, Series};

/// The attribute of a span whose call was cancelled.
pub(super) const CANCELLED: &str = "tracing_latency.cancelled";
/// Bounds the memory of exemplars that wait for the next metrics export.
const MAX_EXEMPLARS: usize = 20_000;

#[derive(Debug, Default)]
pub(super) struct Exemplars(HashMap<Key, Exemplar>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Key {
    target: String,
    name: String,
    labels: Labels,
    measure: Measure,
}

#[derive(Debug, Clone, Copy)]
struct Exemplar {
    duration: Duration,
    end: SystemTime,
    trace: TraceId,
    span: SpanId,
}

impl Exemplars {
    /// The candidates among `spans`. Their attributes say which series each was counted in.
    pub(super) fn among(spans: &[SpanData], group_by: &[String]) -> Self {
        let mut exemplars = Self::default();
        for span in spans {
            // A field that was recorded twice is there twice, and the last value counts.
            let text = |key: &str| {
                let found = span.attributes.iter().rfind(|each| each.key.as_str() == key);
                found.map(|found| found.value.as_str())
            };
            let label = |field: &str| Some((field.to_owned(), cut(&text(field)?).to_owned()));
            let fields = group_by.iter().map(String::as_str).chain([OVERFLOW_LABEL]);
            let key = Key {
                target: text("target").unwrap_or_default().into_owned(),
                name: span.name.to_string(),
                labels: fields.filter_map(label).collect(),
                measure: Measure::Wall,
            };
            let wall = Exemplar {
                duration: span.end_time.duration_since(span.start_time).unwrap_or_default(),
                end: span.end_time,
                trace: span.span_context.trace_id(),
                span: span.span_context.span_id(),
            };
            if let Some(busy) = text("busy_ns").and_then(|nanos| nanos.parse().ok()) {
                let busy = Exemplar { duration: Duration::from_nanos(busy), ..wall };
                exemplars.offer(Key { measure: Measure::Busy, ..key.clone() }, busy);
            }
            if text(CANCELLED).is_some() {
                exemplars.offer(Key { measure: Measure::Cancelled, ..key.clone() }, wall);
            }
            exemplars.offer(key, wall);
        }
        exemplars
    }

    pub(super) fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(key, exemplar)| self.offer(key, exemplar));
    }

    fn offer(&mut self, key: Key, exemplar: Exemplar) {
        let room = self.0.len() < MAX_EXEMPLARS;
        if self.0.get(&key).map_or(room, |known| exemplar.duration > known.duration) {
            self.0.insert(key, exemplar);
        }
    }

    /// Drops those from before a reset.
    pub(super) fn forget_before(&mut self, unix_us: u64) {
        self.0.retain(|_, exemplar| exemplar.end >= time_of_day(unix_us));
    }

    pub(super) fn find(
        &self,
        series: &Series,
        measure: Measure,
        samples: &Distribution,
    ) -> Option<proto::Exemplar> {
        let (target, name) = (series.target.clone(), series.name.clone());
        let found =
            self.0.get(&Key { target, name, labels: series.cell.labels.clone(), measure })?;
        // The span was timed by another clock, which may put it just outside the histogram.
        let duration = found.duration.min(samples.max()?).max(samples.min()?);
        let end = found.end.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        Some(proto::Exemplar {
            time_unix_nano: end.as_nanos().try_into().ok()?,
            trace_id: found.trace.to_bytes().to_vec(),
            span_id: found.span.to_bytes().to_vec(),
            value: Some(proto::exemplar::Value::AsDouble(duration.as_secs_f64())),
            filtered_attributes: Vec::new(),
        })
    }
}
