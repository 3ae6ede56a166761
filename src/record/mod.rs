//! Finished samples, from a thread's buffer to a snapshot.
//!
//! A thread appends [`Sample`]s to its own buffer, and adds them up when that is full. Those of its
//! hot series go to statistics of its own, and the rest to the shared [`Store`]. A [`Reader`] first
//! moves all that the threads hold to the store, and then reads only the store. About once a
//! second it takes out what is new there as one delta, as [`periods`] describes.

mod boundary;
mod budget;
mod buffer;
mod candidate;
mod capture;
mod catalog;
mod chooser;
mod describe;
mod describe_notes;
mod describe_stacks;
mod device_time;
mod devices;
mod draft;
mod evidence;
mod exemplar;
mod history;
mod hot;
mod label_sets;
mod labels;
mod load;
mod losses;
mod marks;
#[cfg(tracing_latency_loom)]
mod models;
mod moved;
mod periods;
mod read;
mod recent;
#[cfg(feature = "otlp")]
mod requests;
mod reservoir;
mod retired;
mod sample;
mod sampler;
mod series;
mod shrink;
mod slow_calls;
mod slow_log;
mod stats;
mod store;
mod surroundings;
mod tallies;
mod thread_names;
mod thread_sample;
mod threads;
mod timeline;
mod work;

pub(crate) use self::budget::{Budget, Use};
pub(crate) use self::buffer::Buffer;
pub(crate) use self::candidate::Candidate;
pub(crate) use self::capture::{BufferedCall, CaptureBuffer};
pub(crate) use self::catalog::{NameKey, Placement, Under};
pub(crate) use self::chooser::Chooser;
pub(crate) use self::device_time::PendingSample;
pub(crate) use self::devices::{Launch, OWNERS, owners};
pub(crate) use self::draft::OpenCalls;
pub(crate) use self::evidence::SlotNotes;
pub(crate) use self::labels::{LabelKey, LabelMask};
pub(crate) use self::load::{Load, SiteLoad};
pub(crate) use self::marks::{Mark, MarkKind};
pub(crate) use self::read::Reader;
#[cfg(feature = "otlp")]
pub(crate) use self::requests::*;
pub(crate) use self::sample::{Call, Entry, Inside, Outcome, Sample, SeriesId};
pub(crate) use self::series::Site;
pub(crate) use self::shrink::make_room;
pub(crate) use self::slow_log::{CallKey, CriticalPart, ShippedIn, SlowCall};
pub(crate) use self::store::Store;
pub(crate) use self::surroundings::{
    EVERY_THREAD, Event, Follower, HeldThread, LONG_NS, intersection, length,
};
#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
pub(crate) use self::thread_sample::{SampledCall, ThreadSample};
pub(crate) use self::threads::{ThreadSamples, Threads};
pub(crate) use self::timeline::{RawTimeline, TimelineCall};
pub(crate) use self::work::{Declared, PendingWork, Shape};
