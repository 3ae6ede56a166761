//! The ways in. The layer, the subscriber and the macros all drive one [`Engine`], which knows
//! what a span is and writes its samples to `record`.

mod children;
mod close;
mod engine;
mod entry;
mod fields;
mod frames;
#[cfg(feature = "cuda")]
mod gpu;
mod guards;
mod holdings;
mod index;
mod interest;
mod latest;
mod layer;
mod lease;
mod log_bridge;
mod macros;
#[cfg(tracing_latency_loom)]
mod models;
mod open;
mod routes;
mod scopes;
#[cfg(feature = "otlp")]
mod shipping;
mod slab;
mod slot;
mod subscriber;
mod timers;
mod warm;
mod work;
mod work_fields;

pub(crate) use engine::Engine;
pub use guards::{Sample, Scope, Site, Timer};
#[cfg(unix)]
pub(crate) use holdings::after_fork;
pub(crate) use holdings::inside_recorder;
pub use layer::LatencyLayer;
pub(crate) use subscriber::Standalone;
pub use work::Work;
#[cfg(feature = "otlp")]
pub(crate) use {
    holdings::leave_thread_untimed,
    shipping::{Dock, shipping_dispatch},
};
