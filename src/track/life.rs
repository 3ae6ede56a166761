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
use super::children::{ChildList, Closed};
use super::entries::Entries;
use super::fields::Fields;
use super::local::{this_thread, this_thread_if_ready};
use super::occupancy::Role;
use super::rules::FieldRole;
use super::slot::{Handle, Slot, flag};
use super::state::{Ancestor, Naming, Parent, ThreadState};
use super::tracker::Tracker;
use crate::Loss;
use crate::record::{Call, Inside, Outcome, Sample, Under};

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
        if let Parent::Current = parent
            && let Some(mut thread) = this_thread_if_ready(self)
            && now < thread.gauge.due
            && let Some(ancestor) = thread.occupied_ancestor(self)
            && let Some(&path) = thread.known_span_path(metadata, ancestor.under)
        {
            if path.flags == flag::TIMED && path.placement.overflow.is_none() {
                let path = SitePath { flags: flag::TIMED, ..path };
                return Some(self.open(&mut thread, ancestor, path, ref_counted, now)?.0);
            }
            if path.flags & flag::FIELDS != 0 {
                let fields = thread.borrow_fields();
                drop(thread);
                return self.open_with_fields(
                    (ancestor.call, ancestor.under),
                    path,
                    ref_counted,
                    now,
                    (fields, read),
                );
            }
        }
        self.open_any_span(metadata, parent, ref_counted, now, read)
    }

    #[inline(never)]
    fn open_any_span(
        &self,
        metadata: &'static Metadata<'static>,
        parent: Parent,
        ref_counted: bool,
        now: u64,
        read: impl FnOnce(&[FieldRole], &mut Fields),
    ) -> Option<Handle> {
        let mut thread = this_thread(self)?;
        let now = self.read_if_due(&mut thread, now, true);
        let ancestor = thread.ancestor(self, parent);
        let path = thread.span_path(self, metadata, ancestor.under);
        if path.flags & (flag::FIELDS | flag::KEPT) != 0 {
            let fields = thread.borrow_fields();
            drop(thread);
            return self.open_with_fields(
                (ancestor.call, ancestor.under),
                path,
                ref_counted,
                now,
                (fields, read),
            );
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
        (call, under): (Option<Handle>, Under),
        path: SitePath,
        ref_counted: bool,
        now: u64,
        (mut fields, read): (Box<Fields>, impl FnOnce(&[FieldRole], &mut Fields)),
    ) -> Option<Handle> {
        read(&self.sites.get(path.site as usize)?.roles, &mut fields);
        let thread = &mut *this_thread(self)?;
        // The time that a value takes to format is not the span's.
        let now = if fields.formatted { self.store.clock.now() } else { now };
        // The user's code may have changed the stack.
        let occupied = call.and_then(|call| thread.stack.occupied(call.bits(), &self.slots));
        let ancestor = Ancestor { call, under, occupied };
        let opened = match path.flags & flag::KEPT {
            0 => self.open_given(thread, ancestor, path, ref_counted, now, &fields),
            _ => self.open_kept(thread, path, ref_counted, now, &fields),
        };
        thread.return_fields(fields);
        Some(opened?.0)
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
        if !fields.name.is_empty() {
            let renamed = thread.renamed(self, path.site, ancestor.under, &fields.name);
            path.placement = renamed.unwrap_or(path.placement);
        }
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
        let slot = self.slots.get(call)?;
        if let Some(thread) = this_thread_if_ready(self).as_deref_mut()
            && let Some(wall) = usual_wall(thread, slot, 0)
        {
            self.close_usual_span(thread, call, slot, wall);
            return Some(ParentInDoubt(false));
        }
        self.close_span_on_any_thread(call, slot, by_child())
    }

    #[inline(never)]
    fn close_span_on_any_thread(
        &self,
        call: Handle,
        slot: &Slot,
        by_child: bool,
    ) -> Option<ParentInDoubt> {
        let thread = &mut *this_thread(self)?;
        self.close_any_span(thread, call, slot, by_child);
        Some(ParentInDoubt(thread.drops.suspect.is_some()))
    }

    /// For a span that has a [`usual_wall`]. Gives its parent's slot if this thread occupies that.
    #[inline(always)]
    pub(super) fn close_usual_span(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        wall: u64,
    ) -> Option<&Slot> {
        let children = match slot.may_have_children.get() {
            0 => ChildList(0),
            _ => ChildList::take(call, slot, &self.slots)?,
        };
        let (clock, closed) = (&self.store.clock, Closed { index: call.index(), slot, children });
        let (wall_ns, inside) = (clock.ns(wall), Inside::BusyNs(clock.ns(slot.busy.get())));
        self.complete_call(thread, closed, (wall_ns, inside, Outcome::Succeeded))
    }

    #[inline(never)]
    pub(super) fn close_any_span(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        by_child: bool,
    ) {
        self.gather(thread, call, slot);
        self.judge_end(thread, call, slot, by_child);
        match slot.has(flag::TIMED) {
            true => self.close_timed_span(thread, call, slot),
            false => self.close_untimed_span(thread, call, slot),
        };
    }

    /// Brings into the slot of a call that is closing what its guests and its occupant still have.
    #[inline(always)]
    pub(super) fn gather(&self, thread: &mut ThreadState, call: Handle, slot: &Slot) {
        if slot.has(flag::GUESTS) && !self.slots.absorb_guests(call, slot) {
            self.lose_once(Loss::Clamped, flag::CLAMPED, slot);
        }
        if slot.occupancy.is_occupied() {
            thread.timelines.take_from_occupant(call, slot, &self.slots, &mut thread.free);
        }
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
        if slot.has(flag::KEPT) && !slot.occupancy.is_vacant() {
            self.abandon_entries(thread, span, Loss::NeverExited);
        }
        self.vacate(thread, span, slot)
    }

    /// A span that was never entered, or never left, lasts until its close.
    #[inline(always)]
    pub(super) fn settle_end(&self, thread: &ThreadState, slot: &Slot) {
        if slot.last_exit.get() == 0 || !slot.occupancy.is_vacant() {
            self.end_without_exit(thread, slot);
        }
    }

    #[inline(never)]
    fn end_without_exit(&self, thread: &ThreadState, slot: &Slot) {
        let never_exited = !slot.occupancy.is_vacant() && slot.unmatched_exits() == 0;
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
        slot.occupancy.occupy_new();
        self.push_frame(thread, call, slot, Role::Occupant, now);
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
        self.depart(thread, call, slot, Role::Occupant);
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
        self.gather(thread, call, slot);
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
        slot.occupancy.start(path.site, &self.slots.habits);
        slot.may_have_children.set(0);
        if path.flags & flag::MORE_LABELS != 0 {
            slot.set_label_source(self.label_source(ancestor));
        }
        slot.children.set(ChildList::empty(call).0);
        if ref_counted {
            slot.set_one_reference(call);
            slot.holds.set(self.hold(thread, ancestor).0);
        }
        if timed {
            thread.record(self, series, Sample::Started);
        }
        // Release: pairs with `open_calls`.
        slot.handle.0.store(call.bits(), Release);
        Some((call, slot))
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
        let closed = Closed {
            index: call.index(),
            slot,
            children: ChildList::take(call, slot, &self.slots)?,
        };
        let wall_ns = self.wall_ns(slot);
        if slot.has(flag::SETTLED_AT_CLOSE) {
            settle_extras(self, thread, call, slot, wall_ns);
        }
        self.complete_call(thread, closed, (wall_ns, inside, slot.outcome()));
        Some(())
    }

    #[inline(always)]
    fn complete_call(
        &self,
        thread: &mut ThreadState,
        closed: Closed<'_>,
        result: (u64, Inside, Outcome),
    ) -> Option<&Slot> {
        // In this order, so that a snapshot which has the sample does not find the call open.
        closed.slot.handle.set(0);
        self.record_call(thread, closed.slot, result);
        self.pass_up(thread, closed, result.0)
    }

    #[inline(always)]
    pub(super) fn record_call(
        &self,
        thread: &ThreadState,
        slot: &Slot,
        (wall_ns, inside, outcome): (u64, Inside, Outcome),
    ) {
        let call =
            Call { series: slot.series.get(), end: slot.last_exit.get(), wall_ns, inside, outcome };
        thread.record(self, slot.path.get(), Sample::Call(call));
    }

    /// Adds a closed call's timeline to the tail, if that wants it, and passes it to its parent.
    /// Gives the parent's slot if this thread occupies that.
    #[inline(always)]
    pub(super) fn pass_up(
        &self,
        thread: &mut ThreadState,
        closed: Closed<'_>,
        wall_ns: u64,
    ) -> Option<&Slot> {
        let Closed { index, slot, children } = closed;
        let plain = children.len() == 0 && !slot.has(flag::VALUES);
        if !(plain && thread.chooser.skips(wall_ns)) {
            self.offer_to_tail(thread, index, slot, children, wall_ns);
        }
        let parent = slot.parent.get();
        let occupied = thread.stack.occupied(parent, &self.slots);
        if parent == 0 {
            thread.timelines.free_tree(closed, &self.slots, &mut thread.free, &self.store);
        } else if !occupied.is_some_and(|parent| thread.timelines.hand_to_occupant(closed, parent))
        {
            self.hand_to_shared_list(thread, index, slot, children);
        }
        thread.drain_if_due(self);
        occupied
    }

    // These two take the parts of a `Closed` apart, so that its maker need not put it in memory.

    #[inline(never)]
    fn offer_to_tail(
        &self,
        thread: &mut ThreadState,
        index: u32,
        slot: &Slot,
        children: ChildList,
        wall_ns: u64,
    ) {
        let plain = children.len() == 0 && !slot.has(flag::VALUES);
        if let Some(weight) = thread.chooser.weight(&self.store, slot.path.get(), wall_ns, plain) {
            self.examine(thread, Closed { index, slot, children }, weight);
        }
    }

    #[inline(never)]
    fn hand_to_shared_list(
        &self,
        thread: &mut ThreadState,
        index: u32,
        slot: &Slot,
        children: ChildList,
    ) {
        let Some(parent) = Handle::from_bits(slot.parent.get()) else { return };
        if let Some(occupied) = thread.stack.occupied(parent.bits(), &self.slots) {
            thread.share_children(self, parent, occupied);
        }
        let closed = Closed { index, slot, children };
        thread.timelines.hand_up(closed, parent, &self.slots, &mut thread.free, &self.store);
    }

    /// Frees the slot of a call that leaves no sample, and those of its closed children.
    #[inline(never)]
    fn vacate(&self, thread: &mut ThreadState, call: Handle, slot: &Slot) -> Option<()> {
        let closed = Closed {
            index: call.index(),
            slot,
            children: ChildList::take(call, slot, &self.slots)?,
        };
        slot.handle.set(0);
        thread.timelines.free_tree(closed, &self.slots, &mut thread.free, &self.store);
        Some(())
    }

    #[inline(always)]
    pub(super) fn wall_ns(&self, slot: &Slot) -> u64 {
        self.store.clock.ns(self.ticks_between(slot.created.get(), slot.last_exit.get(), slot))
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

/// The wall time in ticks of a span that is closing, if it is of the usual kind: it is timed, was
/// entered and exited, has succeeded with no sign of a cancellation, and has nothing more to record.
/// `ref_counted` is that flag if the span must have it, or else 0.
#[inline(always)]
pub(super) fn usual_wall(thread: &ThreadState, slot: &Slot, ref_counted: u32) -> Option<u64> {
    let unusual = flag::GUESTS | flag::UNSUCCESSFUL | flag::SETTLED_AT_CLOSE;
    if slot.flags.get() & (flag::TIMED | ref_counted | unusual) != flag::TIMED | ref_counted
        || !slot.occupancy.is_vacant()
        || !slot.entries().are_plain()
        || thread.drops.suspect.is_some()
    {
        return None;
    }
    // A span that was never entered has its last exit at 0, which is before its start.
    slot.last_exit.get().checked_sub(slot.created.get())
}
