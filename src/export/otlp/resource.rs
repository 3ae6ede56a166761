//! Who is sending: the same attributes on metrics and on spans.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1 as proto;
use opentelemetry_proto::transform::common::tonic::Attributes;

use crate::snapshot::Process;

pub(super) const SCOPE_NAME: &str = env!("CARGO_PKG_NAME");
pub(super) const SCOPE_VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Debug, Clone)]
pub(super) struct Resource(Vec<opentelemetry::KeyValue>);

impl Resource {
    /// What the user has `chosen` outranks what we know of the process.
    pub(super) fn new(process: &Process, chosen: &BTreeMap<String, String>) -> Self {
        use opentelemetry::KeyValue;
        let mut attributes = vec![
            KeyValue::new("service.name", format!("unknown_service:{}", process.program)),
            KeyValue::new("service.instance.id", process.id.clone()),
            KeyValue::new("host.name", process.host.clone()),
            KeyValue::new("process.pid", i64::from(process.pid)),
            KeyValue::new("telemetry.sdk.name", SCOPE_NAME),
            KeyValue::new("telemetry.sdk.language", "rust"),
            KeyValue::new("telemetry.sdk.version", SCOPE_VERSION),
        ];
        attributes.retain(|known| !chosen.contains_key(known.key.as_str()));
        attributes
            .extend(chosen.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())));
        Self(attributes)
    }

    pub(super) fn to_sdk(&self) -> opentelemetry_sdk::Resource {
        opentelemetry_sdk::Resource::builder_empty().with_attributes(self.0.clone()).build()
    }

    pub(super) fn to_proto(&self) -> proto::Resource {
        proto::Resource { attributes: Attributes::from(self.0.clone()).0, ..Default::default() }
    }
}

pub(super) fn attribute(key: &str, value: &str) -> KeyValue {
    let value = AnyValue { value: Some(any_value::Value::StringValue(value.to_owned())) };
    KeyValue { key: key.to_owned(), value: Some(value), ..Default::default() }
}
