//! A recorder under a clock of our own, and calls whose time and work are known.

use std::time::Duration;

use serde_json::{Value, json};
use tracing::Span;
use tracing_latency::{Builder, Format, ManualClock, Peak, Recorder, Roof, Snapshot, Work};
use tracing_subscriber::prelude::*;

pub use self::written::*;

#[path = "../reports/written.rs"]
mod written;

pub struct Rig {
    pub clock: ManualClock,
    pub recorder: Recorder,
}

impl Rig {
    pub fn new() -> Self {
        Self::with(Recorder::builder())
    }

    pub fn with_peak(peak: &str) -> Self {
        Self::with(Recorder::builder().peak(peak.parse().unwrap()))
    }

    pub fn with(builder: Builder) -> Self {
        let clock = ManualClock::new();
        Self { recorder: builder.output("").clock(clock.clone()).build().unwrap(), clock }
    }

    /// Runs `program` with the recorder as a layer.
    pub fn traced(&self, program: impl FnOnce()) -> Snapshot {
        let subscriber = tracing_subscriber::registry().with(self.recorder.layer());
        tracing::subscriber::with_default(subscriber, program);
        self.snapshot()
    }

    pub fn pass(&self, ns: u64) {
        self.clock.advance(Duration::from_nanos(ns));
    }

    /// Spends `ns` inside a span, and closes it.
    pub fn spend(&self, ns: u64, span: Span) {
        span.in_scope(|| self.pass(ns));
    }

    pub fn call(&self, name: &str, ns: u64, work: Work<'_>) {
        self.recorder.sample(name, Duration::from_nanos(ns)).work(work).record();
    }

    pub fn snapshot(&self) -> Snapshot {
        self.recorder.snapshot()
    }

    /// Calls `saxpy` on a backend `repeats` times at each size.
    pub fn sweep(
        &self,
        backend: &str,
        sizes: &[u64],
        repeats: usize,
        mut ns: impl FnMut(f64) -> f64,
    ) {
        for &n in sizes.iter().cycle().take(repeats * sizes.len()) {
            self.call("saxpy", ns(n as f64) as u64, Work::new().elements(n).backend(backend));
        }
    }
}

pub const SIZES: [u64; 6] = [1_000, 4_000, 16_000, 64_000, 256_000, 1_024_000];

/// With [`gpu_ns`], the crossover is at 26,667.
pub fn cpu_ns(n: f64) -> f64 {
    20_000.0 + 4.0 * n
}

pub fn gpu_ns(n: f64) -> f64 {
    120_000.0 + 0.25 * n
}

/// Seeded splitmix64.
pub struct Dice(pub u64);

impl Dice {
    /// From 0 up to 1.
    pub fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((z ^ (z >> 31)) >> 11) as f64 / (1u64 << 53) as f64
    }

    /// A time with a standard deviation of 10%. One in a hundred is 10 to 1,000 times too long.
    pub fn disturb(&mut self, ns: f64) -> f64 {
        let normal = (0..12).map(|_| self.uniform()).sum::<f64>() - 6.0;
        let wild = if self.uniform() < 0.01 { 10.0 * 100f64.powf(self.uniform()) } else { 1.0 };
        ns * (1.0 + 0.1 * normal) * wild
    }
}

/// What `tracing-latency peak` saves.
pub fn measured_peak(one_core: Roof, all_cores: Roof, cores: usize) -> Peak {
    let saved = json!({"one_core": one_core, "all_cores": all_cores, "cores": cores});
    serde_json::from_value(saved).unwrap()
}

pub fn markdown(snapshot: &Snapshot) -> String {
    report(snapshot, Format::Markdown)
}

pub fn edited(
    snapshot: &Snapshot,
    edit: impl FnOnce(&mut Value),
) -> Result<Snapshot, tracing_latency::Error> {
    let mut json = serde_json::to_value(snapshot).unwrap();
    edit(&mut json);
    Snapshot::from_json(json.to_string())
}

/// The same snapshot, had its `gpu` calls been timed on the stream of an H100, with a wall time
/// `wall_factor` times as long.
pub fn on_a_device(snapshot: &Snapshot, wall_factor: u64) -> Snapshot {
    let edit = |json: &mut Value| {
        json["gpus"] = json!({"devices": [{
            "name": "H100", "compute_capability": [9, 0], "multiprocessors": 132,
            "clock_khz": 1_980_000, "memory_clock_khz": 2_619_000, "memory_bus_bits": 5120,
        }]});
        for cell in cells(json).filter(|cell| cell["kind"]["backend"] == "gpu") {
            cell["kind"]["device"] = json!(0);
            cell["longer"] = cell["paces"].clone();
            for totals in cell["longer"].as_object_mut().unwrap().values_mut() {
                totals["ns"] = json!(totals["ns"].as_u64().unwrap() * wall_factor);
            }
        }
    };
    edited(snapshot, edit).unwrap()
}

/// The stored cells of work, of every name.
pub fn cells(json: &mut Value) -> impl Iterator<Item = &mut Value> {
    let names = json["names"].as_array_mut().unwrap().iter_mut();
    names.filter_map(|name| name.pointer_mut("/work/cells")?.as_array_mut()).flatten()
}

#[track_caller]
pub fn assert_near(value: f64, expected: f64, within: f64) {
    assert!(
        (value / expected - 1.0).abs() <= within,
        "{value} is not within {within} of {expected}"
    );
}
