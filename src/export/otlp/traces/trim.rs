//! Makes a span fit in a request.

use std::borrow::Cow;

use opentelemetry::trace::Status;
use opentelemetry::{Array, KeyValue, StringValue, Value};

use super::compact::CompactSpan;

const MAX_VALUE_BYTES: usize = 16 << 10;
const MAX_TEXT_BYTES_PER_SPAN: usize = 256 << 10;
/// What a value may keep after the span's own budget is spent.
const MIN_VALUE_BYTES: usize = 16;

/// Cuts long text, and returns how many values that happened to.
pub(super) fn trim(span: &mut CompactSpan) -> u64 {
    if span.held_bytes() <= MAX_VALUE_BYTES {
        return 0;
    }
    let mut budget = Budget { left: MAX_TEXT_BYTES_PER_SPAN, cuts: 0 };
    budget.cow(&mut span.name);
    if let Status::Error { description } = &mut span.status {
        budget.cow(description);
    }
    budget.attributes(&mut span.attributes);
    if let Some(rare) = &mut span.rare {
        for event in &mut rare.events.events {
            budget.cow(&mut event.name);
            budget.attributes(&mut event.attributes);
        }
        rare.links.links.iter_mut().for_each(|link| budget.attributes(&mut link.attributes));
    }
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
