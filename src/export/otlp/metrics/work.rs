//! The counters of declared work. A store gets throughput by dividing one by `work.time`.

use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;

use super::buckets::seconds;
use super::catalog::Descriptor;
use crate::export::otlp::resource::attribute;
use crate::work::{Rates, Throughput};

/// A counter's value, unless no call declared its amount.
type Read = fn(&Rates) -> Option<Value>;

pub(super) const COUNTERS: [(Descriptor, Read); 5] = [
    (counter("work.calls", "{call}", "Calls that declared work"), |all| Some(whole(all.calls))),
    (counter("work.time", "s", "Their stream time if they have one, or else wall time"), |all| {
        Some(Value::AsDouble(seconds(all.time_ns)))
    }),
    (counter("work.elements", "{element}", "Elements processed"), |all| {
        (all.elements > 0).then(|| whole(all.elements))
    }),
    (counter("work.bytes", "By", "Bytes read and written, or copied"), |all| {
        (all.bytes > 0).then(|| whole(all.bytes))
    }),
    // A double, since one GPU can pass 2^63 operations in a few hours.
    (counter("work.flops", "{flop}", "Floating-point operations"), |all| {
        (all.flops > 0).then_some(Value::AsDouble(all.flops as f64))
    }),
];

const fn counter(name: &'static str, unit: &'static str, description: &'static str) -> Descriptor {
    Descriptor { name, unit, description }
}

fn whole(total: impl TryInto<i64>) -> Value {
    Value::AsInt(total.try_into().unwrap_or(i64::MAX))
}

pub(super) fn attributes(work: &Throughput) -> Vec<KeyValue> {
    let all = [
        ("name", Some(work.name.clone())),
        ("target", Some(work.target.clone()).filter(|target| !target.is_empty())),
        ("backend", Some(work.backend.clone())),
        ("device", work.device.map(|device| device.to_string())),
        ("direction", work.transfer.map(|direction| direction.as_str().into())),
    ];
    all.into_iter().filter_map(|(key, value)| Some(attribute(key, &value?))).collect()
}
