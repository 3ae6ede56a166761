use std::cell::Cell;
use std::fmt::{self, Write};

use tracing_core::field::{Field, Visit};
use tracing_core::{Event, Level, LevelFilter, Metadata};

const MESSAGE: &str = "message";

/// Keeps events flowing to a `log` logger after `init()`.
///
/// With its `log` feature, tracing passes events to that logger, but only until a subscriber is
/// set. Ours would therefore silence a program that logs that way.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LogBridge {
    was_passing: bool,
}

/// Whether tracing itself passes events to `log` now. This macro is what its own macros ask, and
/// the only sign of which features it was built with.
fn tracing_passes_events() -> bool {
    tracing::if_log_enabled! { Level::ERROR, { true } else { false } }
}

thread_local! {
    /// The logger may be one that turns records into tracing events, which come back to us.
    static IN_LOGGER: Cell<bool> = const { Cell::new(false) };
}

impl LogBridge {
    pub(crate) fn detect() -> Self {
        Self { was_passing: tracing_passes_events() }
    }

    /// The logger may be set, or its level changed, at any later time.
    pub(crate) fn most_verbose(self) -> LevelFilter {
        if self.was_passing { LevelFilter::TRACE } else { LevelFilter::OFF }
    }

    pub(crate) fn may_take(self, site: &Metadata<'_>) -> bool {
        self.was_passing && site.is_event()
    }

    pub(crate) fn takes(self, site: &Metadata<'_>) -> bool {
        self.with_logger(site, |_| ()).is_some()
    }

    pub(crate) fn pass_on(self, event: &Event<'_>) {
        let site = event.metadata();
        if !self.takes(site) {
            return;
        }
        // Outside the logger, since formatting a field may log an event of its own.
        let mut line = Line::default();
        event.record(&mut line);
        self.with_logger(site, |metadata| {
            log::logger().log(
                &log::Record::builder()
                    .metadata(metadata)
                    .module_path(site.module_path())
                    .file(site.file())
                    .line(site.line())
                    .args(format_args!("{}", line.0))
                    .build(),
            );
        });
    }

    /// Runs `then` if the logger wants this event and tracing will not pass it on itself.
    fn with_logger(self, site: &Metadata<'_>, then: impl FnOnce(log::Metadata<'_>)) -> Option<()> {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                IN_LOGGER.set(false);
            }
        }

        let level = match *site.level() {
            Level::ERROR => log::Level::Error,
            Level::WARN => log::Level::Warn,
            Level::INFO => log::Level::Info,
            Level::DEBUG => log::Level::Debug,
            Level::TRACE => log::Level::Trace,
        };
        let wanted = level <= log::max_level() && level <= log::STATIC_MAX_LEVEL;
        if !wanted || !self.may_take(site) || tracing_passes_events() || IN_LOGGER.replace(true) {
            return None;
        }
        let _leave = Leave;
        let metadata = log::Metadata::builder().level(level).target(site.target()).build();
        log::logger().enabled(&metadata).then(|| then(metadata))
    }
}

/// An event's fields as tracing words them for `log`: a leading message bare, then `name=value`.
#[derive(Default)]
struct Line(String);

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        // `format!` would panic where a value's `Debug` returns an error.
        let _ = match (self.0.is_empty(), field.name()) {
            (true, MESSAGE) => write!(self.0, "{value:?}"),
            (true, name) => write!(self.0, "{name}={value:?}"),
            (false, name) => write!(self.0, " {name}={value:?}"),
        };
    }

    fn record_str(&mut self, field: &Field, text: &str) {
        match field.name() {
            MESSAGE => self.record_debug(field, &format_args!("{text}")),
            _ => self.record_debug(field, &text),
        }
    }
}
