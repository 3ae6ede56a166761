//! Exact counts and true percentiles for every `tracing` span.

#![deny(unsafe_code)]

mod analysis;
mod error;
mod histogram;
mod report;
mod snapshot;

pub use analysis::{CallTree, Cause, Culprit, Node, Tail, Verdict};
pub use error::Error;
pub use histogram::Distribution;
pub use report::Format;
pub use snapshot::{Call, Device, DeviceMemory, Loss, Losses, Measure, Series, Snapshot, Summary};
