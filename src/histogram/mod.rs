//! HDR histograms: the bucket geometry, the forms for writing, and a packed form for reading.

mod distribution;
mod geometry;
mod packed;
mod stored;

pub use distribution::Distribution;
pub(crate) use distribution::{Bucket, rank};
pub(crate) use geometry::Geometry;
