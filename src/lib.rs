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
pub use error::Error;
pub use histogram::Distribution;
#[doc(hidden)]
pub use instrument::Site;
pub use instrument::{LatencyLayer, Sample, Scope, Timer, Work};
pub use recorder::{Builder, Recorder, init, layer};
pub use report::Format;
pub use snapshot::{Call, Device, DeviceMemory, Loss, Losses, Measure, Series, Snapshot, Summary};
pub use snapshot::{Direction, Peak, Roof};
