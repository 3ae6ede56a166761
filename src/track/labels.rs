//! The labels of a call that are not its own fields: inherited ones, and its site, thread and parent.

use std::sync::atomic::Ordering::{Acquire, Release};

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
            Some((call, slot)) => slot.label_source(call),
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
            let mut above = slot.label_source(call);
            while let Some(source) = Handle::from_bits(above)
                && let Some(slot) = self.slots.get(source)
            {
                self.add_own_labels(source, slot, |at| wanted.is_inherited(at), labels);
                above = slot.label_source(source);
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

    /// Adds none if another thread has closed the call since its slot was found.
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
            // Acquire: pairs with `set_label_set`. If these are the labels of the slot's next call,
            // the second look at its handle shows that.
            false => self.store.with_labels(slot.series.0.load(Acquire), |own| {
                if slot.is_of(call) {
                    add(own);
                }
            }),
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
    #[inline(always)]
    pub(super) fn set_label_set(&self, series: SeriesId) {
        // Release: whoever reads this for the slot's earlier call must see that that has closed.
        self.series.0.store(series, Release);
    }

    #[inline(always)]
    pub(super) fn set_label_source(&self, source: u64) {
        // Release: as above.
        self.inherits_from.0.store(source, Release);
    }

    /// 0 if another thread has closed the call since its slot was found.
    fn label_source(&self, call: Handle) -> u64 {
        // Acquire: these pair with `open` and `set_label_source`. If they are of the slot's next
        // call, the second look at its handle shows that.
        let (flags, source) = (self.flags.0.load(Acquire), self.inherits_from.0.load(Acquire));
        // A call that opened under other rules may have left the field as it found it.
        if flags & flag::MORE_LABELS != 0 && self.is_of(call) { source } else { 0 }
    }
}

#[cfg(all(test, not(tracing_latency_loom)))]
mod tests {
    use tracing_core::callsite::DefaultCallsite;
    use tracing_core::{Kind, Level, Metadata};

    use super::*;
    use crate::config::Settings;
    use crate::track::Parent;

    static SITE: DefaultCallsite = DefaultCallsite::new(&SPAN);
    static SPAN: Metadata<'static> = tracing_core::metadata! {
        name: "request", target: "", level: Level::INFO, fields: &["tenant"], callsite: &SITE, kind: Kind::SPAN,
    };

    #[test]
    fn a_slot_that_was_reused_since_it_was_found_gives_no_label_and_no_ancestor() {
        let settings = Settings { inherit: vec!["tenant".into()], ..Settings::default() };
        let tracker = Tracker::new(&settings);
        let open = |parent| tracker.open_span(&SPAN, Parent::Given(parent), true, |_, _| ());
        let (root, closed) = (open(None).unwrap(), open(None).unwrap());
        let slot = tracker.slots.get(closed).unwrap();
        tracker.release(closed);
        let mut later = std::iter::from_fn(|| open(Some(root))).take(1000);
        let next = later.find(|call| call.index() == closed.index()).unwrap();
        let mut tenant = LabelKey::default();
        tenant.push(tracker.store.label_names.positions(settings.labels())[0].1, "acme");
        slot.set_label_set(tracker.store.label_set(slot.path.get(), &tenant).series);

        let read = |call| {
            let mut labels = LabelKey::default();
            tracker.add_own_labels(call, slot, |_| true, &mut labels);
            (labels, slot.label_source(call))
        };
        assert_eq!(read(next), (tenant, root.bits()));
        assert_eq!(read(closed), (LabelKey::default(), 0));
    }
}
