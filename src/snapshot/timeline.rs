//! One of the slowest calls, with all that ran below it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::example::Stall;
use super::notes::{MAX_NOTES, Notes};
use super::notes::{SpanName, Values};
use super::part::{Split, is_zero};
use crate::sorting::Sorting;

/// The most steps in a timeline. Past that, the shorter siblings of one name are taken together.
pub(crate) const MAX_STEPS: usize = 64;
/// The most pauses in a timeline: the longest.
pub(crate) const MAX_PAUSES: usize = 16;

/// Times are from the start of the call.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    pub(crate) pid: u32,
    /// The first is the call itself, and each other comes after its parent.
    pub(crate) steps: Vec<Step>,
    /// The names of the steps' threads, as far as they are still known.
    pub(crate) threads: BTreeMap<u32, String>,
    /// In order of their starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) pauses: Vec<Pause>,
    /// The longest, at most as many as there are steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) device_work: Vec<DeviceWork>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) notes: Notes,
}

/// A span's time on a GPU. Its length is measured, and its start is the earliest that is possible.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeviceWork {
    pub(crate) device: u32,
    pub(crate) span: SpanName,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
}

/// A call, or several short siblings of one name.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Step {
    pub(crate) span: SpanName,
    /// An index into the steps.
    pub(crate) parent: usize,
    /// The number of the thread that made it, or that last entered it outside its parent.
    pub(crate) thread: u32,
    /// How many calls it stands for, or 0 for a single one.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) merged: u32,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    /// This and the next two are added up over merged calls.
    pub(crate) wall_ns: u64,
    pub(crate) busy_ns: u64,
    /// Busy time less that of the calls nested on the same thread.
    pub(crate) own_ns: u64,
    /// What is known of its own time.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) split: Split,
    /// How much of the first call's critical path lies in it, outside its children.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) critical_ns: u64,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) failed: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) cancelled: bool,
    /// Whether it had children that are not in the timeline.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) incomplete: bool,
    /// Those of `FIELDS`.
    #[serde(skip_serializing_if = "Values::is_empty")]
    pub(crate) fields: Values,
}

/// A stretch of a call in which it could not have gone on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stall: Option<Stall>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub(crate) whole_process: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PauseKind {
    /// Its runtime was stalled.
    Stall,
    /// One of its threads was ready to run and had no CPU.
    NoCpu,
    /// The whole process did not run.
    Process,
}

impl Pause {
    pub(crate) fn kind(&self) -> PauseKind {
        match (&self.stall, self.whole_process) {
            (Some(_), _) => PauseKind::Stall,
            (None, false) => PauseKind::NoCpu,
            (None, true) => PauseKind::Process,
        }
    }
}

impl Timeline {
    pub(super) fn check(&self) -> Result<(), &'static str> {
        let mut steps = self.steps.iter().enumerate();
        if !(1..=MAX_STEPS).contains(&self.steps.len())
            || self.pauses.len() > MAX_PAUSES
            || self.device_work.len() > MAX_STEPS
            || self.notes.held.len().max(self.notes.events.len()) > MAX_NOTES
        {
            Err("has no steps, or too many steps or pauses")
        } else if steps.any(|(at, step)| step.parent >= at.max(1)) {
            Err("has a step that comes before its parent")
        } else if self.steps.iter().any(|step| step.start_ns > step.end_ns)
            || self.pauses.iter().any(|pause| pause.start_ns > pause.end_ns)
            || self.device_work.iter().any(|work| work.start_ns > work.end_ns)
        {
            Err("has a step or a pause that ends before it starts")
        } else {
            Ok(())
        }
    }
}

/// A call's values, from its steps: each one's span, its start and length, and its values.
///
/// A field belongs to the first span that has it, whichever is slow, and the longest call of that counts.
pub(crate) fn values_of<'a, S: PartialEq + Copy>(
    steps: impl Iterator<Item = (S, (u64, u64), &'a Values)>,
) -> Values {
    const MAX_FIELDS: usize = 32;
    let mut steps = Vec::from_iter(steps);
    steps.order_by_key(|&(_, (start, _), _)| start);
    let mut all = BTreeMap::new();
    for (span, (_, length), values) in steps {
        for (field, value) in values {
            let counts = |&(first, longest, _): &(S, u64, _)| first == span && longest < length;
            if all.get(field).map_or(all.len() < MAX_FIELDS, counts) {
                all.insert(field, (span, length, value));
            }
        }
    }
    all.into_iter().map(|(field, (.., value))| (field.clone(), value.clone())).collect()
}
