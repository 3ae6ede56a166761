//! How large a span is.

use opentelemetry::trace::{Status, TraceState};
use opentelemetry::{Array, KeyValue, Value};
use opentelemetry_sdk::trace::{SpanEvents, SpanLinks};

/// About the heap that these parts of a span take, which is more than they take in a request.
pub(super) fn of_values(name: &str, status: &Status, attributes: &Vec<KeyValue>) -> usize {
    let status = match status {
        Status::Error { description } => description.len(),
        _ => 0,
    };
    let spare = (attributes.capacity() - attributes.len()) * size_of::<KeyValue>();
    name.len() + status + spare + attribute_bytes(attributes)
}

/// The same for its events and links.
pub(super) fn of_additions(events: &SpanEvents, links: &SpanLinks) -> usize {
    let events = (events.iter())
        .map(|event| size_of_val(event) + event.name.len() + attribute_bytes(&event.attributes));
    let links = links.iter().map(|link| {
        size_of_val(link)
            + of_state(link.span_context.trace_state())
            + attribute_bytes(&link.attributes)
    });
    events.chain(links).sum()
}

/// Each span has a copy, with two strings for each entry.
pub(super) fn of_state(state: &TraceState) -> usize {
    const ENTRY_BYTES: usize = 96;
    if *state == TraceState::NONE {
        return 0;
    }
    state.header().split(',').map(|entry| ENTRY_BYTES + entry.len()).sum()
}

fn attribute_bytes(attributes: &[KeyValue]) -> usize {
    let value = |value: &Value| match value {
        Value::String(text) => text.as_str().len(),
        Value::Array(Array::String(texts)) => {
            texts.iter().map(|text| size_of_val(text) + text.as_str().len()).sum()
        }
        Value::Array(Array::Bool(items)) => items.len() * 4,
        Value::Array(Array::I64(items)) => items.len() * 16,
        Value::Array(Array::F64(items)) => items.len() * 16,
        _ => 0,
    };
    let each = attributes.iter().map(|each| each.key.as_str().len() + value(&each.value));
    size_of_val(attributes) + each.sum::<usize>()
}
