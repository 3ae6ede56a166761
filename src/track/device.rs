//! What it takes to give an open call a time on a device, which arrives later.

use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::tracker::Tracker;
use crate::record::{Launch, OWNERS, PendingSample};
use crate::snapshot::MAX_DEPTH;

/// For sampling, a call that has been open this long is no root, but a loop that holds them. The
/// second limit is for one that may be the only call of its path.
const LONGEST_ROOT_NS: (u64, u64) = (1_000_000_000, 50_000_000);

impl Tracker {
    #[cfg(feature = "cuda")]
    pub(crate) fn is_open(&self, call: Handle) -> bool {
        self.slots.get(call).is_some()
    }

    /// The innermost call on this thread, and whether it may have declared work.
    #[cfg(feature = "wgpu")]
    pub(crate) fn current_call(&self) -> Option<(Handle, bool)> {
        let (call, slot) = this_thread(self)?.top(self)?;
        Some((call, slot.has(flag::WORK)))
    }

    /// A call, and then those above it that are still open.
    fn upwards(&self, call: Handle) -> impl Iterator<Item = (Handle, &Slot)> {
        let open = |call| Some((call, self.slots.get(call)?));
        std::iter::successors(open(call), move |(_, slot)| {
            open(Handle::from_bits(slot.parent.get())?)
        })
        .take(MAX_DEPTH)
    }

    /// Whether `GPU_EVERY` has the root of this call timed on its device.
    pub(crate) fn has_device_turn(&self, call: Handle) -> bool {
        let (devices, clock) = (&self.store.devices, &self.store.clock);
        let turn = || {
            let (_inside, now) = (this_thread(self)?, clock.now());
            let is_loop = |slot: &Slot| {
                let age_ns = clock.ns(now.saturating_sub(slot.created.get()));
                age_ns >= LONGEST_ROOT_NS.0
                    || age_ns >= LONGEST_ROOT_NS.1 && !devices.recurs(slot.path.get())
            };
            let (root, slot) =
                self.upwards(call).take_while(|(it, slot)| *it == call || !is_loop(slot)).last()?;
            let take = || devices.take_turn(slot.path.get());
            // A span that is entered again and again has a turn for each entry.
            if is_loop(slot) {
                return Some(take());
            }
            self.slots.with_extra(root, |extra| *extra.has_device_turn.get_or_insert_with(take))
        };
        devices.every == 1 || turn().unwrap_or(true)
    }

    /// Makes a call's work, if it may have any, wait for the device time of one more entry.
    pub(crate) fn expect_device_time(&self, call: Handle) -> Option<()> {
        let _inside = this_thread(self)?;
        self.slots.get(call).filter(|slot| slot.has(flag::WORK))?;
        self.slots.with_extra(call, |extra| extra.pending_work.get_or_insert_default().owe())
    }

    /// For the work that was queued from tick `since` until now. `None` if the call has closed.
    ///
    /// It goes by the labels that the call has now, since a span that is entered on every pass may
    /// never close.
    pub(crate) fn pending_sample(&self, call: Handle, since: u64) -> Option<PendingSample> {
        let thread = &mut *this_thread(self)?;
        let slot = self.slots.get(call)?;
        let series = match slot.has(flag::LABELS | flag::MORE_LABELS) {
            true => self.labelled(thread, call, slot).series,
            false => slot.series.get(),
        };
        let pending = || self.slots.with_extra(call, |extra| extra.pending_work.clone())?;
        let mut owners = [slot.created.get(); OWNERS];
        for (at, (_, above)) in self.upwards(call).skip(1).enumerate() {
            owners[1 + at % (OWNERS - 1)] = above.created.get();
        }
        let launch = Launch {
            path: slot.path.get(),
            during: since..self.store.clock.now().max(since),
            owners,
        };
        Some(self.store.await_device_time(
            series,
            slot.has(flag::WORK).then(pending).flatten(),
            launch,
        ))
    }
}
