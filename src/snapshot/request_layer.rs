//! The spans that the request layer makes, which analysis and export know by name.

#![cfg_attr(not(any(feature = "tower", feature = "otlp")), allow(dead_code))]

pub(crate) const REQUEST_TARGET: &str = "tracing_latency::tower";
pub(crate) const REQUEST: &str = "request";
pub(crate) const EVENT_STREAM: &str = "event_stream";
/// Stands for a method that is not known, since a client can make up any number of those.
pub(crate) const OTHER_METHOD: &str = "_OTHER";

/// An event stream lasts as long as its reader stays, so its duration says nothing of the program.
pub(crate) fn is_event_stream((target, name): (&str, &str)) -> bool {
    name == EVENT_STREAM && target == REQUEST_TARGET
}
