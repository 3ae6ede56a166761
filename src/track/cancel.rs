//! Which calls were dropped before they finished.
//!
//! A wrapped future says so itself, and the spans that are entered while it is dropped go down with
//! it. Otherwise there is one sign. A future that does not enter its span to be dropped, such
//! as tower-http's, still drops the child that it was polling, and that child does enter its own:
//!
//! ```text
//! parent  ██ poll                       close
//! child    █ poll  ····· wait ·····  █ drop, close
//! ```
//!
//! The child's entry outside its parent makes the parent a [`Suspect`]. It is cancelled if that
//! entry is short, and both then close together on this thread.
//!
//! A future or a stream that has finished, and still holds a child that has not, is dropped in the
//! same way. Only the pause before the drop tells them apart, and not always.

use super::children::ChildList;
use super::drops::Suspect;
use super::slot::{Handle, Slot, flag};
use super::state::ThreadState;
use super::tracker::Tracker;
use crate::record::Sample;
use crate::snapshot::Measure;

const LEAST_WAIT_NS: u64 = 25_000_000;
const LEAST_WAIT_IF_AWAITED_NS: u64 = 1_000_000;
/// Two closes are together if they are within this fraction of the wait, or within `MOMENT_NS`.
const TOGETHER_FRACTION: u64 = 4;
/// As long as a thread may be kept off its CPU.
const MOMENT_NS: u64 = 10_000_000;

impl Tracker {
    /// For an entry during the drop of a wrapped future, of a span that is no younger than the drop.
    #[cold]
    pub(super) fn note_entry_in_a_drop(&self, thread: &ThreadState, slot: &Slot) {
        // What a destructor makes and enters is not cancelled, even on a clock that has not moved.
        if slot.created.get() < thread.drops.cancelling_since || slot.last_exit.get() != 0 {
            slot.set_entries(slot.entries().dropped());
        }
    }

    /// For the first entry outside its parent of a span that has been entered inside it.
    #[cold]
    pub(super) fn suspect_parent(
        &self,
        thread: &mut ThreadState,
        (child, slot): (Handle, &Slot),
        now: u64,
    ) -> Option<()> {
        let (call, paused) = self.paused_parent(slot)?;
        let host = thread.stack.timed_top().and_then(|frame| self.slots.get(frame.call));
        let certain = host.is_some_and(|host| host.entries().last_was_a_drop());
        let wait = self.wait_before_drop(thread, (child, slot), (call, paused), now);
        let Some(wait) = wait.or(certain.then_some(0)) else {
            thread.drops.spared = Some((call, paused));
            return None;
        };
        let drop_began =
            match thread.drops.suspect.filter(|earlier| earlier.is_current(&thread.stack)) {
                // This entry is part of an outer child's.
                Some(Suspect { child_ended: None, .. }) => return None,
                // The children of a `join` are dropped one after another.
                Some(earlier) if earlier.call == call => earlier.drop_began,
                _ => {
                    thread.mark_samples(now.saturating_add(self.store.clock.ticks(MOMENT_NS)));
                    now
                }
            };
        thread.drops.suspect = Some(Suspect {
            call,
            paused,
            wait,
            drop_began,
            child,
            child_entered: now,
            child_ended: None,
            certain,
        });
        Some(())
    }

    /// How long a child had waited, if that shows that its parent has not finished. That has been
    /// `paused` since this tick.
    ///
    /// A finished future is dropped moments after its last poll, and may still hold a finished child.
    /// But one that was awaited is gone once it finishes, so that needs less of a pause, and none if
    /// the last poll reached it: hyper's HTTP/2 and tokio's timeout poll once more before they drop.
    fn wait_before_drop(
        &self,
        thread: &ThreadState,
        (call, child): (Handle, &Slot),
        (parent, paused): (Handle, u64),
        now: u64,
    ) -> Option<u64> {
        let at_least = |ns, ticks| (self.store.clock.ns(ticks) >= ns).then_some(ticks);
        let (end, pause) = (child.last_exit.get(), now.saturating_sub(paused));
        let was_reached = thread.stack.last_entry_has(end);
        // A stream ends without a look at the futures that it has started ahead.
        let was_passed_over = thread.stack.last_entry_has(paused) && !was_reached;
        // The time that an earlier child took to drop is no wait.
        let follows_a_sibling = thread.drops.spared == Some((parent, paused));
        if !child.entries().began_at_once() || was_passed_over || follows_a_sibling {
            return at_least(LEAST_WAIT_NS, pause);
        }
        let idle =
            end.saturating_sub(child.created.get()).saturating_sub(self.slots.busy(call, child));
        at_least(LEAST_WAIT_IF_AWAITED_NS, pause.max(if was_reached { idle } else { 0 }))
    }

    /// A span's parent and its last exit, unless some thread is inside that or its end is known.
    fn paused_parent(&self, slot: &Slot) -> Option<(Handle, u64)> {
        let call = Handle::from_bits(slot.parent.get())?;
        let parent = self
            .slots
            .get(call)
            .filter(|it| !self.slots.is_entered(call, it) && !it.has(flag::ENDED))?;
        Some((call, parent.last_exit.get()))
    }

    /// Decides whether a span that is closing was cancelled. `by_child` says whether it closes only
    /// because a child has let go of it. Then its own handle went earlier, as when it has finished
    /// and handed that child on.
    #[inline(always)]
    pub(super) fn judge_end(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        by_child: bool,
    ) {
        if !slot.entries().are_plain() || thread.drops.suspect.is_some() {
            self.judge_unusual_end(thread, call, slot, by_child);
        }
    }

    #[inline(never)]
    fn judge_unusual_end(
        &self,
        thread: &mut ThreadState,
        call: Handle,
        slot: &Slot,
        by_child: bool,
    ) {
        let entries = slot.entries();
        if entries.last_was_a_drop() && !slot.has(flag::ENDED) {
            slot.raise(flag::CANCELLED);
        }
        thread.drops.suspect = thread.drops.suspect.and_then(|suspect| match suspect {
            Suspect { child, child_ended: None, .. } if child == call => suspect.child_closed(slot),
            _ if !suspect.is_current(&thread.stack) => None,
            _ if suspect.call != call => Some(suspect),
            _ if by_child => None,
            _ => self.cancel_suspect(thread, suspect, slot),
        });
        let is_root = slot.parent.get() == 0 && slot.has(flag::TIMED);
        let is_explained = by_child || slot.has(flag::ENDED | flag::CANCELLED);
        if is_root && entries.often_outside() && !is_explained {
            self.note_if_late(thread, slot);
        }
    }

    /// Gives the next suspect, since its own parent may be going the same way.
    fn cancel_suspect(
        &self,
        thread: &ThreadState,
        suspect: Suspect,
        slot: &Slot,
    ) -> Option<Suspect> {
        let (clock, end) = (&self.store.clock, suspect.child_ended?);
        let gap_ns = clock.ns(clock.now().saturating_sub(end));
        let together = gap_ns <= MOMENT_NS.max(clock.ns(suspect.wait) / TOGETHER_FRACTION);
        if !together || slot.last_exit.get() != suspect.paused {
            return None;
        }
        slot.raise(flag::CANCELLED);
        slot.last_exit.set(end);
        thread.cancel_marked_samples(self, (suspect.paused, suspect.drop_began));
        let (call, paused) =
            self.paused_parent(slot).filter(|_| slot.entries().last_was_nested())?;
        Some(Suspect { call, paused, child: suspect.call, ..suspect })
    }

    /// A root that closes long after its last poll was dropped while it waited, or else somebody
    /// kept a clone of its span. Nothing tells which, so the gap is only counted.
    fn note_if_late(&self, thread: &ThreadState, slot: &Slot) {
        let (clock, end) = (&self.store.clock, slot.last_exit.get());
        let gap = clock.now().saturating_sub(end);
        if clock.ns(gap) < MOMENT_NS || gap <= end.saturating_sub(slot.created.get()) {
            return;
        }
        // A layer seldom knows `by_child`. But a span that was kept open by another closes right
        // after it, so the one that kept them all is down the line of children that closed last.
        let children = ChildList(slot.children.get());
        let at = |index| self.slots.at(index).filter(|_| index != 0);
        let line = std::iter::successors(at(children.first()), |it| at(it.first_child()));
        if line.take(children.len() as usize).all(|below| below.last_exit.get() <= end) {
            let (measure, path) = (Measure::LateClose, slot.path.get());
            thread.record(
                self,
                path,
                Sample::Measured { measure, series: path, ns: clock.ns(gap) },
            );
        }
    }
}
