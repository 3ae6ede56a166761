//! Finds the call that another had to wait for: the one that woke it, or one that follows from it.
//!
//! A lock, a pool or a channel wakes its next waiter from the code that lets go of it. In a queue, that
//! is often just the waiter before. So one that had itself waited for most of the time passes on the
//! blame that it was given, if the call that it blames was there for most of that time too.

use std::ops::Range;

use super::children::ChildList;
use super::local::{this_thread_if_ready, unless_inside_recorder};
use super::slot::{Handle, Slot, flag};
use super::state::{JustEnded, ThreadState};
use super::tracker::Tracker;
use crate::record::{
    Event, Follower, LONG_NS, Mark, MarkKind, SeriesId, TimelineCall, intersection, length,
};
use crate::runtimes::Task;
use crate::snapshot::MAX_DEPTH;

/// So many of a call's latest children are looked at, to learn what it was doing.
const MAX_CHILDREN: usize = 64;

impl Tracker {
    /// For the thread that wakes a wrapped call, at the tick `now`.
    #[inline]
    pub(crate) fn note_wake(&self, call: Handle, now: u64) -> Option<()> {
        let slot = self.slots.get(call)?;
        let wait = slot.last_exit.get()..now;
        let is_long = wait.start != 0 && self.store.clock.ns(length(&wait)) >= LONG_NS;
        (is_long && !self.slots.is_entered(call, slot)).then(|| self.blame(call, wait))?
    }

    #[inline(never)]
    fn blame(&self, waiter: Handle, wait: Range<u64>) -> Option<()> {
        // A thread that has no state has been in no span.
        if let Some(thread) = this_thread_if_ready(self)
            && let Some(kind) = self.holder(&thread, waiter, &wait)
        {
            return self.slots.add_mark(waiter, Mark { during: wait, kind });
        }
        #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
        self.note_wake_by_the_pool(waiter, wait);
        None
    }

    /// Where the call that this thread runs, or has just run, spent most of another's wait. `None` if
    /// there is none, or it is the waiter's own ancestor or descendant.
    fn holder(&self, thread: &ThreadState, waiter: Handle, wait: &Range<u64>) -> Option<MarkKind> {
        let held = |by| MarkKind::Held { by, until: wait.end };
        let is_related = |call: u64| {
            self.lineage(call).any(|it| it == waiter.bits())
                || self.lineage(waiter.bits()).any(|it| it == call)
        };
        let frames = thread.stack.frames().iter().filter(|frame| frame.entered != 0);
        let frames = frames.filter_map(|frame| Some((frame, frame.live_slot(&self.slots)?)));
        let Some((top, _)) = frames.clone().next_back() else {
            let ended = thread.just_ended?;
            let is_just_before = self.store.clock.ns(wait.end.saturating_sub(ended.end)) < LONG_NS;
            let is_own = self.lineage(ended.parent).any(|it| it == waiter.bits());
            return (is_just_before && !is_own && Task::current() == Some(ended.task))
                .then(|| held(ended.mostly_in));
        };
        // A span around `block_on` is on the stack while the runtime looks at timers and I/O.
        if is_related(top.call.bits()) || top.entered <= wait.start && Task::may_be_the_driver() {
            return None;
        }
        let middle = wait.start + length(wait) / 2;
        let foreign = frames.clone().filter(|(frame, _)| !is_related(frame.call.bits()));
        let mut with_notes = frames.filter(|(_, slot)| slot.has(flag::NOTES));
        match with_notes.find_map(|(frame, _)| self.blamed_by(frame.call, wait)) {
            Some((by, until)) if until > middle => return Some(MarkKind::Held { by, until }),
            // The wait was for many calls in turn, and the last of them says nothing of the rest.
            Some(_) => return Some(held(foreign.clone().next()?.1.path.get())),
            None => {}
        }
        let older = foreign.clone().rfind(|(_, slot)| slot.created.get() <= middle);
        let (_, slot) = older.or_else(|| foreign.clone().next())?;
        let during = wait.start.max(slot.created.get())..wait.end;
        Some(held(self.mostly_in(slot.path.get(), slot.latest_children(), &during)))
    }

    /// Whom a call blames for a wait of its own that covers over half of this one, and when that let go.
    fn blamed_by(&self, call: Handle, wait: &Range<u64>) -> Option<(SeriesId, u64)> {
        self.slots.with_notes(call.index(), |notes| {
            let covers =
                |mark: &&Mark| length(&intersection(&mark.during, wait)) > length(wait) / 2;
            notes.marks.iter().filter(covers).find_map(|mark| match mark.kind {
                MarkKind::Held { by, until } => Some((by, until)),
                _ => None,
            })
        })?
    }

    /// The bits of an open call's handle, and those of its ancestors'.
    pub(super) fn lineage(&self, call: u64) -> impl Iterator<Item = u64> {
        let parent = |&bits: &u64| Some(self.slots.get(Handle::from_bits(bits)?)?.parent.get());
        std::iter::successors(Some(call), parent).take_while(|&bits| bits != 0).take(MAX_DEPTH)
    }

    /// The deepest path at or below a call's whose closed calls cover over half of a stretch. `lists`
    /// has the first slot of each list of its children.
    ///
    /// Another thread may free the children of an open call at any moment. We then read slots that have
    /// gone to other calls, which does no harm, since only a path below this one is believed.
    fn mostly_in(&self, mut path: SeriesId, mut lists: [u32; 2], during: &Range<u64>) -> SeriesId {
        let at = |index| self.slots.at(index).filter(|_| index != 0);
        let cover = |slot: &Slot| {
            let ticks = length(&intersection(&(slot.created.get()..slot.last_exit.get()), during));
            if slot.has(flag::MERGED) { ticks.min(slot.merged().1.get()) } else { ticks }
        };
        for _ in 0..MAX_DEPTH {
            let siblings = |first| std::iter::successors(at(first), |it| at(it.next_sibling.get()));
            let children = || lists.into_iter().flat_map(siblings).take(MAX_CHILDREN);
            let Some(longest) = children().max_by_key(|slot| cover(slot)) else { break };
            let below = longest.path.get();
            let alike = children().filter(|slot| slot.path.get() == below);
            let covered = alike.fold(0, |sum, slot| cover(slot).saturating_add(sum));
            if covered <= length(during) / 2 || !self.store.is_within(below, path) {
                break;
            }
            (path, lists) = (below, [longest.first_child(), 0]);
        }
        path
    }

    /// For a call of a millisecond or more that has just closed, and that others may have waited for.
    pub(super) fn note_long_call(
        &self,
        thread: &mut ThreadState,
        (call, slot): (&TimelineCall, &Slot),
        children: ChildList,
    ) {
        let (path, during) = (call.path, call.start..call.end);
        let mostly_in = || self.mostly_in(path, [children.first(), 0], &during);
        if thread.stack.is_empty() {
            let ended = |task| JustEnded {
                task,
                end: call.end,
                parent: slot.parent.get(),
                mostly_in: mostly_in(),
            };
            thread.just_ended = Task::current().map(ended);
        }
        if self.store.is_follower(path) {
            let follower = Follower { path, during: during.clone(), mostly_in: mostly_in() };
            self.store.tell(thread.number, Event::Follower(follower));
        }
    }

    /// Notes that `earlier` may wait for a call that follows from it, as a write does for its commit.
    pub(crate) fn follows_from(&self, call: Handle, earlier: Handle) -> Option<()> {
        let slot =
            self.slots.get(call).filter(|slot| slot.has(flag::TIMED) && self.is_recording())?;
        let was_waiting = !self.slots.is_entered(earlier, self.slots.get(earlier)?);
        let (by, since) = (slot.path.get(), slot.created.get());
        self.store.note_follower(by);
        let mark =
            Mark { during: since..since, kind: MarkKind::Followed { by, since, was_waiting } };
        unless_inside_recorder(|| self.slots.add_mark(earlier, mark))
    }
}
