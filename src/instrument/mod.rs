//! The ways in: the layer, our own subscriber, and the guards. Each drives a `Tracker`.

mod compat;
mod fields;
mod guards;
mod index;
mod layer;
mod log_bridge;
#[cfg(tracing_latency_loom)]
mod models;
#[cfg(feature = "otlp")]
mod shipping;
mod spans;
mod subscriber;
mod timing;

pub use self::guards::{Sample, Scope, Timer};
pub use self::layer::LatencyLayer;
#[cfg(feature = "otlp")]
pub(crate) use self::shipping::shipping_dispatch;
pub(crate) use self::subscriber::Standalone;
pub(crate) use self::timing::Timing;
