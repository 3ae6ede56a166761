//! Programs that run under a clock of our own, and the reports that come of them.

use std::time::Duration;

use tracing_latency::{Builder, Format, ManualClock, Recorder, Snapshot};
use tracing_subscriber::prelude::*;

pub use self::written::*;

#[path = "written.rs"]
mod written;

/// A snapshot in format version 1. It must never be rewritten.
pub const VERSION_1: &str = include_str!("../fixtures/version-1.json");

pub const TEXT_FORMATS: [Format; 6] = [
    Format::Text,
    Format::Csv,
    Format::Markdown,
    Format::Prometheus,
    Format::Folded,
    Format::UnifiedRuntime,
];

pub struct Scene {
    pub clock: ManualClock,
    pub recorder: Recorder,
}

impl Scene {
    pub fn pass_ms(&self, millis: u64) {
        self.clock.advance(Duration::from_millis(millis));
    }

    pub fn pass_us(&self, micros: u64) {
        self.clock.advance(Duration::from_micros(micros));
    }
}

pub fn play(program: impl FnOnce(&Scene)) -> Snapshot {
    play_with(Recorder::builder(), program)
}

pub fn play_with(builder: Builder, program: impl FnOnce(&Scene)) -> Snapshot {
    let clock = ManualClock::new();
    let recorder = builder.clock(clock.clone()).build().unwrap();
    let subscriber = tracing_subscriber::registry().with(recorder.layer());
    let scene = Scene { clock, recorder };
    tracing::subscriber::with_default(subscriber, || {
        program(&scene);
        scene.recorder.snapshot()
    })
}

/// A span with a name that is made at run time.
pub fn named(name: &str) -> tracing::Span {
    tracing::info_span!("unnamed", otel.name = name)
}

/// The snapshot with other values in the stored fields of every name that is called `name`.
pub fn with_fields(snapshot: &Snapshot, name: &str, fields: serde_json::Value) -> Snapshot {
    let mut stored = serde_json::to_value(snapshot).unwrap();
    for each in stored["names"].as_array_mut().unwrap().iter_mut().filter(|n| n["name"] == name) {
        each.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    serde_json::from_value(stored).unwrap()
}

pub fn fixture() -> Snapshot {
    Snapshot::from_json(VERSION_1).unwrap()
}
