//! The life of a call: its open and its close. `entering.rs` has what comes between.
//!
//! A scope is a call that opens and is entered at one tick, and exits and closes at another.
//!
//! A step that needs the time reads the clock first. A read of the counter waits for the
//! instructions before it, while those after it run beside it.

use std::sync::atomic::Ordering::Release;

use tracing_core::Metadata;

use super::annotate::{apply_fields, settle_extras};
use super::caches::SitePath;
use super::children::ChildList;
use super::entries::Entries;
use super::fields::Fields;
use super::local::this_thread;
use super::rules::FieldRole;
use super::slot::{Handle, Slot, flag};
use super::state::{Ancestor, Naming, Parent, ThreadState};
use super::tracker::Tracker;
use crate::Loss;
use crate::record::{Call, Inside, Sample, SeriesId};

/// Whether the parent of a span that has closed is cancelled if it closes next, and not just because
/// that span lets go of it.
#[derive(Debug, PartialEq)]
pub(crate) struct ParentInDoubt(pub(crate) bool);

impl Tracker {
    /// Opens a span. Those of our own subscriber are `ref_counted`, and keep their parents open.
    /// `read` is called only if the span has fields that we want, and may run the user's code.
    #[inline(always)]
    pub(crate) fn open_span(
        &self,
        metadata: &'static Metadata<'static>,
        parent: Parent,
        ref_counted: bool,
        read: impl FnOnce(&[FieldRole], &mut Fields),
    ) -> Option<Handle> {
        let now = self.store.clock.now();
        let mut thread = this_thread(self)?;
        let now = self.read_if_due(&mut thread, now, true);
        let ancestor = thread.ancestor(self, parent);
        let path = thread.span_path(self, metadata, ancestor.under);
        if path.flags & (flag::FIELDS | flag::KEPT) != 0 {
            drop(thread);
            return self.open_with_fields(ancestor, path, ref_counted, now, read);
        }
        // An untimed span is only a way to its timed ancestor.
        if path.flags == 0 && (ref_counted || ancestor.call.is_none()) {
            return None;
        }
        Some(self.open(&mut thread, ancestor, path, ref_counted, now)?.0)
    }

    #[inline(never)]
    fn open_with_fields(
        &self,
        ancestor: Ancestor<'_>,
        path: SitePath,
        ref_counted: bool,
        now: u64,
        read: impl FnOnce(&[FieldRole], &mut Fields),
    ) -> Option<Handle> {
        Fields::with_empty(|fields| {
            read(&self.sites.get(path.site as usize)?.roles, fields);
            // The time that a value takes to format is not the span's.
            let now = if fields.formatted { self.store.clock.now() } else { now };
            let thread = &mut *this_thread(self)?;
            if path.flags & flag::KEPT == 0 {
                return Some(self.open_given(thread, ancestor, path, ref_counted, now, fields)?.0);
            }
            // Where it was made says nothing about where it is used.
            let nowhere = thread.ancestor(self, Parent::Given(None));
            let (span, slot) = self.open(thread, nowhere, path, ref_counted, now)?;
            if slot.has(flag::FIELDS) {
                self.keep_values(span, fields);
            }
            Some(span)
        })
    }

    #[inline(always)]
    pub(super) fn open_given(
        &self,
        thread: &mut ThreadState,
        ancestor: Ancestor<'_>,
        mut path: SitePath,
        ref_counted: bool,
        now: u64,
        fields: &Fields,
    ) -> Option<(Handle, &Slot)> {
        let renamed = thread.renamed(self, path.site, ancestor.under, &fields.name);
        path.placement = renamed.unwrap_or(path.placement);
        let (call, slot) = self.open(thread, ancestor, path, ref_counted, now)?;
        apply_fields(self, thread, call, slot, fields, true);
        Some((call, slot))
    }

    /// `by_child` says whether it closes only because a child has let go of it.
    #[inline(always)]
    pub(crate) fn close_span(
        &self,
        call: Handle,
        by_child: impl FnOnce() -> bool,
    ) -> Option<ParentInDoubt> {
        self.close_span_in(call, self.slots.get(call)?, by_child)
    }

    #[inline(always)]
    pub(super) fn close_span_in(
        &self,
        call: Handle,
        slot: &Slot,
        by_child: impl FnOnce() -> bool,
    ) -> Option<ParentInDoubt> {
        let thread = &mut *this_thread(self)?;
        self.judge_end(thread, call, slot, by_child);
        match slot.has(flag::TIMED) {
            true => self.close_timed_span(thread, call, slot),
            false => self.close_untimed_span(thread, call, slot),
        };
        Some(ParentInDoubt(thread.drops.suspect.is_some()))
    }

    #[inline(always)]
    pub(super) fn close_timed_span(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
    ) -> Option<()> {
        self.settle_end(thread, slot);
        self.close(thread, call, slot, Inside::BusyNs(self.store.clock.ns(slot.busy.get())))
    }

    #[inline(never)]
    fn close_untimed_span(
        &self,
        thread: &mut ThreadState,
        span: Handle,
        slot: &Slot,
    ) -> Option<()> {
        if slot.has(flag::ENDED) {
            return self.close_recorded(thread, span, slot);
        }
        if slot.has(flag::KEPT) && slot.is_entered() {
            self.abandon_entries(thread, span, Loss::NeverExited);
        }
        self.vacate(thread, span, slot)
    }

    /// A span that was never entered, or never left, lasts until its close.
    #[inline(always)]
    pub(super) fn settle_end(&self, thread: &ThreadState, slot: &Slot) {
        if slot.last_exit.get() == 0 || slot.is_entered() {
            self.end_without_exit(thread, slot);
        }
    }

    #[inline(never)]
    fn end_without_exit(&self, thread: &ThreadState, slot: &Slot) {
        let never_exited = slot.is_entered() && slot.unmatched_exits() == 0;
        if slot.has(flag::ENDED) || !never_exited && slot.last_exit.get() != 0 {
            return;
        }
        self.store.lose_many(Loss::NeverExited, never_exited.into());
        slot.last_exit.set(self.store.clock.now());
        if thread.stack.timed_top().is_some_and(|host| host.call.bits() == slot.parent.get()) {
            slot.set_entries(Entries::nested_if(true));
        }
        if slot.created.get() < thread.drops.cancelling_since {
            slot.raise(flag::CANCELLED);
        }
    }

    #[inline(always)]
    pub(crate) fn open_scope(&self, name: Naming<'_>) -> Option<Handle> {
        let now = self.store.clock.now();
        let thread = &mut *this_thread(self)?;
        let now = self.read_if_due(thread, now, false);
        let ancestor = thread.ancestor(self, Parent::Current);
        let path =
            Some(thread.named_path(self, name, ancestor.under)).filter(|it| it.flags != 0)?;
        let (call, slot) = self.open(thread, ancestor, path, false, now)?;
        slot.set_entries(Entries::nested_if(true));
        self.push_frame(thread, call, slot, now);
        Some(call)
    }

    #[inline(never)]
    pub(crate) fn close_scope(&self, call: Handle) -> Option<()> {
        let now = self.store.clock.now();
        let thread = &mut *this_thread(self)?;
        let slot = self.slots.get(call)?;
        self.read_if_due(thread, now, false);
        let frame = self.pop_frame(thread, call, slot, now)?;
        slot.set_times(now, now.saturating_sub(frame.entered), frame.own);
        self.close(thread, call, slot, Inside::SelfNs(self.store.clock.ns(frame.own)))
    }

    /// Frees the slot of a span whose close we will never hear of.
    pub(crate) fn abandon(&self, call: Handle, why: Loss) -> Option<()> {
        self.abandon_in(&mut *this_thread(self)?, call, why)
    }

    pub(super) fn abandon_in(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        why: Loss,
    ) -> Option<()> {
        let slot = self.slots.get(call)?;
        if slot.has(flag::TIMED) {
            self.store.lose(why);
            thread.record(self, slot.path.get(), Sample::Withdrawn);
        }
        self.vacate(thread, call, slot)
    }

    #[inline(always)]
    pub(super) fn open(
        &self,
        thread: &mut ThreadState,
        ancestor: Ancestor<'_>,
        path: SitePath,
        ref_counted: bool,
        now: u64,
    ) -> Option<(Handle, &Slot)> {
        let timed = path.flags & flag::TIMED != 0;
        let Some((call, slot)) = self.slots.take(timed, &mut thread.free) else {
            self.store.lose_many(Loss::TableFull, timed.into());
            return None;
        };
        let series = if timed { self.store.admit(path.placement) } else { ancestor.under.0 };
        // Release: pairs with `ThreadState::ancestor`, which must then see that the slot's earlier
        // call has closed.
        slot.flags.0.store(path.flags | if ref_counted { flag::REF_COUNTED } else { 0 }, Release);
        slot.path.0.store(series, Release);
        slot.parent.0.store(ancestor.call.map_or(0, Handle::bits), Release);
        slot.series.set(series);
        slot.created.set(now);
        slot.set_times(0, 0, 0);
        slot.site.set(path.site);
        slot.under.set(ancestor.under.0);
        slot.thread.set(thread.number);
        slot.set_entries(Entries::default());
        if path.flags & flag::MORE_LABELS != 0 {
            slot.set_label_source(self.label_source(ancestor));
        }
        slot.children.set(ChildList::empty(call).0);
        if ref_counted {
            slot.references.set_to_one(call);
            slot.holds.set(self.hold(thread, ancestor).map_or(0, Handle::bits));
        }
        if timed {
            thread.record(self, series, Sample::Started);
        }
        // Release: pairs with `open_calls`.
        slot.handle.0.store(call.bits(), Release);
        Some((call, slot))
    }

    /// Takes a reference to the span that a new one keeps open: its parent, or the one around that
    /// if the parent is a scope.
    #[inline(always)]
    fn hold(&self, thread: &ThreadState, ancestor: Ancestor<'_>) -> Option<Handle> {
        let (call, slot) = match (ancestor.call?, ancestor.slot) {
            (call, Some(slot)) if slot.is_of(call) && slot.has(flag::REF_COUNTED) => (call, slot),
            _ => thread.stack.top_with(flag::REF_COUNTED, &self.slots)?,
        };
        // If its guard has left this thread, it may have closed just now.
        slot.references.add(call).then_some(call)
    }

    /// Records a call that ended at its slot's `last_exit`, and passes it to its parent.
    #[inline(always)]
    fn close(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        inside: Inside,
    ) -> Option<()> {
        let (store, end) = (&self.store, slot.last_exit.get());
        let children = ChildList::take(call, slot, &self.slots)?;
        let wall_ns = store.clock.ns(self.ticks_between(slot.created.get(), end, slot));
        if slot.has(
            flag::LABELS
                | flag::MORE_LABELS
                | flag::WORK
                | flag::ENDED
                | flag::CAPTURED
                | flag::CPU,
        ) {
            settle_extras(self, thread, call, slot, wall_ns);
        }
        let (path, series) = (slot.path.get(), slot.series.get());
        let outcome = slot.outcome();
        // In this order, so that a snapshot which has the sample does not find the call open.
        slot.handle.set(0);
        thread.record(self, path, Sample::Call(Call { series, end, wall_ns, inside, outcome }));
        self.pass_up(thread, (call, slot, children), path, wall_ns);
        Some(())
    }

    /// Adds a closed call's timeline to the tail, if that wants it, and passes it to its parent.
    #[inline(always)]
    pub(super) fn pass_up(
        &self,
        thread: &mut ThreadState,
        (call, slot, children): (Handle, &Slot, ChildList),
        path: SeriesId,
        wall_ns: u64,
    ) {
        let store = &self.store;
        let (closed, plain) =
            ((call.index(), slot, children), children.len() == 0 && !slot.has(flag::VALUES));
        if let Some(weight) = thread.chooser.weight(store, path, wall_ns, plain) {
            self.study(thread, closed, weight);
        }
        thread.timelines.hand_up(closed, &self.slots, &mut thread.free, store);
        thread.drain_if_due(self);
    }

    /// Frees the slot of a call that leaves no sample, and those of its closed children.
    #[inline(never)]
    fn vacate(&self, thread: &mut ThreadState, call: Handle, slot: &Slot) -> Option<()> {
        let closed = (call.index(), slot, ChildList::take(call, slot, &self.slots)?);
        slot.handle.set(0);
        slot.parent.set(0);
        thread.timelines.hand_up(closed, &self.slots, &mut thread.free, &self.store);
        Some(())
    }

    /// 0 if the clock ran backwards.
    #[inline(always)]
    pub(super) fn ticks_between(&self, start: u64, end: u64, slot: &Slot) -> u64 {
        end.checked_sub(start).unwrap_or_else(|| {
            self.lose_once(Loss::ClockFault, flag::CLOCK_FAULT, slot);
            0
        })
    }

    #[cold]
    pub(super) fn lose_once(&self, loss: Loss, flag: u32, slot: &Slot) {
        self.store.lose_many(loss, slot.raise(flag).into());
    }
}
