//! Entering and exiting a span.

use std::sync::atomic::Ordering::Relaxed;
use std::thread::panicking;

use super::Engine;
use super::frames::{Frame, Frames};
use super::lease::Lease;
use super::slot::{Handle, Slot, flag};
use crate::Loss;
use crate::hint::refused;
use crate::record::Kind;

impl Engine {
    #[inline(always)]
    pub(super) fn enter(&self, handle: Handle) {
        self.enter_warm(handle).unwrap_or_else(|| refused(move || self.enter_any(handle)));
    }

    #[inline(never)]
    fn enter_any(&self, handle: Handle) {
        let _on_gpu = self.with_lease(
            #[inline(always)]
            |lease| {
                let slot = self.slab.get(handle)?;
                let guest = !slot.owner.is(lease.number);
                if (guest || slot.owner.is_inside()) && repeats(&mut lease.frames, handle, slot) {
                    return None;
                }
                if !guest {
                    slot.owner.set_inside(lease.number);
                } else if slot.has(flag::TIMED) {
                    slot.guests_inside.0.fetch_add(1, Relaxed);
                    slot.raise(flag::GUESTS);
                }
                let (strays, unwinding) = (slot.strays(), panicking());
                self.make_room(&mut lease.frames);
                let entered = if slot.has(flag::TIMED) { self.store.clock.now() } else { 0 };
                let frame = Frame { handle, entered, own: 0, repeats: 0, strays, unwinding, guest };
                lease.frames.push(frame);
                slot.has(flag::GPU).then_some(())
            },
        );
        #[cfg(feature = "cuda")]
        if _on_gpu.is_some() {
            self.enter_on_gpu(handle);
        }
    }

    #[inline(always)]
    pub(super) fn exit(&self, handle: Handle) {
        self.exit_warm(handle).unwrap_or_else(|| refused(move || self.exit_any(handle)));
    }

    #[inline(never)]
    fn exit_any(&self, handle: Handle) {
        let _on_gpu = self.with_lease(
            #[inline(always)]
            |lease| {
                let slot = self.slab.get(handle)?;
                let now = if slot.has(flag::TIMED) { self.store.clock.now() } else { 0 };
                let frame = self.leave(&mut lease.frames, handle, slot, now)?;
                self.record_entry(lease, slot, frame, now);
                slot.has(flag::GPU).then_some(())
            },
        );
        #[cfg(feature = "cuda")]
        if _on_gpu.is_some() {
            self.exit_on_gpu(handle);
        }
    }

    /// Takes a frame off the stack. `None` unless that ends an outermost, timed entry.
    #[inline(always)]
    pub(super) fn leave(
        &self,
        frames: &mut Frames,
        handle: Handle,
        slot: &Slot,
        now: u64,
    ) -> Option<Frame> {
        frames.pop(handle, now).or_else(|| self.leave_unusually(frames, handle, slot, now))
    }

    #[inline(never)]
    fn leave_unusually(
        &self,
        frames: &mut Frames,
        handle: Handle,
        slot: &Slot,
        now: u64,
    ) -> Option<Frame> {
        let Some(at) = frames.position(handle) else {
            // The guard crossed threads. The thread that entered will find its frame stale.
            slot.flags.0.fetch_add(flag::STRAY, Relaxed);
            if slot.has(flag::TIMED) {
                self.store.lose(Loss::UnmatchedExit);
                slot.guests.last_exit.0.fetch_max(now, Relaxed);
                slot.raise(flag::GUESTS);
            }
            return None;
        };
        if let Some(fewer) = frames.stack[at].repeats.checked_sub(1) {
            frames.stack[at].repeats = fewer;
            return None;
        }
        Some(frames.remove(at, now)).filter(|frame| frame.entered != 0)
    }

    #[inline(always)]
    fn record_entry(&self, lease: &mut Lease, slot: &Slot, frame: Frame, now: u64) {
        let busy = self.ticks_between(frame.entered, now, slot);
        let again = slot.visits.last_exit.get() != 0 || slot.guests.last_exit.get() != 0;
        if frame.guest {
            slot.guests.last_exit.0.fetch_max(now, Relaxed);
            slot.guests.busy.0.fetch_add(busy, Relaxed);
            slot.guests.own.0.fetch_add(frame.own, Relaxed);
            slot.guests_inside.0.fetch_sub(1, Relaxed);
        } else {
            slot.exited_by_owner(now, busy, frame.own);
        }
        if panicking() && !frame.unwinding {
            slot.raise(flag::FAILED);
        }
        let busy_ns = self.store.clock.ns(busy);
        lease.shard.write(
            &self.store,
            slot.node.get(),
            #[inline(always)]
            move |pen| {
                if again {
                    pen.reentered();
                }
                pen.self_time(frame.own);
                pen.sample(Kind::Entry, busy_ns);
            },
        );
    }

    /// 0 if the clock ran backwards, which is counted once per call.
    #[inline(always)]
    pub(super) fn ticks_between(&self, start: u64, end: u64, slot: &Slot) -> u64 {
        end.checked_sub(start).unwrap_or_else(|| {
            if !slot.has(flag::CLOCK_FAULT) {
                self.store.lose(Loss::ClockFault);
                slot.raise(flag::CLOCK_FAULT);
            }
            0
        })
    }

    /// The innermost frame, once any stale ones are off the top.
    #[inline(always)]
    pub(super) fn top_frame(&self, frames: &mut Frames) -> Option<(Handle, &Slot)> {
        loop {
            let top = frames.stack.last()?;
            match self.live(top) {
                Some(slot) => return Some((top.handle, slot)),
                None => self.drop_stale(frames),
            }
        }
    }

    /// The innermost frame that is a span of our own subscriber.
    pub(super) fn counted_frame(&self, frames: &Frames) -> Option<(Handle, &Slot)> {
        let mut live = frames.stack.iter().rev().filter(|frame| self.live(frame).is_some());
        live.find_map(|frame| self.counted(frame.handle))
    }

    /// A frame is stale once its span has closed, or was exited on another thread.
    #[inline(always)]
    fn live(&self, frame: &Frame) -> Option<&Slot> {
        self.slab.get(frame.handle).filter(|slot| slot.strays() == frame.strays)
    }

    /// Stale frames go before the stack grows, so it follows the spans that are really entered.
    #[inline(always)]
    pub(super) fn make_room(&self, frames: &mut Frames) {
        if !frames.has_room() {
            self.drop_stale(frames);
            frames.stack.reserve(frames.stack.len() + 16);
        }
    }

    #[cold]
    pub(super) fn drop_stale(&self, frames: &mut Frames) {
        frames.stack.retain(|frame| self.live(frame).is_some());
    }
}

/// Counts an enter of a span that this thread is inside of already. False if it is not.
#[inline]
fn repeats(frames: &mut Frames, handle: Handle, slot: &Slot) -> bool {
    let Some(at) = frames.position(handle) else { return false };
    let frame = &mut frames.stack[at];
    if frame.strays != slot.strays() {
        frames.stack.remove(at);
        return false;
    }
    frame.repeats = frame.repeats.saturating_add(1);
    true
}
