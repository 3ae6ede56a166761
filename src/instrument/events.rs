//! Reads events: the call site, the values that are asked for, and a duration.

use std::collections::HashMap;
use std::fmt;
use std::sync::{LazyLock, Mutex};

use tracing_core::field::{Field, FieldSet, Visit};
use tracing_core::span::Id;
use tracing_core::{Event, Kind, Metadata};

use super::sites::Site;
use super::{fields, spans};
use crate::sync::lock_std;
use crate::text::{ShortText, cut};
use crate::track::{
    DurationField, Handle, SpanSite, Tracker, is_failure, may_be_an_err, unless_inside_recorder,
};

/// So many call sites of the `log` crate are told apart. Later ones share the bridge's own.
const MAX_LOG_SITES: usize = 1024;

/// For when the program's log has written the event. `find` gives the handle of a span's id.
pub(super) fn event(tracker: &Tracker, event: &Event<'_>, find: impl Fn(&Id) -> Option<Handle>) {
    let (slow_write, metadata) = (tracker.end_log_line(), event.metadata());
    let place = || spans::parent(event.is_contextual(), event.parent(), &find);
    if is_failure(metadata) {
        tracker.fail(place());
    } else if may_be_an_err(metadata) {
        tracker.fail_if_own(place(), metadata);
    }
    let is_wanted =
        slow_write.is_some() || *metadata.level() <= tracker.rules().most_verbose_event();
    // In a forked child, the lock on the call sites of `log` may be held for ever.
    if !is_wanted || !tracker.is_recording() {
        return;
    }
    let site = log_site(event).unwrap_or(metadata);
    if slow_write.is_some() || tracker.rules().notes(site) {
        tracker.note_event(
            site,
            place(),
            slow_write,
            |SpanSite { roles, event: role, .. }, into| {
                fields::read(&tracker.store, roles, into, |visitor| event.record(visitor));
                let mut duration = DurationReader { field: role.duration?, ns: None };
                event.record(&mut duration);
                duration.ns
            },
        );
    }
}

struct DurationReader {
    field: DurationField,
    ns: Option<u64>,
}

impl Visit for DurationReader {
    fn record_f64(&mut self, field: &Field, value: f64) {
        if field.index() == self.field.index {
            self.ns = self.field.unit_ns.and_then(|unit_ns| nanoseconds(value * unit_ns));
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.record_f64(field, value as f64);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.record_f64(field, value as f64);
    }

    /// A `Duration` comes here, as does a number that is wide or was recorded with `%` or `?`.
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.index() == self.field.index {
            let text = ShortText::of(format_args!("{value:?}"));
            let text = text.as_str().trim_matches('"');
            let units = [("ns", 1.0), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
            let typed =
                units.into_iter().find_map(|(unit, ns)| Some((text.strip_suffix(unit)?, ns)));
            let number = typed.or(self.field.unit_ns.map(|ns| (text, ns)));
            self.ns = number.and_then(|(number, ns)| nanoseconds(number.parse::<f64>().ok()? * ns));
        }
    }
}

fn nanoseconds(ns: f64) -> Option<u64> {
    (ns.is_finite() && ns >= 0.0).then(|| ns.round() as u64)
}

/// The records of the `log` crate all come from one call site for each level, and have their own
/// in fields. Each of those gets a call site here, which lasts as long as the process.
fn log_site(event: &Event<'_>) -> Option<Site> {
    type Key = (tracing_core::Level, u64, [String; 2]);
    static SITES: LazyLock<Mutex<HashMap<Key, Site>>> = LazyLock::new(Mutex::default);

    let bridge = event.metadata();
    (bridge.target() == "log" && bridge.fields().field("log.target").is_some()).then_some(())?;
    let mut origin = LogOrigin::default();
    event.record(&mut origin);
    unless_inside_recorder(|| {
        let (sites, key) = (&mut *lock_std(&SITES), (*bridge.level(), origin.line, origin.texts));
        if sites.len() >= MAX_LOG_SITES {
            return sites.get(&key).copied();
        }
        Some(*sites.entry(key).or_insert_with_key(|(level, line, texts)| {
            let [target, file] = texts.each_ref().map(|text| &*text.clone().leak());
            let (file, line) = (Some(file).filter(|it| !it.is_empty()), u32::try_from(*line).ok());
            // The bridge has the message as its first field too.
            let fields = FieldSet::new(&["message"], bridge.callsite());
            Box::leak(Box::new(Metadata::new(
                "log event",
                target,
                *level,
                file,
                line,
                None,
                fields,
                Kind::EVENT,
            )))
        }))
    })
}

#[derive(Default)]
struct LogOrigin {
    /// Its target and its file.
    texts: [String; 2],
    line: u64,
}

impl Visit for LogOrigin {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "log.target" => self.texts[0] = cut(value).into(),
            "log.file" => self.texts[1] = value.into(),
            _ => {}
        }
    }

    fn record_u64(&mut self, _: &Field, line: u64) {
        self.line = line;
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}
