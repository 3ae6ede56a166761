//! HDR histograms: [`Histogram`] is the form for writing, and [`Distribution`] the one for reading.

mod distribution;
#[cfg(any(feature = "otlp", feature = "http"))]
mod exponential;
mod geometry;
mod packed;
mod writable;

pub use distribution::Distribution;
pub(crate) use distribution::{duration, rank};
#[cfg(any(feature = "otlp", feature = "http"))]
pub(crate) use exponential::FINEST_SCALE;
pub(crate) use geometry::Geometry;
pub(crate) use writable::{CompactHistogram, Histogram};
