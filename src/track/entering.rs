//! A thread enters and exits a span.
//!
//! Each step first tests for the usual case: a timed span with no rare flag, one thread inside it,
//! and no reading due. All else is kept out of line, and ends in the same few functions.

use std::thread::panicking;

use super::entries::Entries;
use super::labels::CallLabels;
use super::local::{this_thread, this_thread_if_ready};
use super::memory::prefetch_for_write;
use super::occupancy::Role;
use super::slot::{Handle, Slot, flag};
use super::stack::{Exit, Frame};
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::Loss;
use crate::record::{Entry, LONG_NS, Sample};

/// The flags that give an enter or an exit more to do.
const RARE: u32 = flag::ENDED
    | flag::HAS_RARE_MEASURE
    | flag::ON_DEVICE
    | flag::BY_THREAD
    | flag::GUESTS
    | flag::UNMATCHED_EXITS;

/// The call of an entry that is timed on a device too.
#[derive(Debug)]
pub(crate) struct OnDevice(pub(crate) Handle);

impl Tracker {
    #[inline(always)]
    pub(crate) fn enter(&self, call: Handle) -> Option<OnDevice> {
        if !call.is_timed() {
            return self.enter_untimed(call);
        }
        let now = self.store.clock.now();
        let slot = self.slots.at(call.index())?;
        prefetch_for_write(slot);
        slot.is_of(call).then_some(())?;
        if let Some(thread) = this_thread_if_ready(self).as_deref_mut()
            && !slot.has(RARE)
            && now < thread.gauge.due
            && !panicking()
            && self.slots.occupy(slot, thread.number)
        {
            let host = thread.stack.top();
            if thread.drops.cancelling_since == 0
                && !thread.stack.is_full()
                && host.is_none_or(|host| host.entered != 0)
                && note_plain_entry(slot, host, thread.number)
            {
                thread.stack.push_timed(Frame::usual(call, slot, now));
            } else {
                self.begin_entry(thread, (call, slot), Role::Occupant, now);
            }
            return None;
        }
        self.enter_timed(call, slot, now)
    }

    #[inline(never)]
    fn enter_timed(&self, call: Handle, slot: &Slot, now: u64) -> Option<OnDevice> {
        if slot.has(flag::ENDED) {
            return self.enter_untimed(call);
        }
        let thread = &mut *this_thread(self)?;
        let role = self.arrive(thread, call, slot)?;
        let now = self.read_if_due(thread, now, true);
        self.begin_entry(thread, (call, slot), role, now);
        slot.has(flag::ON_DEVICE).then_some(OnDevice(call))
    }

    #[inline(never)]
    fn enter_untimed(&self, span: Handle) -> Option<OnDevice> {
        let slot = self.slots.get(span)?;
        let now = slot.has(flag::PER_ENTRY).then(|| self.store.clock.now());
        let thread = &mut *this_thread(self)?;
        let role = self.arrive(thread, span, slot)?;
        let now = now.map(|now| self.read_if_due(thread, now, true));
        let entry = now.and_then(|now| self.open_entry(thread, (span, slot), now));
        self.push_frame(thread, span, slot, role, 0);
        let ((call, slot), now) = entry.zip(now)?;
        self.push_frame(thread, call, slot, Role::Occupant, now);
        slot.has(flag::ON_DEVICE).then_some(OnDevice(call))
    }

    /// `None` if the thread is inside the span already.
    #[inline(always)]
    fn arrive(&self, thread: &mut ThreadState, span: Handle, slot: &Slot) -> Option<Role> {
        if self.slots.is_entered(span, slot)
            && let Some(stale) = thread.stack.repeat(span, slot).err()?
        {
            self.desert(thread, stale);
        }
        Some(self.slots.arrive(span, slot, thread.number))
    }

    /// Notes where an outermost entry is made, and pushes its frame.
    #[inline(never)]
    fn begin_entry(
        &self,
        thread: &mut ThreadState,
        (call, slot): (Handle, &Slot),
        role: Role,
        now: u64,
    ) {
        let host = thread.stack.timed_top();
        if !note_plain_entry(slot, host, thread.number) {
            let before = slot.entries();
            slot.note_entry_outside(before, thread.number);
            if host.is_some_and(|host| host.entered >= slot.last_exit.get()) {
                thread.record(self, slot.path.get(), Sample::Reused);
            }
            let pause = now.saturating_sub(slot.last_exit.get());
            if (before.last_was_nested() || before.began_outside_any_call())
                && self.store.clock.ns(pause) >= LONG_NS
                && pause > slot.last_exit.get().saturating_sub(slot.created.get())
            {
                slot.set_entries(slot.entries().resumed_elsewhere());
            }
            if before.last_was_nested() {
                thread.cancellation(self).suspect_parent(call, slot, now);
            }
        }
        thread.drops.on_entry(slot);
        self.push_frame(thread, call, slot, role, now);
    }

    /// `on_device` is called if this ends an entry that is timed on a device too.
    #[inline(always)]
    pub(crate) fn exit(&self, span: Handle, on_device: impl FnOnce(OnDevice)) -> Option<()> {
        if !span.is_timed() {
            return self.exit_untimed(span, on_device);
        }
        let now = self.store.clock.now();
        if !panicking()
            && let Some(thread) = this_thread_if_ready(self).as_deref_mut()
            && now < thread.gauge.due
            && let Some(&top) = thread.stack.ready_to_pop(span)
            && let Some(busy) = now.checked_sub(top.entered)
            && let slot = top.slot(&self.slots)
            && slot.is_of(span)
            && !slot.has(RARE)
        {
            let own = thread.stack.pop(top, now).own;
            // With no guests, and a frame that is timed, this thread is the occupant.
            let again = slot.note_occupants_exit(now);
            slot.own.set(slot.own.get().wrapping_add(own));
            // Occupants' entries never overlap, so their sum cannot overflow.
            slot.busy.set(slot.busy.get().wrapping_add(busy));
            self.record_entry(thread, slot, (busy, own), again);
            self.depart(thread, span, slot, Role::Occupant);
            return Some(());
        }
        self.exit_timed(span, now).map(on_device)
    }

    #[inline(never)]
    fn exit_timed(&self, call: Handle, now: u64) -> Option<OnDevice> {
        let slot = self.slots.get(call)?;
        let thread = &mut *this_thread(self)?;
        self.read_if_due(thread, now, true);
        let frame = self.pop_frame(thread, call, slot, now)?;
        let is_occupant = frame.role == Role::Occupant;
        let (all_busy, all_own) = match is_occupant {
            true => (&slot.busy, &slot.own),
            false => self.slots.guests(call).map(|guests| (&guests.busy, &guests.own))?,
        };
        all_own.add(frame.own);
        let has_ended = slot.has(flag::ENDED);
        if !has_ended {
            if slot.has(flag::BY_THREAD) {
                CallLabels::of(self, call, slot).note_thread(thread);
            }
            let busy = self.ticks_between(frame.entered, now, slot);
            if all_busy.add(busy).checked_add(busy).is_none() {
                all_busy.set(u64::MAX);
                self.lose_once(Loss::Clamped, flag::CLAMPED, slot);
            }
            let again = if is_occupant {
                slot.note_exit(now)
            } else {
                self.slots.note_exit(call, slot, now)
            };
            self.record_entry(thread, slot, (busy, frame.own), again);
        }
        self.depart(thread, call, slot, frame.role);
        (slot.has(flag::ON_DEVICE) && !has_ended).then_some(OnDevice(call))
    }

    #[inline(always)]
    fn record_entry(
        &self,
        thread: &ThreadState,
        slot: &Slot,
        (busy, own): (u64, u64),
        again: bool,
    ) {
        let (ns, self_ns) = (self.store.clock.ns(busy), self.store.clock.ns(own));
        thread.record(self, slot.path.get(), Sample::Entry(Entry { ns, self_ns, again }));
    }

    /// Counts the thread as no longer inside a call.
    #[inline(always)]
    pub(super) fn depart(&self, thread: &mut ThreadState, call: Handle, slot: &Slot, role: Role) {
        match role {
            Role::Occupant => {
                // The list is on another cache line, which a call with no children need not fetch.
                if slot.may_have_children.get() != 0 && slot.occupant_children.get() != 0 {
                    thread.timelines.share(call, slot, &self.slots, &mut thread.free);
                }
                slot.occupancy.vacate();
            }
            Role::Guest => _ = self.slots.guests(call).map(|guests| guests.inside.add(u32::MAX)),
            Role::Carrier => {}
        }
    }

    #[inline(never)]
    fn exit_untimed(&self, span: Handle, on_device: impl FnOnce(OnDevice)) -> Option<()> {
        let slot = self.slots.get(span)?;
        let mut thread = this_thread(self)?;
        let entry = slot.has(flag::PER_ENTRY).then(|| self.entry_of(&thread, span)).flatten();
        match (self.leave_from_anywhere(&mut thread, span, slot, 0), entry) {
            (Exit::Untimed(_), Some((call, slot))) if slot.remove_references(1, call) => {
                drop(thread);
                self.exit_timed(call, self.store.clock.now()).map(on_device);
                self.close_timed_span(&mut *this_thread(self)?, call, slot);
                Some(())
            }
            (Exit::Unmatched, _) if slot.has(flag::PER_ENTRY) => {
                self.abandon_entries(&mut thread, span, Loss::UnmatchedExit)
            }
            _ => None,
        }
    }

    /// `now` is 0 for a frame that is not timed.
    #[inline(always)]
    pub(super) fn push_frame(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        role: Role,
        now: u64,
    ) {
        // Stale frames go before the stack grows, so it follows the spans that are really entered.
        if thread.stack.is_full() {
            self.drop_stale_frames(thread);
            thread.stack.grow();
        }
        thread.stack.push(Frame::new(call, slot, role, now));
        if now != 0 && slot.has(flag::CPU) {
            self.read_cpu_time(call, true);
        }
    }

    #[cold]
    #[inline(never)]
    fn read_cpu_time(&self, call: Handle, entering: bool) -> Option<()> {
        let now_ns = self.store.clock.thread_cpu_ns()?;
        self.slots.with_extra(call, |extra| {
            let (ns, inside) = extra.cpu.unwrap_or_default();
            extra.cpu = Some(match entering {
                true => (ns.wrapping_sub(now_ns), inside.wrapping_add(1)),
                false => (ns.wrapping_add(now_ns), inside.wrapping_sub(1)),
            });
        })
    }

    /// `None` unless this ends an outermost entry of a timed call.
    #[inline(always)]
    pub(super) fn pop_frame(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        now: u64,
    ) -> Option<Frame> {
        if thread.stack.ready_to_pop(call).is_none()
            && !matches!(self.leave_from_anywhere(thread, call, slot, now), Exit::ReadyToPop)
        {
            return None;
        }
        let top = *thread.stack.top()?;
        let frame = thread.stack.pop(top, now);
        if slot.has(flag::CPU) {
            self.read_cpu_time(call, false);
        }
        if panicking() && !frame.unwinding {
            slot.raise(flag::FAILED);
        }
        Some(frame)
    }

    #[cold]
    #[inline(never)]
    fn leave_from_anywhere(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        now: u64,
    ) -> Exit {
        let mut above = thread.stack.above(call).iter().filter_map(|it| it.live_slot(&self.slots));
        let is_interleaved = above.any(|other| other.site.get() == slot.site.get());
        let exit = thread.stack.leave(call, now);
        if is_interleaved && matches!(exit, Exit::ReadyToPop) || matches!(exit, Exit::Unmatched) {
            self.sites.of(slot).inspect(|site| site.mistakes.held_across_await.add());
        }
        match exit {
            Exit::ReadyToPop | Exit::Repeat => {}
            Exit::Untimed(role) => self.depart(thread, call, slot, role),
            // The guard crossed threads. The thread that entered will find its frame stale.
            Exit::Unmatched => {
                slot.count_unmatched_exit();
                if slot.has(flag::TIMED) && !slot.has(flag::ENDED) {
                    self.slots.note_exit(call, slot, now);
                    self.store.lose(Loss::UnmatchedExit);
                }
            }
        }
        exit
    }
}

/// Notes where a span is entered, given the innermost timed frame. False, with nothing noted, for an
/// entry that may be a reuse or a drop: a later one, away from its parent.
#[inline(always)]
fn note_plain_entry(slot: &Slot, host: Option<&Frame>, thread: u32) -> bool {
    let before = slot.entries();
    if let Some(parent) = host.filter(|host| host.call.bits() == slot.parent.get()) {
        slot.set_entries(before.then_nested(slot.created.get() >= parent.entered));
    } else if host.is_none() && !before.last_was_nested() {
        slot.note_entry_outside(before, thread);
    } else if before.is_empty() {
        slot.note_entry_outside(Entries::BEGUN_IN_ANOTHER_CALL, thread);
    } else {
        return false;
    }
    true
}

#[cfg(test)]
mod tests {
    use crate::snapshot::Split;
    use crate::{ManualClock, Recorder};

    #[test]
    fn cpu_time_is_that_of_the_entries_and_only_if_asked_for() {
        for (asked, expected) in [(true, [Some(7000), Some(2000), None]), (false, [None; 3])] {
            let clock = ManualClock::new();
            let recorder =
                Recorder::builder().clock(clock.clone()).cpu_time(asked).build().unwrap();
            let spend = |computing_ns| {
                clock.spend(Split { computing_ns, blocked_ns: 500, starved_ns: 900 })
            };
            tracing::dispatcher::with_default(&recorder.dispatch(), || {
                let span = tracing::info_span!("polled twice");
                spend(100);
                span.in_scope(|| span.in_scope(|| spend(5000)));
                spend(100);
                let _again = span.enter();
                drop(tracing::info_span!("never entered"));
                crate::scope!(recorder, "scope");
                spend(2000);
            });
            let cpu_ns = |name| recorder.snapshot().get(name).unwrap().cpu().max_ns();
            assert_eq!(["polled twice", "scope", "never entered"].map(cpu_ns), expected);
        }
    }
}
