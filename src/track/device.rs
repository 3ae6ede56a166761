//! What `gpu/` needs to give an open call a time on a device, which arrives later.

use super::local::this_thread;
use super::slot::{Handle, flag};
use super::tracker::Tracker;
use crate::record::{PendingWork, SeriesId};

impl Tracker {
    pub(crate) fn is_open(&self, call: Handle) -> bool {
        self.slots.get(call).is_some()
    }

    /// Makes a call's work, if it may have any, wait for the device time of one more entry.
    pub(crate) fn expect_device_time(&self, call: Handle) -> Option<()> {
        let _inside = this_thread(self)?;
        self.slots.get(call).filter(|slot| slot.has(flag::WORK))?;
        self.slots.with_extra(call, |extra| extra.pending_work.get_or_insert_default().owe())
    }

    /// Where a device time of a call goes. That is by the labels that it has now, since a span
    /// that is entered on every pass may never close.
    pub(crate) fn device_destination(
        &self,
        call: Handle,
    ) -> Option<(SeriesId, Option<PendingWork>)> {
        let thread = &mut *this_thread(self)?;
        let slot = self.slots.get(call)?;
        let series = match slot.has(flag::LABELS | flag::MORE_LABELS) {
            true => self.labelled(thread, call, slot).series,
            false => slot.series.get(),
        };
        let pending = || self.slots.with_extra(call, |extra| extra.pending_work.clone())?;
        Some((series, slot.has(flag::WORK).then(pending).flatten()))
    }
}
