//! How large a span is, and how to make one fit in a request.

use std::borrow::Cow;

use opentelemetry::trace::Status;
use opentelemetry::{Array, KeyValue, StringValue, Value};
use opentelemetry_sdk::trace::SpanData;

const MAX_VALUE_BYTES: usize = 16 << 10;
const MAX_TEXT_BYTES_PER_SPAN: usize = 256 << 10;
/// What a value may keep after the span's own budget is spent.
const MIN_VALUE_BYTES: usize = 16;

/// About the bytes that a span takes in memory, which is more than it takes on the wire.
pub(super) fn bytes(span: &SpanData) -> usize {
    let status = match &span.status {
        Status::Error { description } => description.len(),
        _ => 0,
    };
    let events = (span.events.iter())
        .map(|event| size_of_val(event) + event.name.len() + attribute_bytes(&event.attributes));
    let links = span.links.iter().map(|link| size_of_val(link) + attribute_bytes(&link.attributes));
    let spare = (span.attributes.capacity() - span.attributes.len()) * size_of::<KeyValue>();
    size_of_val(span)
        + spare
        + span.name.len()
        + status
        + attribute_bytes(&span.attributes)
        + events.chain(links).sum::<usize>()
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

/// Cuts long text, and returns how many values that happened to.
pub(super) fn trim(span: &mut SpanData) -> u64 {
    if bytes(span) <= MAX_VALUE_BYTES {
        return 0;
    }
    let mut budget = Budget { left: MAX_TEXT_BYTES_PER_SPAN, cuts: 0 };
    budget.cow(&mut span.name);
    if let Status::Error { description } = &mut span.status {
        budget.cow(description);
    }
    budget.attributes(&mut span.attributes);
    for event in &mut span.events.events {
        budget.cow(&mut event.name);
        budget.attributes(&mut event.attributes);
    }
    span.links.links.iter_mut().for_each(|link| budget.attributes(&mut link.attributes));
    budget.cuts
}

struct Budget {
    left: usize,
    cuts: u64,
}

impl Budget {
    fn shorten(&mut self, text: &str) -> Option<String> {
        let limit = self.left.clamp(MIN_VALUE_BYTES, MAX_VALUE_BYTES);
        self.left = self.left.saturating_sub(text.len().min(limit));
        if text.len() <= limit {
            return None;
        }
        self.cuts += 1;
        let start = (0..=limit - '…'.len_utf8()).rev().find_map(|end| text.get(..end))?;
        Some(format!("{start}…"))
    }

    fn cow(&mut self, text: &mut Cow<'static, str>) {
        if let Some(short) = self.shorten(text) {
            *text = short.into();
        }
    }

    fn attributes(&mut self, attributes: &mut [KeyValue]) {
        for attribute in attributes {
            let texts: &mut [StringValue] = match &mut attribute.value {
                Value::String(text) => std::slice::from_mut(text),
                Value::Array(Array::String(texts)) => texts,
                _ => continue,
            };
            for text in texts {
                if let Some(short) = self.shorten(text.as_str()) {
                    *text = short.into();
                }
            }
        }
    }
}
