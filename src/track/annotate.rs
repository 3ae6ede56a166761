//! What can be said about an open call besides its times: failure, labels, a new name and work.

use super::fields::Fields;
use super::local::this_thread;
use super::rules::FieldRole;
use super::slot::{Handle, Slot, flag};
use super::state::{Parent, ThreadState};
use super::tracker::Tracker;
use crate::record::{Declared, Sample, Under};

impl Tracker {
    /// Marks as failed the nearest timed call at or around `place`.
    pub(crate) fn fail(&self, place: Parent) -> Option<bool> {
        let thread = &mut *this_thread(self)?;
        Some(self.slots.get(thread.ancestor(self, place).call?)?.raise(flag::FAILED))
    }

    /// Takes in values that are recorded after a span's creation. The last value of a field wins.
    pub(crate) fn record_fields(&self, call: Handle, read: impl FnOnce(&[FieldRole], &mut Fields)) {
        let Some(slot) = self.slots.get(call).filter(|slot| slot.has(flag::FIELDS)) else { return };
        Fields::with_empty(|fields| {
            read(&self.sites.get(slot.site.get() as usize)?.roles, fields);
            let thread = &mut *this_thread(self)?;
            let slot = self.slots.get(call)?;
            apply_fields(self, thread, call, slot, fields, false);
            let renamed =
                thread.renamed(self, slot.site.get(), Under(slot.under.get()), &fields.name);
            let renamed = renamed.filter(|renamed| renamed.series != slot.path.get())?;
            if slot.series.get() != slot.path.get() {
                keep_labels(self, call, slot, fields);
            }
            let path = self.store.admit(renamed);
            thread.record(self, path, Sample::Started);
            thread.record(self, slot.path.get(), Sample::Withdrawn);
            slot.path.set(path);
            slot.series.set(path);
            Some(())
        });
    }

    /// Adds to the work of a scope.
    pub(crate) fn declare_work(&self, call: Handle, work: Declared) -> Option<()> {
        let _inside = this_thread(self)?;
        self.slots.get(call)?.raise(flag::WORK);
        self.slots.with_extra(call, |extra| extra.work = extra.work.updated(work))
    }
}

/// Takes in all but the name, which decides the path and so comes first at an open.
#[inline]
pub(super) fn apply_fields(
    tracker: &Tracker,
    thread: &ThreadState,
    call: Handle,
    slot: &Slot,
    fields: &Fields,
    at_open: bool,
) {
    fields.status_is_error.inspect(|&on| slot.set_flag(flag::STATUS_ERROR, on));
    fields.on_device.inspect(|&on| slot.set_flag(flag::ON_DEVICE, on));
    // A new label set is admitted only at the close, so values that get replaced use up no series.
    if !fields.labels.is_empty() {
        match at_open.then(|| thread.known_label_set(slot.path.get(), &fields.labels)).flatten() {
            Some(series) => slot.series.set(series),
            None => keep_labels(tracker, call, slot, fields),
        }
    }
    if fields.work != Declared::default() {
        tracker.slots.with_extra(call, |extra| extra.work = extra.work.updated(fields.work));
    }
    for (field, problem) in &fields.refused {
        tracker.store.refuse_work(slot.path.get(), field, problem);
    }
}

/// Keeps a call's labels as text until it closes.
#[inline(never)]
fn keep_labels(tracker: &Tracker, call: Handle, slot: &Slot, newer: &Fields) {
    tracker.slots.with_extra(call, |extra| {
        if slot.raise(flag::LABELS)
            && let Some(so_far) = tracker.store.labels_of(slot.series.get())
        {
            extra.labels.update(so_far);
        }
        extra.labels.update(&newer.labels);
    });
}

/// Finds the series of a call that is closing, and records its work.
#[inline(never)]
pub(super) fn settle_extras(
    tracker: &Tracker,
    thread: &mut ThreadState,
    call: Handle,
    slot: &Slot,
    wall_ns: u64,
) -> Option<()> {
    let path = slot.path.get();
    let work = tracker.slots.with_extra(call, |extra| {
        if slot.has(flag::LABELS) {
            slot.series.set(tracker.store.admit(thread.label_set(tracker, path, &extra.labels)));
        }
        let work = extra.work.with_copies_if(slot.has(flag::COPIES)).failed_if(slot.has_failed());
        if work.shape.is_transfer() && work.shape.is_work() {
            mark_copies(tracker, Handle::from_bits(slot.parent.get()));
        }
        #[cfg(feature = "cuda")]
        if let Some(pending) = extra.pending_work.take().filter(|_| work.shape.is_work()) {
            pending.closed(&tracker.store, path, work, wall_ns);
            return None;
        }
        work.shape.is_work().then_some(work)
    })??;
    thread.record(tracker, path, Sample::Work { wall_ns, work });
    Some(())
}

/// Tells a call and its ancestors that their time includes a copy to or from a device.
pub(super) fn mark_copies(tracker: &Tracker, innermost: Option<Handle>) {
    let mut next = innermost;
    // The ancestors of a marked call are marked already.
    while let Some(slot) = next.and_then(|call| tracker.slots.get(call))
        && slot.raise(flag::COPIES)
    {
        next = Handle::from_bits(slot.parent.get());
    }
}
