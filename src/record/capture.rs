//! Collects every call while a trace is being taken.

use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;

use super::{Outcome, SeriesId, Store};
use crate::snapshot::{Capture, CapturedCall};
use crate::sync::lock_std;

/// About how much memory one call takes: in the buffer, in the finished capture, and as text.
const CALL_BYTES: usize = 200;

/// A call as it was read from its slot. Times are in ticks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct BufferedCall {
    /// A number that no other call has.
    pub(crate) call: u64,
    /// That number of its parent.
    pub(crate) parent: u64,
    pub(crate) series: SeriesId,
    pub(crate) thread: u32,
    pub(crate) start: u64,
    /// 0 while it is open.
    pub(crate) end: u64,
    pub(crate) busy: u64,
    pub(crate) outcome: Outcome,
}

#[derive(Debug, Default)]
pub(crate) struct CaptureBuffer {
    /// Relaxed: it only spares threads the lock.
    has_room: AtomicBool,
    /// The tick at which the capture began, and its calls. The list is allocated beforehand and
    /// never grows, so the lock is held only briefly.
    calls: Mutex<(u64, Vec<BufferedCall>)>,
}

impl CaptureBuffer {
    pub(crate) fn start(&self, max_bytes: usize, now: u64) {
        *lock_std(&self.calls) = (now, Vec::with_capacity(max_bytes / CALL_BYTES));
        self.has_room.store(true, Relaxed);
    }

    pub(crate) fn add(&self, call: BufferedCall) {
        if self.has_room.load(Relaxed) {
            match &mut lock_std(&self.calls).1 {
                calls if calls.len() < calls.capacity() => calls.push(call),
                _ => self.has_room.store(false, Relaxed),
            }
        }
    }

    pub(crate) fn is_under_way(&self) -> bool {
        lock_std(&self.calls).1.capacity() > 0
    }

    pub(crate) fn is_full(&self) -> bool {
        !self.has_room.load(Relaxed)
    }

    /// Ends the capture, and adds the calls that are still `open`. If the buffer filled up, the
    /// capture ends at that moment, and lacks the calls that closed between then and now.
    pub(crate) fn end(&self, open: impl Iterator<Item = BufferedCall>, store: &Store) -> Capture {
        let mut filled_up = !self.has_room.swap(false, Relaxed);
        let ((began, mut calls), clock) =
            (std::mem::take(&mut *lock_std(&self.calls)), &store.clock);
        let now = clock.moment();
        let last =
            calls.iter().map(|call| call.end).max().filter(|_| filled_up).unwrap_or(now.ticks);
        let mut open = open.filter(|call| call.start <= last);
        let room = calls.capacity() - calls.len() + calls.capacity() / 8;
        calls.extend(open.by_ref().take(room));
        filled_up |= open.next().is_some();

        let index: HashMap<_, _> = calls.iter().map(|call| call.call).zip(0..).collect();
        let (mut capture, mut rows) = (Capture::default(), HashMap::new());
        let since_start = |tick: u64| clock.ns(tick.saturating_sub(began));
        for call in &calls {
            let row = *rows.entry(call.series).or_insert_with(|| {
                capture.rows.push((store.span_name(call.series), store.named_labels(call.series)));
                capture.rows.len() - 1
            });
            if let Some(name) = store.thread_names.get(call.thread) {
                capture.threads.insert(call.thread, name);
            }
            capture.calls.push(CapturedCall {
                row,
                parent: index.get(&call.parent).copied(),
                thread: call.thread,
                start_ns: since_start(call.start),
                end_ns: since_start(if call.end == 0 { last } else { call.end }),
                earlier_ns: clock.ns(began.saturating_sub(call.start)),
                busy_ns: clock.ns(call.busy),
                open: call.end == 0,
                failed: call.outcome == Outcome::Failed,
                cancelled: call.outcome == Outcome::Cancelled,
            });
        }
        let on_device =
            store.devices.placed(|launch| (began..=last).contains(&launch.during.start));
        store.devices.set_capturing(false);
        Capture {
            device_work: on_device.iter().map(|it| store.device_work(it, began)).collect(),
            start_unix_us: clock.unix_us(began, now),
            ns: since_start(last),
            filled_up,
            ..capture
        }
    }
}
