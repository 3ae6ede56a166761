//! About once a millisecond, a thread looks at what it has been doing.

use super::slot::flag;
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::record::{EVERY_THREAD, Event, HeldThread, LONG_NS};

/// Where no runtime is watched, a call that keeps its thread for this long may have held others up.
const NOTABLE_NS: u64 = 10 * LONG_NS;

impl Tracker {
    /// For an open, an enter or an exit, before it changes the stack. Gives the tick at which a call
    /// would begin, so that a reading is not part of it.
    #[inline(always)]
    pub(super) fn read_if_due(&self, thread: &mut ThreadState, now: u64, is_span: bool) -> u64 {
        if now >= thread.gauge.due { self.take_reading(thread, now, is_span) } else { now }
    }

    #[cold]
    #[inline(never)]
    fn take_reading(&self, thread: &mut ThreadState, now: u64, is_span: bool) -> u64 {
        let ThreadState { stack, gauge, number, rules, .. } = thread;
        let (store, clock) = (&self.store, &self.store.clock);
        let (last, start) =
            (gauge.read_at, stack.changed().clamp(gauge.read_at, now.max(gauge.read_at)));
        let top = stack.timed_top().and_then(|it| Some((it.call, self.slots.get(it.call)?)));
        let split = rules.thread_times.then(|| gauge.read(start, now, top.is_some(), clock));
        let split = split.flatten().unwrap_or_default();
        // A scope may be in an allocator, which tokio may call while its context is borrowed.
        if is_span {
            let tell = |stall| store.tell(EVERY_THREAD, Event::Stalled(stall));
            gauge.runtime = self.runtimes.find_current(gauge.runtime, now, clock, tell);
        }

        let gap_ns = clock.ns(now.saturating_sub(start));
        #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
        if self.rules().samples_stacks() {
            let held_ns = if top.is_some() { gap_ns.saturating_sub(split.starved_ns) } else { 0 };
            self.whereabouts.note_reading(&stack.whereabouts, now, held_ns, gauge.runtime);
        }
        let split_us = split.to_array().map(|ns| (ns / 1000).try_into().unwrap_or(u32::MAX));
        if let Some((call, slot)) = top
            && gap_ns >= LONG_NS / 2
            && !slot.has(flag::ENDED)
        {
            self.slots.visit(call, |slot| slot.add_split(split_us));
        }
        if split.starved_ns >= LONG_NS / 2 {
            // We do not know when it waited. We assume at the end, as a thread does that has woken up.
            let during = now.saturating_sub(clock.ticks(split.starved_ns))..now;
            store.tell(*number, Event::Starved { thread: *number, during });
        }
        // With many short gaps, the thread was held by the innermost call that spans them all.
        let since = if gap_ns >= LONG_NS / 2 { start } else { last };
        if gauge.runtime.map_or(gap_ns >= NOTABLE_NS, |it| it.worker.is_some())
            && let Some((call, busy_since)) = stack.inside_since(since)
            && let Some(slot) = self.slots.get(call)
        {
            let (path, runtime, during) =
                (slot.path.get(), gauge.runtime.map(|it| it.id), since..now);
            store.tell(
                *number,
                Event::Held(HeldThread { path, runtime, during, busy_since, split }),
            );
        }
        (gauge.read_at, gauge.due) = (now, now.saturating_add(clock.ticks(LONG_NS)));
        clock.now()
    }
}
