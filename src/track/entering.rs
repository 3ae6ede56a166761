//! A thread enters and exits a span.

use std::thread::panicking;

use super::local::this_thread;
use super::slot::{Handle, Slot, flag};
use super::stack::{Exit, Frame};
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::Loss;
use crate::record::{Entry, Sample};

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
        let slot = self.slots.get(call)?;
        if slot.has(flag::ENDED) {
            return self.enter_untimed(call);
        }
        let thread = &mut *this_thread(self)?;
        if slot.is_entered() && thread.stack.repeat(call, slot) {
            return None;
        }
        let now = self.read_if_due(thread, now, true);
        slot.count_enter();
        self.note_entry(thread, call, slot, now);
        self.push_frame(thread, call, slot, now);
        slot.has(flag::ON_DEVICE).then_some(OnDevice(call))
    }

    #[inline(never)]
    fn enter_untimed(&self, span: Handle) -> Option<OnDevice> {
        let slot = self.slots.get(span)?;
        let now = slot.has(flag::KEPT).then(|| self.store.clock.now());
        let thread = &mut *this_thread(self)?;
        if slot.is_entered() && thread.stack.repeat(span, slot) {
            return None;
        }
        slot.count_enter();
        let now = now.map(|now| self.read_if_due(thread, now, true));
        let entry = now.and_then(|now| self.open_entry(thread, (span, slot), now));
        self.push_frame(thread, span, slot, 0);
        let ((call, slot), now) = entry.zip(now)?;
        self.push_frame(thread, call, slot, now);
        slot.has(flag::ON_DEVICE).then_some(OnDevice(call))
    }

    /// Notes where an outermost entry is made, before its frame is pushed.
    #[inline(always)]
    fn note_entry(&self, thread: &mut ThreadState, call: Handle, slot: &Slot, now: u64) {
        let (before, created) = (slot.entries(), slot.created.get());
        match thread.stack.timed_top().map(|host| (host.call, host.entered)) {
            Some((host, entered)) if host.bits() == slot.parent.get() => {
                slot.set_entries(before.then_nested(created >= entered));
            }
            host => {
                slot.set_entries(before.then_outside());
                slot.thread.set(thread.number);
                let is_new_use =
                    |(_, entered)| !before.is_empty() && entered >= slot.last_exit.get();
                if host.is_some_and(is_new_use) {
                    thread.record(self, slot.path.get(), Sample::Reused);
                }
                if before.last_was_nested() {
                    self.suspect_parent(thread, (call, slot), now);
                }
            }
        }
        if created <= thread.drops.cancelling_since {
            self.note_entry_in_a_drop(thread, slot);
        }
    }

    /// `on_device` is called if this ends an entry that is timed on a device too.
    #[inline(always)]
    pub(crate) fn exit(&self, span: Handle, on_device: impl FnOnce(OnDevice)) -> Option<()> {
        if !span.is_timed() {
            return self.exit_untimed(span, on_device);
        }
        on_device(self.exit_timed(span)?);
        Some(())
    }

    #[inline(always)]
    fn exit_timed(&self, call: Handle) -> Option<OnDevice> {
        let now = self.store.clock.now();
        let slot = self.slots.get(call)?;
        let thread = &mut *this_thread(self)?;
        self.read_if_due(thread, now, true);
        let frame = self.pop_frame(thread, call, slot, now)?;
        slot.count_exit(frame.own);
        if slot.has(flag::ENDED | flag::BY_THREAD) {
            (!slot.has(flag::ENDED)).then(|| self.note_thread(thread, call, slot))?;
        }
        let busy = self.ticks_between(frame.entered, now, slot);
        if slot.busy.add(busy).checked_add(busy).is_none() {
            slot.busy.set(u64::MAX);
            self.lose_once(Loss::Clamped, flag::CLAMPED, slot);
        }
        let again = slot.note_exit(now);
        let (ns, self_ns) = (self.store.clock.ns(busy), self.store.clock.ns(frame.own));
        thread.record(self, slot.path.get(), Sample::Entry(Entry { ns, self_ns, again }));
        slot.has(flag::ON_DEVICE).then_some(OnDevice(call))
    }

    #[inline(never)]
    fn exit_untimed(&self, span: Handle, on_device: impl FnOnce(OnDevice)) -> Option<()> {
        let slot = self.slots.get(span)?;
        let mut thread = this_thread(self)?;
        let entry = slot.has(flag::KEPT).then(|| self.entry_of(&thread, span)).flatten();
        match (self.leave_from_anywhere(&mut thread, span, slot, 0), entry) {
            (Exit::Untimed, Some((call, slot))) if slot.references.remove(call) => {
                drop(thread);
                self.exit_timed(call).map(on_device);
                self.close_timed_span(&mut *this_thread(self)?, call, slot)
            }
            (Exit::Unmatched, _) if slot.has(flag::KEPT) => {
                self.abandon_entries(&mut thread, span, Loss::UnmatchedExit)
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub(super) fn push_frame(&self, thread: &mut ThreadState, call: Handle, slot: &Slot, now: u64) {
        let frame = Frame {
            call,
            entered: now,
            own: 0,
            repeats: 0,
            unmatched_exits: slot.unmatched_exits(),
            unwinding: panicking().into(),
        };
        thread.stack.push(frame, &self.slots);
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
        if !thread.stack.is_ready_to_pop(call)
            && !matches!(self.leave_from_anywhere(thread, call, slot, now), Exit::ReadyToPop)
        {
            return None;
        }
        let frame = thread.stack.pop(now)?;
        if slot.has(flag::CPU) {
            self.read_cpu_time(call, false);
        }
        if panicking() && frame.unwinding == 0 {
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
        let exit = thread.stack.leave(call, now);
        match exit {
            Exit::ReadyToPop | Exit::Repeat => {}
            Exit::Untimed => slot.count_exit(0),
            // The guard crossed threads. The thread that entered will find its frame stale.
            Exit::Unmatched => {
                slot.flags.add(flag::UNMATCHED_EXIT);
                if slot.has(flag::TIMED) && !slot.has(flag::ENDED) {
                    slot.note_exit(now);
                    self.store.lose(Loss::UnmatchedExit);
                }
            }
        }
        exit
    }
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
