//! The labels of a call that are not its own fields: inherited ones, and its site, thread and parent.

use super::slot::{Handle, Slot, flag};
use super::state::{Ancestor, ThreadState};
use super::tracker::Tracker;
use crate::record::{LabelKey, Placement, SeriesId, Under};
use crate::text::{ShortText, cut, cut_start};

/// Room in a label for a colon and any line number.
const LINE_BYTES: usize = 11;

impl Tracker {
    /// The bits of the nearest span at or above `ancestor` that passes labels on, or 0.
    #[inline(never)]
    pub(super) fn label_source(&self, ancestor: Ancestor<'_>) -> u64 {
        match ancestor.call.and_then(|call| Some((call, self.slots.get(call)?))) {
            Some((call, slot)) if slot.has(flag::PASSES_LABELS_ON) => call.bits(),
            Some((_, slot)) => slot.label_source(),
            None => 0,
        }
    }

    /// The series of a span or scope, by the labels that it and those above it have now.
    pub(super) fn labelled(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
    ) -> Placement {
        let wanted = thread.rules.labels;
        self.label_set(thread, slot.path.get(), Under(slot.under.get()), |labels| {
            self.add_own_labels(call, slot, |_| true, labels);
            let mut above = slot.label_source();
            while let Some(source) = Handle::from_bits(above)
                && let Some(slot) = self.slots.get(source)
            {
                self.add_own_labels(source, slot, |at| wanted.is_inherited(at), labels);
                above = slot.label_source();
            }
        })
    }

    /// The series of a call outside the tree.
    #[inline(never)]
    pub(super) fn labelled_timer(&self, thread: &mut ThreadState, path: SeriesId) -> SeriesId {
        self.store.admit(self.label_set(thread, path, Under::DETACHED, |_| {}))
    }

    /// `add_fields` gives the labels that come from fields.
    fn label_set(
        &self,
        thread: &mut ThreadState,
        path: SeriesId,
        under: Under,
        add_fields: impl FnOnce(&mut LabelKey),
    ) -> Placement {
        let (mut labels, wanted) = (std::mem::take(&mut thread.spare_labels), thread.rules.labels);
        add_fields(&mut labels);
        if let Some(at) = wanted.site
            && let Some((file, line)) = self.store.site_of(path)
        {
            let file = cut_start(file, LINE_BYTES);
            labels.fill_in(at, ShortText::of(format_args!("{file}:{line}")).as_str().as_bytes());
        }
        if let Some(at) = wanted.thread {
            labels.fill_in(at, cut(thread.name()).as_bytes());
        }
        if let Some((at, name)) =
            wanted.parent.and_then(|at| Some((at, self.store.name_of(under.0)?)))
        {
            labels.fill_in(at, cut(name).as_bytes());
        }
        labels.sort();
        let placement = match labels.is_empty() {
            true => Placement { series: path, ..Placement::default() },
            false => thread.label_set(self, path, &labels),
        };
        labels.clear();
        thread.spare_labels = labels;
        placement
    }

    fn add_own_labels(
        &self,
        call: Handle,
        slot: &Slot,
        is_wanted: impl Fn(u8) -> bool,
        to: &mut LabelKey,
    ) {
        let mut add = |own: &LabelKey| {
            own.values()
                .filter(|&(at, _)| is_wanted(at))
                .for_each(|(at, text)| to.fill_in(at, text));
        };
        match slot.has(flag::LABELS) {
            true => self.slots.with_extra(call, |extra| add(&extra.labels)),
            false => self.store.with_labels(slot.series.get(), add),
        };
    }

    /// Keeps a call's labels as text until it closes. `change` adds newer ones.
    #[inline(never)]
    pub(super) fn keep_labels(
        &self,
        call: Handle,
        slot: &Slot,
        change: impl FnOnce(&mut LabelKey),
    ) {
        self.slots.with_extra(call, |extra| {
            if slot.raise(flag::LABELS) {
                self.store.with_labels(slot.series.get(), |so_far| extra.labels.update(so_far));
            }
            change(&mut extra.labels);
        });
    }

    /// A span may close on a thread that never ran it, so each exit leaves its thread's name.
    pub(super) fn note_thread(&self, thread: &ThreadState, call: Handle, slot: &Slot) {
        if let Some(at) = thread.rules.labels.thread {
            self.keep_labels(call, slot, |labels| {
                labels.push(at, cut(thread.name()));
                labels.sort();
            });
        }
    }
}

impl Slot {
    /// A call that opened under other rules may have left the field as it found it.
    fn label_source(&self) -> u64 {
        if self.has(flag::MORE_LABELS) { self.inherits_from.get() } else { 0 }
    }
}
