//! A span or a scope closes: it is recorded, and then passed to its parent as part of a timeline.
//!
//! A span that ended in the [usual way](wall_if_usual_end) skips the steps that settle how it ended.

use super::annotate::settle_extras;
use super::children::{ChildList, Closed};
use super::entries::Entries;
use super::local::{this_thread, this_thread_if_ready};
use super::occupancy::Role;
use super::slot::{Handle, Slot, flag};
use super::state::ThreadState;
use super::tracker::Tracker;
use super::work::record_work;
use crate::Loss;
use crate::record::{Call, Inside, Outcome, Sample};

/// Whether the parent of a span that has closed is cancelled if it closes next, and not just because
/// that span lets go of it.
#[derive(Debug, PartialEq)]
pub(crate) struct ParentInDoubt(pub(crate) bool);

impl Tracker {
    /// `by_child` says whether it closes only because a child has let go of it.
    #[inline(always)]
    pub(crate) fn close_span(
        &self,
        call: Handle,
        by_child: impl FnOnce() -> bool,
    ) -> Option<ParentInDoubt> {
        let slot = self.slots.get(call)?;
        if let Some(thread) = this_thread_if_ready(self).as_deref_mut()
            && let Some(wall) = wall_if_usual_end(thread, slot, 0)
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
        Some(ParentInDoubt(thread.drops.has_suspect()))
    }

    /// For a span that has a [`wall_if_usual_end`]. Gives its parent's slot if this thread occupies that.
    #[inline(always)]
    pub(super) fn close_usual_span(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        wall: u64,
    ) -> Option<&Slot> {
        if slot.may_have_children.get() != 0 || slot.has(flag::SETTLED_AT_CLOSE) {
            return self.close_ended_span(thread, call, slot);
        }
        let (wall_ns, busy_ns) = (self.store.clock.ns(wall), self.store.clock.ns(slot.busy.get()));
        // In this order, so that a snapshot which has the sample does not find the call open.
        slot.handle.set(0);
        self.record_call(thread, slot, (wall_ns, Inside::BusyNs(busy_ns), Outcome::Succeeded));
        self.pass_up(thread, Closed { index: call.index(), slot, children: ChildList(0) }, wall_ns)
    }

    #[inline(never)]
    pub(super) fn close_any_span(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        by_child: bool,
    ) {
        self.settle_outcome(thread, call, slot, by_child);
        if slot.has(flag::TIMED) {
            self.close_timed_span(thread, call, slot);
        } else if slot.has(flag::ENDED) {
            self.close_recorded(thread, call, slot);
        } else {
            if slot.has(flag::PER_ENTRY) && !slot.occupancy.is_vacant() {
                self.abandon_entries(thread, call, Loss::NeverExited);
            }
            self.free_without_sample(thread, call, slot);
        }
    }

    /// Decides whether a span that is closing was cancelled.
    #[inline(always)]
    pub(super) fn settle_outcome(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        by_child: bool,
    ) {
        self.collect_from_threads(thread, call, slot);
        if (!slot.entries().are_plain() || thread.drops.has_suspect())
            && let Some(late_close) = thread.cancellation(self).on_close(call, slot, by_child)
        {
            thread.record(self, slot.path.get(), late_close);
        }
        // With a suspect, that entry may have been the drop of a cancelled future.
        if slot.entries().was_resumed_elsewhere()
            && !slot.has(flag::CANCELLED | flag::ENDED)
            && !thread.drops.has_suspect()
        {
            self.sites.of(slot).inspect(|site| site.mistakes.entered_later.add());
        }
    }

    /// Brings into the slot of a call that is closing what its guests and its occupant still have.
    #[inline(always)]
    fn collect_from_threads(&self, thread: &mut ThreadState, call: Handle, slot: &Slot) {
        if slot.has(flag::GUESTS) && !self.slots.absorb_guests(call, slot) {
            self.lose_once(Loss::Clamped, flag::CLAMPED, slot);
        }
        if slot.occupancy.is_occupied() {
            thread.timelines.take_from_occupant(call, slot, &self.slots, &mut thread.free);
        }
    }

    #[inline(always)]
    pub(super) fn close_timed_span(&self, thread: &mut ThreadState, call: Handle, slot: &Slot) {
        self.settle_end(thread, slot);
        self.close_ended_span(thread, call, slot);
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
            slot.set_entries(Entries::ONE_NESTED);
        }
        if thread.drops.cancels(slot.created.get()) {
            slot.raise(flag::CANCELLED);
        }
    }

    #[inline(never)]
    fn close_ended_span(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
    ) -> Option<&Slot> {
        self.close(thread, call, slot, Inside::BusyNs(self.store.clock.ns(slot.busy.get())))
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
        self.close(thread, call, slot, Inside::SelfNs(self.store.clock.ns(frame.own)));
        Some(())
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
        self.collect_from_threads(thread, call, slot);
        self.free_without_sample(thread, call, slot)
    }

    /// Records a call that ended at its slot's `last_exit`, and [passes it up](Self::pass_up).
    #[inline(always)]
    pub(super) fn close(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        inside: Inside,
    ) -> Option<&Slot> {
        let closed = Closed::take(call, slot, &self.slots)?;
        let wall_ns = self.record_whole(thread, call, slot, inside, || slot.handle.set(0));
        self.pass_up(thread, closed, wall_ns)
    }

    /// Records a call with all that it has, and gives its wall time. `hide` must keep a snapshot from
    /// finding the call open, since one that has the sample would count it twice.
    #[inline(always)]
    pub(super) fn record_whole(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        inside: Inside,
        hide: impl FnOnce(),
    ) -> u64 {
        let (wall_ns, parent) = (self.wall_ns(slot), slot.parent.get());
        if slot.has(flag::SETTLED_AT_CLOSE & !flag::WORK) {
            settle_extras(self, thread, call, slot);
        }
        hide();
        self.record_call(thread, slot, (wall_ns, inside, slot.outcome()));
        if slot.has(flag::WORK) {
            record_work(self, thread, (call, slot), parent, wall_ns);
        }
        wall_ns
    }

    #[inline(always)]
    fn record_call(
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
        if !(closed.is_plain() && thread.chooser.skips(wall_ns)) {
            self.offer_to_tail(thread, index, slot, children, wall_ns);
        }
        let parent = slot.parent.get();
        let occupied = thread.stack.occupied(parent, &self.slots);
        match occupied {
            Some(parent) if thread.timelines.hand_to_occupant(closed, parent) => {}
            _ if parent != 0 => self.hand_to_shared_list(thread, index, slot, children),
            _ => thread.timelines.free_tree(closed, &self.slots, &mut thread.free, &self.store),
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
        let (closed, path) = (Closed { index, slot, children }, slot.path.get());
        if let Some(weight) = thread.chooser.weight(&self.store, path, wall_ns, closed.is_plain()) {
            self.examine(thread, closed, weight);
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
        // The children that closed earlier go first, so that the list stays in order.
        if let Some(occupied) = thread.stack.occupied_anywhere(parent, &self.slots) {
            thread.share_children(self, parent, occupied);
        }
        let closed = Closed { index, slot, children };
        thread.timelines.hand_up(closed, parent, &self.slots, &mut thread.free, &self.store);
    }

    /// Frees the slot of a call that leaves no sample, and those of its closed children.
    #[inline(never)]
    fn free_without_sample(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
    ) -> Option<()> {
        let closed = Closed::take(call, slot, &self.slots)?;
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

/// The wall time in ticks of a span that is closing, if it ended in the usual way: it is timed, was
/// entered and exited, and has succeeded with no sign of a cancellation.
/// `ref_counted` is that flag if the span must have it, or else 0.
#[inline(always)]
pub(super) fn wall_if_usual_end(
    thread: &ThreadState,
    slot: &Slot,
    ref_counted: u32,
) -> Option<u64> {
    let unusual = flag::GUESTS | flag::UNSUCCESSFUL | flag::ENDED;
    if slot.flags.get() & (flag::TIMED | ref_counted | unusual) != flag::TIMED | ref_counted
        || !slot.occupancy.is_vacant()
        || !slot.entries().are_plain()
        || thread.drops.has_suspect()
    {
        return None;
    }
    // A span that was never entered has its last exit at 0, which is before its start.
    slot.last_exit.get().checked_sub(slot.created.get())
}
