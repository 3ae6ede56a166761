//! Every call of a short stretch, as a process hands it to the tool.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::labels::Labels;
use super::model::Process;
use super::notes::SpanName;
use super::part::is_zero;
use super::timeline::DeviceWork;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Capture {
    pub(crate) process: Process,
    pub(crate) start_unix_us: u64,
    /// How long it is.
    pub(crate) ns: u64,
    /// Whether it ended early or lacks open calls, because its memory was spent.
    pub(crate) filled_up: bool,
    pub(crate) rows: Vec<(SpanName, Labels)>,
    pub(crate) threads: BTreeMap<u32, String>,
    pub(crate) calls: Vec<CapturedCall>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) device_work: Vec<DeviceWork>,
}

/// Its start and end are cut to those of the capture, and counted from that start.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CapturedCall {
    /// An index into the rows.
    pub(crate) row: usize,
    /// An index into the calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<usize>,
    pub(crate) thread: u32,
    pub(crate) start_ns: u64,
    pub(crate) end_ns: u64,
    /// How long before the capture it began.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) earlier_ns: u64,
    pub(crate) busy_ns: u64,
    /// Whether it had not ended when the capture did.
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) open: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) failed: bool,
    #[serde(skip_serializing_if = "is_zero")]
    pub(crate) cancelled: bool,
}
