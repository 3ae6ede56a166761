//! What happened in one call besides its spans: whom it waited for, and what it logged.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::part::is_zero;

/// A target and a name.
pub(crate) type SpanName = (String, String);
/// Field names and their values.
pub(crate) type Values = std::collections::BTreeMap<String, String>;

/// The most waits, and the most events, in the notes of one call.
pub(crate) const MAX_NOTES: usize = 16;

/// Times are from the start of the call. In an example, notes that are alike are added up.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    /// No two overlap.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) held: Vec<Held>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) events: Vec<Logged>,
    /// How long it went on after its handler had returned, to send a body.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) sending_ns: u64,
}

/// A wait that another call ended.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Held {
    /// The span that waited, and in a timeline the index of its step.
    pub(crate) within: SpanName,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) step: usize,
    pub(crate) start_ns: u64,
    pub(crate) ns: u64,
    /// The other call's root, and the spans down to the one that it was in for most of the wait.
    pub(crate) by: Vec<SpanName>,
    /// Whether we know of it from `follows_from`, and not from a wake.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) follows: bool,
}

/// Events from one call site.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Logged {
    pub(crate) event: EventSite,
    /// The span that they fell in, and in a timeline the index of its step.
    pub(crate) within: SpanName,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) step: usize,
    /// When the first came.
    pub(crate) at_ns: u64,
    /// 0 for an event that `EVENTS` leaves out, and that is noted only because it was slow to write.
    pub(crate) count: u32,
    /// How long the log took to write those that took a millisecond or more.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) write_ns: u64,
    /// The first one's values of the fields that `FIELDS` names.
    #[serde(skip_serializing_if = "Values::is_empty")]
    pub(crate) fields: Values,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct EventSite {
    /// As `WARN`.
    pub(crate) level: String,
    pub(crate) target: String,
    /// As `file:line`, or empty.
    pub(crate) site: String,
}

/// A child that was called again, after a pause or a failure.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Retries {
    pub(crate) span: SpanName,
    /// Its parent.
    pub(crate) within: SpanName,
    pub(crate) times: u32,
    /// The time of the earlier tries, and of the pauses after them.
    pub(crate) ns: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) after_failure: bool,
}

impl Notes {
    /// Forgets the events' values of all fields but these. A `*` among them stands for none.
    pub(crate) fn keep_only_values(&mut self, fields: &[String]) {
        self.events.iter_mut().for_each(|it| it.fields.retain(|field, _| fields.contains(field)));
    }

    pub(crate) fn has_other_values(&self, fields: &[String]) -> bool {
        self.events.iter().flat_map(|it| it.fields.keys()).any(|field| !fields.contains(field))
    }
}

impl Logged {
    /// As `message="no route", attempt="2"`, if it has any values.
    pub(crate) fn values_in_words(&self) -> Option<String> {
        let pairs = self.fields.iter().map(|(field, value)| format!("{field}={value:?}"));
        pairs.reduce(|all, next| format!("{all}, {next}"))
    }
}

impl EventSite {
    pub(crate) fn of(event: &tracing_core::Metadata<'_>) -> Self {
        let site = event.file().zip(event.line()).map(|(file, line)| format!("{file}:{line}"));
        Self {
            level: event.level().to_string(),
            target: event.target().into(),
            site: site.unwrap_or_default(),
        }
    }
}

/// As `WARN shop::pay (src/pay.rs:12)`.
impl fmt::Display for EventSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let site = short_site(&self.site);
        write!(f, "{} {}", self.level, self.target)?;
        if site.is_empty() { Ok(()) } else { write!(f, " ({site})") }
    }
}

/// A dependency's file has a long path, of which the crate's folder and what follows say enough.
pub(crate) fn short_site(site: &str) -> &str {
    let start = site.rfind("/src/").and_then(|at| site[..at].rfind('/'));
    start.map_or(site, |at| &site[at + 1..])
}
