//! What one thread is inside of.

use super::memory::SlotAddress;
use super::occupancy::Role;
use super::slot::{Handle, Slot};
use super::table::SlotTable;
use crate::sync::{Mutex, lock};

/// A span or scope that this thread has entered.
#[derive(Debug, Clone, Copy)]
pub(super) struct Frame {
    pub(super) call: Handle,
    slot: SlotAddress,
    /// The tick, or 0 if it is not timed.
    pub(super) entered: u64,
    /// Ticks spent with this frame on top. An untimed frame collects them for the one below.
    pub(super) own: u64,
    /// Further enters of the same span that have yet to exit.
    pub(super) repeats: u32,
    /// The slot's count at entry. A higher one means that the exit came on another thread.
    /// Its width leaves no padding. Padding is written with overlapping stores, which stall the exit's loads.
    pub(super) unmatched_exits: u16,
    /// Whether the thread was panicking already.
    pub(super) unwinding: bool,
    pub(super) role: Role,
}

/// What an exit came to.
pub(super) enum Exit {
    /// It ends an outermost entry of a timed call, whose frame is now on top.
    ReadyToPop,
    /// It ended an outermost entry of a span that is not timed.
    Untimed(Role),
    /// The thread is still inside the span.
    Repeat,
    /// The thread had not entered the span.
    Unmatched,
}

/// Time goes to whichever frame is on top, so self times never fall below zero and add up to the
/// time inside any frame, in whatever order frames leave.
#[derive(Debug, Default)]
pub(super) struct Stack {
    frames: Vec<Frame>,
    changed: u64,
    /// The tick at which the timed frame that left last had come.
    last_entry_began: u64,
    #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
    pub(super) whereabouts: std::sync::Arc<super::whereabouts::Whereabouts>,
}

impl Frame {
    /// `entered` is 0 if it is not timed.
    #[inline(always)]
    pub(super) fn new(call: Handle, slot: &Slot, role: Role, entered: u64) -> Self {
        let (unmatched_exits, unwinding) = (slot.unmatched_exits(), std::thread::panicking());
        Self { unmatched_exits, unwinding, role, ..Self::usual(call, slot, entered) }
    }

    /// That of an occupant, on a thread that is not panicking, of a span with no unmatched exit.
    #[inline(always)]
    pub(super) fn usual(call: Handle, slot: &Slot, entered: u64) -> Self {
        let (slot, role) = (SlotAddress::of(slot), Role::Occupant);
        Self { call, slot, entered, own: 0, repeats: 0, unmatched_exits: 0, unwinding: false, role }
    }

    /// Its slot, which may have gone to another call unless this thread is the occupant.
    #[inline(always)]
    pub(super) fn slot<'a>(&self, slots: &'a SlotTable) -> &'a Slot {
        self.slot.get(slots)
    }

    /// `None` if the frame is stale: its call has closed, or was exited on another thread.
    #[inline(always)]
    pub(super) fn live_slot<'a>(&self, slots: &'a SlotTable) -> Option<&'a Slot> {
        Some(self.slot(slots))
            .filter(|slot| slot.is_of(self.call) && slot.unmatched_exits() == self.unmatched_exits)
    }
}

impl Stack {
    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// The frame of the timed call that the thread entered last.
    #[inline(always)]
    pub(super) fn timed_top(&self) -> Option<&Frame> {
        self.frames.iter().rev().find(|frame| frame.entered != 0)
    }

    /// The innermost timed call that the thread has been inside of since `tick`, and the tick at which
    /// it entered the outermost.
    pub(super) fn inside_since(&self, tick: u64) -> Option<(Handle, u64)> {
        let mut older = self.frames.iter().filter(|frame| (1..=tick).contains(&frame.entered));
        let outermost = older.next()?;
        Some((older.next_back().unwrap_or(outermost).call, outermost.entered))
    }

    /// The tick at which a timed frame last came or went.
    pub(super) fn changed(&self) -> u64 {
        self.changed
    }

    /// Whether a tick lies in the entry that ended last.
    pub(super) fn last_entry_has(&self, tick: u64) -> bool {
        (self.last_entry_began..=self.changed).contains(&tick)
    }

    pub(super) fn has(&self, call: Handle) -> bool {
        self.position(call).is_some()
    }

    /// The frames that came after this call's.
    pub(super) fn above(&self, call: Handle) -> &[Frame] {
        self.position(call).map_or(&[], |at| &self.frames[at + 1..])
    }

    /// It may be stale.
    #[inline(always)]
    pub(super) fn top(&self) -> Option<&Frame> {
        self.frames.last()
    }

    /// The slot of the call with these bits, if that has the top frame and this thread occupies it.
    #[inline(always)]
    pub(super) fn occupied<'a>(&self, call: u64, slots: &'a SlotTable) -> Option<&'a Slot> {
        let top = self.top()?;
        (top.call.bits() == call && top.role == Role::Occupant).then(|| top.slot(slots))
    }

    /// The same, wherever the call's frame is.
    pub(super) fn occupied_anywhere<'a>(
        &self,
        call: Handle,
        slots: &'a SlotTable,
    ) -> Option<&'a Slot> {
        let is_it = |frame: &&Frame| frame.call == call && frame.role == Role::Occupant;
        Some(self.frames.iter().rfind(is_it)?.slot(slots))
    }

    pub(super) fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The innermost call that has this flag.
    pub(super) fn top_with<'a>(
        &self,
        flag: u32,
        slots: &'a SlotTable,
    ) -> Option<(Handle, &'a Slot)> {
        let live = self
            .frames
            .iter()
            .rev()
            .filter_map(|frame| Some((frame.call, frame.live_slot(slots)?)));
        live.into_iter().find(|(_, slot)| slot.has(flag))
    }

    /// Takes away the stale frames, and shows each to `dropped`.
    pub(super) fn drop_stale(&mut self, slots: &SlotTable, dropped: impl FnMut(Frame)) {
        self.frames.extract_if(.., |frame| frame.live_slot(slots).is_none()).for_each(dropped);
        self.show_top();
    }

    #[inline(always)]
    pub(super) fn is_full(&self) -> bool {
        self.frames.len() == self.frames.capacity()
    }

    pub(super) fn grow(&mut self) {
        self.frames.reserve(self.frames.len() + 16);
    }

    #[inline(always)]
    pub(super) fn push(&mut self, frame: Frame) {
        match frame.entered {
            0 => self.frames.push(frame),
            _ => self.push_timed(frame),
        }
    }

    #[inline(always)]
    pub(super) fn push_timed(&mut self, frame: Frame) {
        self.credit_top(frame.entered);
        self.frames.push(frame);
        self.show_top();
    }

    /// Counts an enter of a span that this thread is inside of already. If it is not, the error has
    /// the stale frame that it had for that span, if any.
    pub(super) fn repeat(&mut self, call: Handle, slot: &Slot) -> Result<(), Option<Frame>> {
        let at = self.position(call).ok_or(None)?;
        let frame = &mut self.frames[at];
        if frame.unmatched_exits != slot.unmatched_exits() {
            return Err(Some(self.frames.remove(at)));
        }
        frame.repeats = frame.repeats.saturating_add(1);
        Ok(())
    }

    /// The top frame, if an exit of `call` would end it: it is of that call, timed, and not repeated.
    #[inline(always)]
    pub(super) fn ready_to_pop(&self, call: Handle) -> Option<&Frame> {
        self.top().filter(|top| top.call == call && top.repeats == 0 && top.entered != 0)
    }

    /// Ends the top frame, of which the caller has this copy. Gives it with all its own time.
    #[inline(always)]
    pub(super) fn pop(&mut self, top: Frame, now: u64) -> Frame {
        self.frames.pop();
        self.show_top();
        self.last_entry_began = top.entered;
        let since = now.saturating_sub(std::mem::replace(&mut self.changed, now));
        Frame { own: top.own + since, ..top }
    }

    /// Deals with any exit of `call`, wherever its frame is. `now` matters only if it is timed.
    pub(super) fn leave(&mut self, call: Handle, now: u64) -> Exit {
        let Some(at) = self.position(call) else { return Exit::Unmatched };
        if let Some(fewer) = self.frames[at].repeats.checked_sub(1) {
            self.frames[at].repeats = fewer;
            return Exit::Repeat;
        }
        if self.frames[at].entered != 0 {
            self.credit_top(now);
        }
        let mut frame = self.frames.remove(at);
        if frame.entered != 0 {
            let untimed = self.frames[at..].iter_mut().take_while(|above| above.entered == 0);
            frame.own += untimed.map(|above| std::mem::take(&mut above.own)).sum::<u64>();
            self.frames.push(frame);
            return Exit::ReadyToPop;
        }
        if let Some(below) = self.frames[..at].last_mut() {
            below.own += frame.own;
        }
        self.show_top();
        // A carrier has not entered its call.
        if frame.role == Role::Carrier { Exit::Unmatched } else { Exit::Untimed(frame.role) }
    }

    /// Takes away a carrier's frame, unless it went stale and is gone already.
    pub(super) fn stop_carrying(&mut self, call: Handle) {
        if self.position(call).is_some_and(|at| self.frames[at].role == Role::Carrier) {
            self.leave(call, 0);
        }
    }

    /// For the sampler of stacks.
    #[inline(always)]
    fn show_top(&self) {
        #[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
        self.whereabouts.show_call(self.top().map(|top| top.call));
    }

    fn position(&self, call: Handle) -> Option<usize> {
        self.frames.iter().rposition(|frame| frame.call == call)
    }

    #[inline(always)]
    fn credit_top(&mut self, now: u64) {
        let since = now.saturating_sub(std::mem::replace(&mut self.changed, now));
        if let Some(top) = self.frames.last_mut() {
            top.own += since;
        }
    }
}

/// The frames that threads were still inside of as they ended. A later destructor may yet exit them,
/// and nothing tells us when the last one has run, so they stay until they are stale.
#[derive(Debug, Default)]
pub(super) struct LateStacks(Mutex<ByThread>);

#[derive(Debug, Default)]
struct ByThread {
    all: Vec<(u64, Stack)>,
    /// How many there must be before the stale ones are looked for again.
    sweep_at: usize,
}

impl LateStacks {
    /// Gives the frames of other threads that it found to be stale, and has let go of.
    pub(super) fn keep(&self, thread: u64, stack: Stack, slots: &SlotTable) -> Vec<Frame> {
        let (ByThread { all, sweep_at }, mut stale) = (&mut *lock(&self.0), Vec::new());
        if all.len() > *sweep_at {
            all.iter_mut().for_each(|(_, stack)| stack.drop_stale(slots, |it| stale.push(it)));
            all.retain(|(_, stack)| !stack.is_empty());
            *sweep_at = 2 * all.len();
        }
        all.push((thread, stack));
        stale
    }

    pub(super) fn take(&self, thread: u64) -> Option<Stack> {
        let all = &mut lock(&self.0).all;
        Some(all.swap_remove(all.iter().rposition(|&(other, _)| other == thread)?).1)
    }
}
