//! The metrics that we export: their names, units and attributes.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::Metric;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;

use crate::Series;
use crate::export::otlp::resource::attribute;
use crate::report::{own_label, poses_as_own_label};
use crate::snapshot::Measure;

pub(super) struct Descriptor {
    /// After `tracing_latency.`.
    pub(super) name: &'static str,
    pub(super) unit: &'static str,
    pub(super) description: &'static str,
}

/// A total that each series has.
pub(super) struct Counter {
    pub(super) descriptor: Descriptor,
    pub(super) read: fn(&Series) -> Values,
}

/// A counter's values, each with the attributes that it has beyond those of the series.
type Values = Vec<(Vec<KeyValue>, u64)>;

pub(super) const COUNTERS: &[Counter] = &[
    Counter {
        descriptor: Descriptor { name: "calls", unit: "{call}", description: "Calls that ended" },
        read: |series| if_called(series, series.wall().count()),
    },
    Counter {
        descriptor: Descriptor {
            name: "failures",
            unit: "{call}",
            description: "Calls that failed",
        },
        read: |series| if_called(series, series.failed().count()),
    },
    Counter {
        descriptor: Descriptor {
            name: "cancellations",
            unit: "{call}",
            description: "Calls that were dropped before they finished",
        },
        read: |series| if_called(series, series.cancelled().count()),
    },
];

pub(super) const LOSSES: Descriptor = Descriptor {
    name: "losses",
    unit: "{loss}",
    description: "What was lost, clamped or filed under an overflow series",
};

pub(super) const GPU_PENDING: Descriptor = Descriptor {
    name: "gpu.pending",
    unit: "{sample}",
    description: "GPU samples that are waiting for their stream",
};

fn if_called(series: &Series, value: u64) -> Values {
    if series.wall().is_empty() { Vec::new() } else { vec![(Vec::new(), value)] }
}

impl Descriptor {
    pub(super) fn of(measure: Measure) -> Self {
        let definition = measure.definition();
        let description = definition.export.map_or("", |export| export.otlp_description);
        Self { name: definition.name, unit: "s", description }
    }

    pub(super) fn metric(&self, data: Data) -> Metric {
        // A summary and a histogram of one name would collide in Prometheus, at `_count` and `_sum`.
        let suffix = if matches!(data, Data::Summary(_)) { ".summary" } else { "" };
        Metric {
            name: format!("tracing_latency.{}{suffix}", self.name),
            description: self.description.to_owned(),
            unit: self.unit.to_owned(),
            data: Some(data),
            ..Default::default()
        }
    }
}

/// What tells a series from the others, also after a store has turned it into Prometheus labels.
pub(super) fn attributes(series: &Series, device: Option<u32>) -> Vec<KeyValue> {
    const TAKEN: [&str; 7] = ["name", "target", "device", "job", "instance", "le", "quantile"];
    let mut attributes = vec![attribute("name", series.name())];
    if !series.target().is_empty() {
        attributes.push(attribute("target", series.target()));
    }
    attributes.extend(device.map(|device| attribute("device", &device.to_string())));
    attributes.extend(series.labels().map(|(field, value)| {
        let key = own_label(field).unwrap_or(field);
        let taken = TAKEN.contains(&field) || poses_as_own_label(field);
        let prefix = if key.starts_with(char::is_alphabetic) && !taken { "" } else { "field_" };
        // To Prometheus an empty label is a missing one, and that is another series of ours.
        let padding = if value.bytes().all(|byte| byte == b' ') { " " } else { "" };
        attribute(&format!("{prefix}{key}"), &format!("{value}{padding}"))
    }));
    attributes
}
