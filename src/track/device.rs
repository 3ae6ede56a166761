//! What it takes to give an open call a time on a device, which arrives later.

use super::labels::CallLabels;
use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;
use crate::record::{Launch, PendingSample, owners};
use crate::snapshot::MAX_DEPTH;

/// For sampling, a call that has been open this long is no root, but a loop that holds them. The
/// second limit is for one that may be the only call of its path.
const LONGEST_ROOT_NS: (u64, u64) = (1_000_000_000, 50_000_000);

/// An open call, as the timing on a device sees it. Its methods do nothing once it has closed.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DeviceCall<'a> {
    tracker: &'a Tracker,
    call: Handle,
}

impl Tracker {
    pub(crate) fn on_device(&self, call: Handle) -> DeviceCall<'_> {
        DeviceCall { tracker: self, call }
    }

    /// The innermost call on this thread, and whether it may have declared work.
    #[cfg(feature = "wgpu")]
    pub(crate) fn current_call(&self) -> Option<(Handle, bool)> {
        let (call, slot) = this_thread(self)?.top(self)?;
        Some((call, slot.has(flag::WORK)))
    }
}

impl<'a> DeviceCall<'a> {
    #[cfg(feature = "cuda")]
    pub(crate) fn is_open(self) -> bool {
        self.tracker.slots.get(self.call).is_some()
    }

    /// The call, and then those above it that are still open.
    fn upwards(self) -> impl Iterator<Item = (Handle, &'a Slot)> {
        let open = move |call| Some((call, self.tracker.slots.get(call)?));
        let parent = move |(_, slot): &(_, &Slot)| open(Handle::from_bits(slot.parent.get())?);
        std::iter::successors(open(self.call), parent).take(MAX_DEPTH)
    }

    /// Whether `GPU_EVERY` has the root of this call timed on its device.
    pub(crate) fn has_turn(self) -> bool {
        let Self { tracker, call } = self;
        let (devices, clock) = (&tracker.store.devices, &tracker.store.clock);
        let turn = || {
            let (_inside, now) = (this_thread(tracker)?, clock.now());
            let is_loop = |slot: &Slot| {
                let age_ns = clock.ns(now.saturating_sub(slot.created.get()));
                age_ns >= LONGEST_ROOT_NS.0
                    || age_ns >= LONGEST_ROOT_NS.1 && !devices.recurs(slot.path.get())
            };
            let (root, slot) =
                self.upwards().take_while(|(it, slot)| *it == call || !is_loop(slot)).last()?;
            let take = || devices.take_turn(slot.path.get());
            // A span that is entered again and again has a turn for each entry.
            if is_loop(slot) {
                return Some(take());
            }
            tracker.slots.with_extra(root, |extra| *extra.has_device_turn.get_or_insert_with(take))
        };
        devices.every == 1 || turn().unwrap_or(true)
    }

    /// Makes its work, if it may have any, wait for the device time of one more entry.
    pub(crate) fn expect_time(self) -> Option<()> {
        let (_inside, slots) = (this_thread(self.tracker)?, &self.tracker.slots);
        slots.get(self.call).filter(|slot| slot.has(flag::WORK))?;
        slots.work(self.call)?.await_device();
        slots.with_extra(self.call, |extra| extra.pending_work.get_or_insert_default().owe())
    }

    /// For the work that was queued from tick `since` until now.
    ///
    /// It goes by the labels that the call has now, since a span that is entered on every pass may
    /// never close.
    pub(crate) fn pending_sample(self, since: u64) -> Option<PendingSample> {
        let Self { tracker, call } = self;
        let (thread, slot) = (&mut *this_thread(tracker)?, tracker.slots.get(call)?);
        let series = match slot.has(flag::LABELS | flag::MORE_LABELS) {
            true => CallLabels::of(tracker, call, slot).series(thread).series,
            false => slot.series.get(),
        };
        let pending = || tracker.slots.with_extra(call, |extra| extra.pending_work.clone())?;
        let work = slot.has(flag::WORK).then(pending).flatten();
        let owners = owners(self.upwards().map(|(_, slot)| slot.created.get()));
        let during = since..tracker.store.clock.now().max(since);
        let launch = Launch { path: slot.path.get(), during, owners };
        Some(tracker.store.await_device_time(series, work, launch))
    }
}
