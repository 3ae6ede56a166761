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
mod index;
mod interest;
mod layer;
mod lease;
mod log_bridge;
mod macros;
#[cfg(tracing_latency_loom)]
mod models;
mod open;
mod routes;
#[cfg(feature = "otlp")]
mod shipping;
mod slab;
mod slot;
mod subscriber;
mod warm;
mod work;
mod work_fields;

pub(crate) use engine::Engine;
pub use guards::{Sample, Scope, Site, Timer};
pub use layer::LatencyLayer;
#[cfg(unix)]
pub(crate) use lease::after_fork;
pub(crate) use lease::inside_recorder;
pub(crate) use subscriber::Standalone;
pub use work::Work;
#[cfg(feature = "otlp")]
pub(crate) use {
    lease::leave_thread_untimed,
    shipping::{Dock, shipping_dispatch},
};
