//! The labels of an open call: its own fields, those that it inherits, and its site, thread and parent.
//!
//! Usually a slot has only the number of its label set. Labels are kept as text only when that set is
//! new or may still change, and the set is then found at the close.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::slot::{Handle, Slot, flag};
use super::state::ThreadState;
use super::table::SlotTable;
use super::tracker::Tracker;
use crate::record::{LabelKey, Placement, SeriesId, Under};
use crate::text::{ShortText, cut, cut_start};

/// Room in a label for a colon and any line number.
const LINE_BYTES: usize = 11;

/// The labels of one span or scope.
#[derive(Debug, Clone, Copy)]
pub(super) struct CallLabels<'a> {
    tracker: &'a Tracker,
    call: Handle,
    slot: &'a Slot,
}

impl<'a> CallLabels<'a> {
    #[inline(always)]
    pub(super) fn of(tracker: &'a Tracker, call: Handle, slot: &'a Slot) -> Self {
        Self { tracker, call, slot }
    }

    /// Its series, by the labels that it and the spans above it have now.
    pub(super) fn series(self, thread: &mut ThreadState) -> Placement {
        let (Self { tracker, slot, .. }, wanted) = (self, thread.rules.labels);
        label_set(tracker, thread, slot.path.get(), Under(slot.under.get()), |labels| {
            self.add_own(|_| true, labels);
            for above in std::iter::successors(self.source(), |it| it.source()) {
                above.add_own(|at| wanted.is_inherited(at), labels);
            }
        })
    }

    /// The nearest span above it that passes labels on, if that is still open.
    fn source(self) -> Option<Self> {
        let call = Handle::from_bits(self.slot.label_source(self.call))?;
        Some(Self::of(self.tracker, call, self.tracker.slots.get(call)?))
    }

    /// Adds none if another thread has closed the call since its slot was found.
    fn add_own(self, is_wanted: impl Fn(u8) -> bool, to: &mut LabelKey) {
        let Self { tracker, call, slot } = self;
        let mut add = |own: &LabelKey| {
            let wanted = own.values().filter(|&(at, _)| is_wanted(at));
            wanted.for_each(|(at, text)| to.fill_in(at, text));
        };
        match slot.has(flag::LABELS) {
            true => tracker.slots.with_extra(call, |extra| add(&extra.labels)),
            // Acquire: pairs with `set_label_set`. If these are the labels of the slot's next call,
            // the second look at its handle shows that.
            false => tracker.store.with_labels(slot.series.0.load(Acquire), |own| {
                if slot.is_of(call) {
                    add(own);
                }
            }),
        };
    }

    /// Keeps them as text until the call closes. `change` adds newer ones.
    #[inline(never)]
    pub(super) fn keep(self, change: impl FnOnce(&mut LabelKey)) {
        let Self { tracker, call, slot } = self;
        tracker.slots.with_extra(call, |extra| {
            if slot.raise(flag::LABELS) {
                tracker.store.with_labels(slot.series.get(), |so_far| extra.labels.update(so_far));
            }
            change(&mut extra.labels);
        });
    }

    /// A span may close on a thread that never ran it, so each exit leaves its thread's name.
    pub(super) fn note_thread(self, thread: &ThreadState) {
        if let Some(at) = thread.rules.labels.thread {
            self.keep(|labels| {
                labels.push(at, cut(thread.name()));
                labels.sort();
            });
        }
    }
}

/// The bits of the nearest span at or above `ancestor` that passes labels on, or 0.
#[inline(never)]
pub(super) fn label_source(ancestor: Option<Handle>, slots: &SlotTable) -> u64 {
    match ancestor.and_then(|call| Some((call, slots.get(call)?))) {
        Some((call, slot)) if slot.has(flag::PASSES_LABELS_ON) => call.bits(),
        Some((call, slot)) => slot.label_source(call),
        None => 0,
    }
}

/// The series of a call outside the tree.
#[inline(never)]
pub(super) fn timer_series(
    tracker: &Tracker,
    thread: &mut ThreadState,
    path: SeriesId,
) -> SeriesId {
    tracker.store.admit(label_set(tracker, thread, path, Under::DETACHED, |_| {}))
}

/// `add_fields` gives the labels that come from fields.
fn label_set(
    tracker: &Tracker,
    thread: &mut ThreadState,
    path: SeriesId,
    under: Under,
    add_fields: impl FnOnce(&mut LabelKey),
) -> Placement {
    let (mut labels, wanted) = (std::mem::take(&mut thread.spare_labels), thread.rules.labels);
    add_fields(&mut labels);
    if let Some(at) = wanted.site
        && let Some((file, line)) = tracker.store.site_of(path)
    {
        let file = cut_start(file, LINE_BYTES);
        labels.fill_in(at, ShortText::of(format_args!("{file}:{line}")).as_str().as_bytes());
    }
    if let Some(at) = wanted.thread {
        labels.fill_in(at, cut(thread.name()).as_bytes());
    }
    if let Some(at) = wanted.parent
        && let Some(name) = tracker.store.name_of(under.0)
    {
        labels.fill_in(at, cut(name).as_bytes());
    }
    labels.sort();
    let placement = match labels.is_empty() {
        true => Placement { series: path, ..Placement::default() },
        false => thread.label_set(tracker, path, &labels),
    };
    labels.clear();
    thread.spare_labels = labels;
    placement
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
            CallLabels::of(&tracker, call, slot).add_own(|_| true, &mut labels);
            (labels, slot.label_source(call))
        };
        assert_eq!(read(next), (tenant, root.bits()));
        assert_eq!(read(closed), (LabelKey::default(), 0));
    }
}
