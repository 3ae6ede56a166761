//! Spans on their way from the program's threads to the export thread.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::compact::BoxedSpan;
use super::findings;
use super::finished::Finished;
use crate::export::otlp::exemplars::Exemplars;
use crate::export::otlp::state::ExportState;
use crate::export::otlp::transport::MAX_REQUEST_BYTES;
use crate::sync::lock_std;

const MAX_QUEUED_BYTES: usize = 32 << 20;

/// The SDK's batch processor is not used because it bounds and splits by count, not by size, and
/// tells nobody how many spans it dropped.
#[derive(Debug)]
pub(in crate::export::otlp) struct Queue {
    pub(in crate::export::otlp) state: Arc<ExportState>,
    waiting: Mutex<Waiting>,
    /// From the spans that the receiver has taken.
    exemplars: Mutex<Exemplars>,
}

#[derive(Debug, Default)]
struct Waiting {
    batches: VecDeque<Batch>,
    bytes: usize,
    overflowed: bool,
    closed: bool,
}

/// The spans of one request.
#[derive(Debug, Default)]
struct Batch {
    spans: Vec<BoxedSpan>,
    bytes: usize,
    /// For the findings that its roots may get.
    reserved: usize,
}

impl Queue {
    pub(in crate::export::otlp) fn new(state: Arc<ExportState>) -> Self {
        Self { state, waiting: Mutex::default(), exemplars: Mutex::default() }
    }

    pub(super) fn push(&self, span: BoxedSpan) {
        let bytes = span.queued_bytes();
        let reserved = if span.is_root() { findings::MOST_BYTES } else { 0 };
        let mut waiting = lock_std(&self.waiting);
        if waiting.closed {
            return;
        }
        if waiting.bytes + bytes > MAX_QUEUED_BYTES {
            waiting.overflowed = true;
            drop(waiting);
            return self.state.deliveries.count_lost(1);
        }
        self.state.deliveries.add_pending(1);
        waiting.bytes += bytes;
        match waiting.batches.back_mut() {
            Some(batch) if batch.bytes + batch.reserved + bytes + reserved <= MAX_REQUEST_BYTES => {
                batch.bytes += bytes;
                batch.reserved += reserved;
                batch.spans.push(span);
            }
            last => {
                let one_is_full = last.is_some();
                waiting.batches.push_back(Batch { spans: vec![span], bytes, reserved });
                drop(waiting);
                if one_is_full {
                    self.state.courier.nudge();
                }
            }
        }
    }

    /// How many batches there are. After the `last` count, no span is let in.
    pub(super) fn count(&self, last: bool) -> usize {
        let mut waiting = lock_std(&self.waiting);
        waiting.closed |= last;
        waiting.batches.len()
    }

    pub(super) fn pop(&self) -> Option<Vec<BoxedSpan>> {
        let mut waiting = lock_std(&self.waiting);
        let batch = waiting.batches.pop_front()?;
        waiting.bytes -= batch.bytes;
        Some(batch.spans)
    }

    pub(super) fn has_overflowed(&self) -> bool {
        lock_std(&self.waiting).overflowed
    }

    pub(super) fn add_exemplars(&self, exemplars: Exemplars) {
        lock_std(&self.exemplars).merge(exemplars);
    }

    pub(in crate::export::otlp) fn take_exemplars(&self) -> Exemplars {
        std::mem::take(&mut lock_std(&self.exemplars))
    }
}
