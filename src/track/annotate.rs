//! What can be said about an open call besides its times: failure, labels, a new name and work.

use tracing_core::Metadata;

use super::capture::buffered_call;
use super::fields::Fields;
use super::local::this_thread;
use super::rules::FieldRole;
use super::slot::{Handle, Slot, flag};
use super::state::{Parent, ThreadState};
use super::tracker::Tracker;
use crate::record::{Declared, Outcome, Sample, Under};
use crate::snapshot::Measure;

impl Tracker {
    /// Marks as failed the nearest timed call at or around `place`.
    pub(crate) fn fail(&self, place: Parent) -> Option<bool> {
        let thread = &mut *this_thread(self)?;
        self.slots.raise(thread.ancestor(self, place).call?, flag::FAILED)
    }

    /// Fails the call around an event that is from the same line as its span, as the one that
    /// `#[instrument(err)]` makes is.
    pub(crate) fn fail_if_own(&self, place: Parent, event: &Metadata<'_>) -> Option<bool> {
        let thread = &mut *this_thread(self)?;
        let call = thread.ancestor(self, place).call?;
        let span = self.sites.get(self.slots.get(call)?.site.get() as usize)?.metadata;
        let is_own = span.line()? == event.line()? && span.file() == event.file();
        is_own.then(|| self.slots.raise(call, flag::FAILED))?
    }

    /// Takes in values that are recorded after a span's creation. The last value of a field wins.
    pub(crate) fn record_fields(
        &self,
        span: Handle,
        read: impl FnOnce(&[FieldRole], &mut Fields),
    ) -> Option<()> {
        let slot = self.slots.get(span).filter(|slot| slot.has(flag::FIELDS))?;
        let mut fields = this_thread(self)?.borrow_fields();
        read(&self.sites.get(slot.site.get() as usize)?.roles, &mut fields);
        let thread = &mut *this_thread(self)?;
        self.apply_later_fields(thread, span, &mut fields);
        thread.return_fields(fields);
        Some(())
    }

    fn apply_later_fields(
        &self,
        thread: &mut ThreadState,
        span: Handle,
        fields: &mut Fields,
    ) -> Option<()> {
        let (mut call, mut slot) = (span, self.slots.get(span)?);
        if slot.has(flag::KEPT) {
            let entry = self.entry_of(thread, span).filter(|it| it.1.remove_references(1, it.0));
            // An entry counts a bad value now, or else the next one does.
            let refused = entry.map(|_| std::mem::take(&mut fields.refused));
            self.keep_values(span, fields);
            ((call, slot), fields.refused) = entry.zip(refused)?;
        }
        apply_fields(self, thread, call, slot, fields, false);
        self.rename_in(thread, call, slot, &fields.name);
        // An entry gets back the reference that was taken above.
        (call != span).then(|| slot.set_one_reference(call))
    }

    /// Moves a span to another name, unless that is empty.
    pub(super) fn rename_in(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        name: &str,
    ) -> Option<()> {
        let renamed = thread.renamed(self, slot.site.get(), Under(slot.under.get()), name);
        let renamed = renamed.filter(|renamed| renamed.series != slot.path.get())?;
        if slot.series.get() != slot.path.get() {
            self.keep_labels(call, slot, |_| {});
        }
        let path = self.store.admit(renamed);
        thread.record(self, path, Sample::Started);
        thread.record(self, slot.path.get(), Sample::Withdrawn);
        slot.raise(flag::RENAMED);
        slot.path.set(path);
        slot.series.set(path);
        Some(())
    }

    /// Adds to the work of a scope.
    pub(crate) fn declare_work(&self, call: Handle, work: Declared) -> Option<()> {
        let _inside = this_thread(self)?;
        self.slots.get(call)?.raise(flag::WORK);
        self.slots.with_extra(call, |extra| extra.work = extra.work.updated(work))
    }
}

/// Takes in all but the name, which decides the path and so comes first at an open.
#[inline(always)]
pub(super) fn apply_fields(
    tracker: &Tracker,
    thread: &ThreadState,
    call: Handle,
    slot: &Slot,
    fields: &Fields,
    at_open: bool,
) {
    // A new label set is admitted only at the close, so values that get replaced use up no series.
    if !fields.labels.is_empty() {
        match at_open.then(|| thread.known_label_set(slot.path.get(), &fields.labels)).flatten() {
            Some(series) => slot.set_label_set(series),
            None => tracker.keep_labels(call, slot, |labels| labels.update(&fields.labels)),
        }
    }
    if fields.has_more_than_labels {
        apply_other_fields(tracker, call, slot, fields);
    }
}

#[inline(never)]
fn apply_other_fields(tracker: &Tracker, call: Handle, slot: &Slot, fields: &Fields) {
    fields.status_is_error.inspect(|&on| slot.set_flag(flag::STATUS_ERROR, on));
    fields.on_device.inspect(|&on| slot.set_flag(flag::ON_DEVICE, on));
    if !fields.values.is_empty() {
        tracker.slots.with_extra(call, |extra| {
            extra.values.update(&fields.values);
            slot.raise(flag::VALUES);
        });
    }
    if fields.work != Declared::default() {
        tracker.slots.with_extra(call, |extra| extra.work = extra.work.updated(fields.work));
    }
    for (field, problem) in &fields.refused {
        tracker.store.refuse_work(slot.path.get(), field, problem);
    }
}

/// Finds the series of a call that is closing, and records its work and its rarer measures.
#[inline(never)]
pub(super) fn settle_extras(
    tracker: &Tracker,
    thread: &mut ThreadState,
    call: Handle,
    slot: &Slot,
    wall_ns: u64,
) -> Option<()> {
    let path = slot.path.get();
    if slot.has(flag::LABELS | flag::MORE_LABELS) {
        slot.set_label_set(tracker.store.admit(tracker.labelled(thread, call, slot)));
    }
    if slot.has(flag::CAPTURED) {
        tracker.capture.add(buffered_call(call, slot, slot.last_exit.get(), &tracker.slots));
    }
    if slot.has(flag::ENDED)
        && let Some(Some(ticks)) = tracker.slots.with_extra(call, |extra| extra.scheduled)
    {
        let (series, ns) = (slot.series.get(), tracker.store.clock.ns(ticks));
        thread.record(tracker, path, Sample::Measured { measure: Measure::Scheduled, series, ns });
    }
    // A call that was never entered has none, and neither has one whose guard left its thread.
    if slot.has(flag::CPU)
        && let Some(Some((ns, 0))) = tracker.slots.with_extra(call, |extra| extra.cpu)
    {
        let series = slot.series.get();
        thread.record(tracker, path, Sample::Measured { measure: Measure::Cpu, series, ns });
    }
    slot.has(flag::WORK).then_some(())?;
    let work = tracker.slots.with_extra(call, |extra| {
        let unfinished = slot.outcome() != Outcome::Succeeded;
        let work = extra.work.with_copies_if(slot.has(flag::COPIES)).failed_if(unfinished);
        if work.shape.is_transfer() && work.shape.is_work() {
            mark_copies(tracker, Handle::from_bits(slot.parent.get()));
        }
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
    let mark = |slot: &Slot| slot.raise(flag::COPIES).then(|| slot.parent.get());
    while let Some(parent) = next.and_then(|call| tracker.slots.visit(call, mark)?) {
        next = Handle::from_bits(parent);
    }
}
