//! HDR histograms: the bucket geometry, three forms for writing, and a packed form for reading.

mod distribution;
mod geometry;
mod live;
mod packed;
mod shared;
mod short;
mod stored;

pub use distribution::Distribution;
pub(crate) use distribution::rank;
pub(crate) use geometry::Geometry;
pub(crate) use live::LiveHistogram;
pub(crate) use shared::SharedHistogram;
pub(crate) use short::{Lane, Room, ShortCounts};
