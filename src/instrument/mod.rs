//! The ways in: the layer, our own subscriber, and the guards. Each drives a `Tracker`.

mod compat;
mod fields;
mod guards;
mod index;
mod layer;
#[cfg(tracing_latency_loom)]
mod models;
mod spans;
mod subscriber;
mod timing;

pub use self::guards::{Sample, Scope, Timer};
pub use self::layer::LatencyLayer;
pub(crate) use self::subscriber::Standalone;
pub(crate) use self::timing::Timing;
