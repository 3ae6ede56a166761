//! A sample of a root's calls, each with what went on around it.

use serde::{Deserialize, Serialize};

use super::notes::{Notes, Retries, SpanName, Values};
use super::part::{Split, is_zero};
use super::stacks::Sampled;
use crate::sorting::Sorting;

/// How many examples are kept of each class.
pub(crate) const EXAMPLES_PER_CLASS: usize = 24;

/// So many levels of an example's longest children are kept.
pub(crate) const MAIN_DEPTH: usize = 3;

/// The stretch in which the arrivals before an example are counted.
pub(crate) const ARRIVALS_NS: u64 = 250_000_000;

/// One call. Those of a class are a uniform sample of it, so slow calls are not crowded out.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Example {
    /// Random. A class keeps the calls with the lowest, so that merged samples are uniform too.
    #[serde(rename = "lot")]
    pub(crate) priority: u32,
    pub(crate) end_unix_us: u64,
    pub(crate) wall_ns: u64,
    /// Its longest child, the longest child of that, and so on. One of them may be its handler.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) main: Vec<SpanName>,
    /// If it was cancelled, the innermost span that it was in then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cancelled_in: Option<SpanName>,
    /// How long one of its threads was ready to run and had no CPU.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) starved_ns: u64,
    /// Whether it was starved while its cgroup was being throttled.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) throttled: bool,
    /// How long the whole process did not run.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) paused_ns: u64,
    /// How long it waited during stalls of its runtime.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) stalled_ns: u64,
    /// The one of those that it had most of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stall: Option<Stall>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) overlaps: Vec<Overlap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) device_wait: Option<Box<DeviceWait>>,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) notes: Notes,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retries: Option<Box<Retries>>,
    /// How many calls of its path began in the [`ARRIVALS_NS`] up to its start, or 0 if that is unknown.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) arrivals: u32,
    /// Whether its runtime's workers were saturated when it ended.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) saturated: bool,
    /// Of the threads that it ran on or waited for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) stacks: Vec<Sampled>,
    /// Those of `FIELDS`: its own, and its descendants'.
    #[serde(skip_serializing_if = "Values::is_empty")]
    pub(crate) fields: Values,
}

/// How long a call stayed open while work on its device was still to finish: its own, or what was
/// queued before it began.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeviceWait {
    pub(crate) ns: u64,
    /// These two are of the work that has most of it.
    pub(crate) device: u32,
    pub(crate) span: SpanName,
}

/// A stretch in which some workers of a runtime were busy, and none looked at timers or I/O.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stall {
    pub(crate) start_unix_us: u64,
    pub(crate) ns: u64,
    pub(crate) workers: u32,
    /// How many of them were busy. The rest slept.
    pub(crate) held: u32,
    /// The spans that they were in, the one with most time first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) holders: Vec<Holder>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub(crate) span: SpanName,
    /// Its time in the stall, added up over the workers.
    pub(crate) ns: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) split: Split,
}

/// A span of another tree that was open, without a break, for over half of a call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overlap {
    pub(crate) span: SpanName,
    /// Whether it kept a thread to itself all that time. Such a span may be of any tree.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) held_a_thread: bool,
    /// For how long it was open.
    pub(crate) ns: u64,
    /// Of equally long stretches at other times, the millionths that it would overlap like that.
    pub(crate) usual_ppm: u32,
    /// The millionths of them that it would cover as much of as it did of this call.
    pub(crate) as_closely_ppm: u32,
}

/// The class of a call: two for each doubling of its wall time, and cancelled calls apart.
pub(crate) fn class_of(wall_ns: u64, cancelled: bool) -> u16 {
    let doublings = (wall_ns | 2).ilog2();
    let band = 2 * doublings as u16 + (wall_ns >> (doublings - 1) & 1) as u16;
    2 * band + u16::from(cancelled)
}

impl Example {
    pub(crate) fn class(&self) -> u16 {
        class_of(self.wall_ns, self.cancelled_in.is_some())
    }

    pub(crate) fn start_unix_us(&self) -> u64 {
        self.end_unix_us.saturating_sub(self.wall_ns / 1000)
    }
}

/// Puts examples in order, and leaves each class those with the lowest priorities.
pub(crate) fn thin_out(examples: &mut Vec<Example>) {
    examples.order_by_key(|example| (example.class(), example.priority));
    let mut run = (u16::MAX, 0);
    examples.retain(|example| {
        run = (example.class(), if example.class() == run.0 { run.1 + 1 } else { 1 });
        run.1 <= EXAMPLES_PER_CLASS
    });
}
