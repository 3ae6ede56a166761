//! Open calls: their table, each thread's stack, and one open, enter, exit and close.
//!
//! Every way in drives a [`Tracker`], which hands its samples to `record`. Start at `life.rs`.

mod annotate;
mod caches;
mod children;
#[cfg(feature = "cuda")]
mod device;
mod fields;
mod life;
mod local;
mod memory;
#[cfg(tracing_latency_loom)]
mod models;
mod references;
mod rules;
mod slot;
mod stack;
mod state;
mod table;
mod timers;
mod tracker;

pub(crate) use self::fields::Fields;
pub(crate) use self::life::OnDevice;
#[cfg(unix)]
pub(crate) use self::local::after_fork;
pub(crate) use self::local::{inside_recorder, unless_inside_recorder};
#[cfg(feature = "otlp")]
pub(crate) use self::local::{is_thread_untimed, leave_thread_untimed};
pub(crate) use self::rules::{FieldRole, Meaning, Rules, is_failure};
pub(crate) use self::slot::Handle;
pub(crate) use self::state::{Naming, Parent};
pub(crate) use self::tracker::Tracker;
