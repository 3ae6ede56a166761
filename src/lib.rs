//! Exact counts and true percentiles for every `tracing` span.

#![deny(unsafe_code)]

#[cfg(feature = "cli")]
#[doc(hidden)]
#[path = "cli.rs"]
pub mod __cli;
mod analysis;
mod clock;
mod config;
mod error;
mod export;
#[cfg(feature = "cuda")]
mod gpu;
mod histogram;
mod instrument;
mod record;
mod recorder;
mod report;
mod snapshot;
mod sync;

pub use analysis::work;
pub use analysis::{CallTree, Cause, Culprit, Node, Tail, Verdict};
pub use clock::{Clock, ManualClock};
#[cfg(feature = "otlp")]
pub use config::{OtlpMetrics, Spans};
/// The version of cudarc whose streams a [`GpuTimer`] takes.
#[cfg(feature = "cuda")]
pub use cudarc;
pub use error::Error;
#[cfg(feature = "cuda")]
pub use gpu::{GpuBinding, GpuScope, GpuTimer};
pub use histogram::Distribution;
#[doc(hidden)]
pub use instrument::Site;
pub use instrument::{LatencyLayer, Sample, Scope, Timer, Work};
pub use recorder::{Builder, GpuThreshold, Recorder, init, layer};
pub use report::Format;
pub use snapshot::{Call, Device, DeviceMemory, Loss, Losses, Measure, Series, Snapshot, Summary};
pub use snapshot::{Direction, Peak, Roof};
