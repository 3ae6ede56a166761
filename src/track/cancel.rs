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
use super::slot::{Handle, Slot, flag};
use super::stack::Stack;
use super::table::SlotTable;
use crate::clock::TickClock;
use crate::record::{Buffer, Sample};
use crate::snapshot::Measure;

/// How long a parent must have waited for a drop to cancel it, and how long if it awaited the child.
const MIN_WAIT_NS: u64 = 25_000_000;
const MIN_WAIT_IF_AWAITED_NS: u64 = 1_000_000;
/// Two closes are together if they are within this fraction of the wait, or within `MOMENT_NS`.
const TOGETHER_FRACTION: u64 = 4;
/// As long as a thread may be kept off its CPU.
const MOMENT_NS: u64 = 10_000_000;
/// An entry that took over this fraction of the wait before it did work, and was not just a drop.
const DROP_FRACTION: u64 = 8;

/// What a thread knows of the futures that it may be dropping.
#[derive(Debug, Default)]
pub(super) struct Drops {
    /// The tick at which it began to drop a wrapped future that had not finished, or 0.
    pub(super) cancelling_since: u64,
    suspect: Option<Suspect>,
    /// The latest call that had paused too briefly to be a suspect, and the tick of its last exit.
    spared: Option<(Handle, u64)>,
}

/// A call that is not entered, while a child that it was polling may be being dropped.
#[derive(Debug, Clone, Copy)]
struct Suspect {
    call: Handle,
    /// The tick of its last exit.
    paused: u64,
    /// The ticks that it had been waiting.
    wait: u64,
    /// The tick at which the first of its children was entered.
    drop_began: u64,
    child: Handle,
    child_entered: u64,
    /// The child's last exit, once it has closed.
    child_ended: Option<u64>,
    /// Whether both are inside a wrapped future that is being dropped, so that no wait is needed.
    certain: bool,
}

/// Decides which calls are cancelled, from one thread's entries and closes.
pub(super) struct Cancellation<'a> {
    pub(super) drops: &'a mut Drops,
    pub(super) stack: &'a Stack,
    pub(super) samples: &'a Buffer,
    pub(super) slots: &'a SlotTable,
    pub(super) clock: &'a TickClock,
}

impl Drops {
    #[inline(always)]
    pub(super) fn has_suspect(&self) -> bool {
        self.suspect.is_some()
    }

    /// Whether a call that began at this tick, and ends now, goes down with a wrapped future.
    #[inline(always)]
    pub(super) fn cancels(&self, began: u64) -> bool {
        began < self.cancelling_since
    }

    /// Marks an entry that is part of the drop of a wrapped future.
    #[inline(always)]
    pub(super) fn on_entry(&self, slot: &Slot) {
        // What a destructor makes and enters is not cancelled, even on a clock that has not moved.
        let created = slot.created.get();
        if self.cancels(created) || created == self.cancelling_since && slot.last_exit.get() != 0 {
            slot.set_entries(slot.entries().dropped());
        }
    }
}

impl Suspect {
    /// Whether the thread has done nothing else since it entered the child.
    fn is_current(&self, stack: &Stack) -> bool {
        match self.child_ended {
            Some(end) => stack.changed() == end,
            None => stack.has(self.child),
        }
    }

    fn child_closed(self, child: &Slot) -> Option<Self> {
        let end = child.last_exit.get();
        let short = end.saturating_sub(self.child_entered) <= self.wait / DROP_FRACTION;
        let only_dropped = !child.entries().often_outside() && (short || self.certain);
        only_dropped.then_some(Self { child_ended: Some(end), ..self })
    }
}

impl Cancellation<'_> {
    /// For the first entry outside its parent of a span that has been entered inside it.
    #[cold]
    pub(super) fn suspect_parent(&mut self, child: Handle, slot: &Slot, now: u64) -> Option<()> {
        let (call, paused) = self.paused_parent(slot)?;
        let host = self.stack.timed_top().and_then(|frame| self.slots.get(frame.call));
        let certain = host.is_some_and(|host| host.entries().last_was_a_drop());
        let wait = self.wait_before_drop((child, slot), (call, paused), now);
        let Some(wait) = wait.or(certain.then_some(0)) else {
            self.drops.spared = Some((call, paused));
            return None;
        };
        let drop_began = match self.drops.suspect.filter(|earlier| earlier.is_current(self.stack)) {
            // This entry is part of an outer child's.
            Some(Suspect { child_ended: None, .. }) => return None,
            // The children of a `join` are dropped one after another.
            Some(earlier) if earlier.call == call => earlier.drop_began,
            _ => {
                self.samples.mark(now.saturating_add(self.clock.ticks(MOMENT_NS)));
                now
            }
        };
        self.drops.suspect = Some(Suspect {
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
        (call, child): (Handle, &Slot),
        (parent, paused): (Handle, u64),
        now: u64,
    ) -> Option<u64> {
        let at_least = |ns, ticks| (self.clock.ns(ticks) >= ns).then_some(ticks);
        let (end, pause) = (child.last_exit.get(), now.saturating_sub(paused));
        let was_reached = self.stack.last_entry_has(end);
        // A stream ends without a look at the futures that it has started ahead.
        let was_passed_over = self.stack.last_entry_has(paused) && !was_reached;
        // The time that an earlier child took to drop is no wait.
        let follows_a_sibling = self.drops.spared == Some((parent, paused));
        if !child.entries().began_at_once() || was_passed_over || follows_a_sibling {
            return at_least(MIN_WAIT_NS, pause);
        }
        let idle =
            end.saturating_sub(child.created.get()).saturating_sub(self.slots.busy(call, child));
        at_least(MIN_WAIT_IF_AWAITED_NS, pause.max(if was_reached { idle } else { 0 }))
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

    /// Decides whether a span that is closing was cancelled, and gives a sample if it closed late.
    ///
    /// `by_child` says whether it closes only because a child has let go of it. Then its own handle
    /// went earlier, as when it has finished and handed that child on.
    #[inline(never)]
    pub(super) fn on_close(&mut self, call: Handle, slot: &Slot, by_child: bool) -> Option<Sample> {
        let entries = slot.entries();
        if entries.last_was_a_drop() && !slot.has(flag::ENDED) {
            slot.raise(flag::CANCELLED);
        }
        self.drops.suspect = self.drops.suspect.and_then(|suspect| match suspect {
            Suspect { child, child_ended: None, .. } if child == call => suspect.child_closed(slot),
            _ if !suspect.is_current(self.stack) => None,
            _ if suspect.call != call => Some(suspect),
            _ if by_child => None,
            _ => self.cancel_suspect(suspect, slot),
        });
        let is_root = slot.parent.get() == 0 && slot.has(flag::TIMED);
        let is_explained = by_child || slot.has(flag::ENDED | flag::CANCELLED);
        (is_root && entries.often_outside() && !is_explained).then(|| self.late_close(slot))?
    }

    /// Gives the next suspect, since its own parent may be going the same way.
    fn cancel_suspect(&self, suspect: Suspect, slot: &Slot) -> Option<Suspect> {
        let (clock, end) = (self.clock, suspect.child_ended?);
        let gap_ns = clock.ns(clock.now().saturating_sub(end));
        let together = gap_ns <= MOMENT_NS.max(clock.ns(suspect.wait) / TOGETHER_FRACTION);
        if !together || slot.last_exit.get() != suspect.paused {
            return None;
        }
        slot.raise(flag::CANCELLED);
        slot.last_exit.set(end);
        self.samples.cancel_since_mark((suspect.paused, suspect.drop_began), clock);
        let (call, paused) =
            self.paused_parent(slot).filter(|_| slot.entries().last_was_nested())?;
        Some(Suspect { call, paused, child: suspect.call, ..suspect })
    }

    /// A root that closes long after its last poll was dropped while it waited, or else somebody
    /// kept a clone of its span. Nothing tells which, so the gap is only counted.
    fn late_close(&self, slot: &Slot) -> Option<Sample> {
        let (clock, end) = (self.clock, slot.last_exit.get());
        let gap = clock.now().saturating_sub(end);
        if clock.ns(gap) < MOMENT_NS || gap <= end.saturating_sub(slot.created.get()) {
            return None;
        }
        // A layer seldom knows `by_child`. But a span that was kept open by another closes right
        // after it, so the one that kept them all is down the line of children that closed last.
        let children = ChildList(slot.children.get());
        let at = |index| self.slots.at(index).filter(|_| index != 0);
        let line = std::iter::successors(at(children.first()), |it| at(it.first_child()));
        let is_late = line.take(children.len() as usize).all(|below| below.last_exit.get() <= end);
        let (measure, series) = (Measure::LateClose, slot.path.get());
        is_late.then(|| Sample::Measured { measure, series, ns: clock.ns(gap) })
    }
}
