//! Short cuts for the usual call: one whose thread has met its call site before, and opens, enters
//! and closes it itself.
//!
//! Each checks all that it needs and only then writes, so on `None` nothing has happened and the
//! general code in `open`, `entry`, `close`, `scopes` and `timers` starts from scratch.
//!
//! One that needs the time reads the clock first. A read of the counter waits for what comes
//! before it, while what comes after it runs in its shadow.

use std::thread::panicking;

use super::Engine;
use super::close::Ended;
use super::lease::Lease;
use super::open::Ancestor;
use super::slot::{Handle, Slot, flag};
use crate::record::{NodeId, Under};

impl Engine {
    /// Opens a call at `now`, under the thread's current one, if `accept` takes its route's flags.
    #[inline(always)]
    pub(super) fn open_warm<const COUNTED: bool>(
        &self,
        lease: &mut Lease,
        now: u64,
        site_address: usize,
        accept: impl FnOnce(u32) -> bool,
    ) -> Option<(Handle, &Slot)> {
        let (ancestor, parent) = match lease.frames.stack.last() {
            None => (Ancestor { handle: None, under: Under::ROOT }, None),
            Some(top) => {
                let needed = flag::TIMED | if COUNTED { flag::COUNTED } else { 0 };
                let parent =
                    self.slot(lease, top.handle).filter(|slot| slot.is(needed, flag::STRAYS))?;
                let under = Under(parent.node.get());
                (Ancestor { handle: Some(top.handle), under }, Some((top.handle, parent)))
            }
        };
        let &route = lease.routes.get(site_address, ancestor.under)?;
        if !accept(route.flags) || route.filed.overflow.is_some() {
            return None;
        }
        let pen = lease.shard.warm(&self.store, route.filed.node)?;
        let handle = lease.free.last()?;
        let slot = self.slot_at(lease, handle)?;

        lease.free.pop();
        pen.opened();
        slot.begin::<COUNTED>(lease.number, ancestor, route, parent);
        slot.created.set(now);
        slot.publish(handle);
        Some((handle, slot))
    }

    #[inline(always)]
    pub(super) fn open_scope_warm(&self, site_address: usize) -> Option<Handle> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let now = self.store.clock.now_inline()?;
                lease.frames.has_room().then_some(())?;
                let (handle, _) = self.open_warm::<false>(lease, now, site_address, |_| true)?;
                lease.frames.push_plain(handle, now);
                Some(handle)
            },
        )
    }

    #[inline(always)]
    pub(super) fn enter_warm(&self, handle: Handle) -> Option<()> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let now = self.store.clock.now_inline()?;
                let slot = self.slot(lease, handle)?;
                let usual = slot.is(flag::TIMED, flag::GPU | flag::STRAYS)
                    && slot.owner.is_outside(lease.number)
                    && lease.frames.has_room();
                usual.then_some(())?;

                lease.frames.push_plain(handle, now);
                slot.owner.set_inside(lease.number);
                Some(())
            },
        )
    }

    #[inline(always)]
    pub(super) fn exit_warm(&self, handle: Handle) -> Option<()> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let now = self.store.clock.now_inline()?;
                let (busy, own) = lease.frames.plain_times(handle, now)?;
                let slot = self.slot(lease, handle)?;
                // With no guests, the frame is the owner's.
                slot.is(flag::TIMED, flag::GPU | flag::GUESTS).then_some(())?;
                let busy_ns = self.store.clock.short_ns(busy)?;
                let pen = lease.shard.warm(&self.store, slot.node.get())?;

                lease.frames.drop_top(now);
                if slot.exited_by_owner(now, busy, own) {
                    pen.reentered();
                }
                pen.self_time(own);
                pen.entry(busy_ns);
                Some(())
            },
        )
    }

    #[inline(always)]
    pub(super) fn close_warm<const WORK: bool>(
        &self,
        lease: &mut Lease,
        handle: Handle,
        slot: &Slot,
    ) -> Option<()> {
        let work = if WORK { flag::WORK } else { 0 };
        let usual =
            slot.is(flag::TIMED | work, flag::UNUSUAL_END & !work) && !slot.owner.is_inside();
        let (clock, end) = (&self.store.clock, usual.then(|| slot.visits.last_exit.get())?);
        // A span that was never entered has no last exit, so this wraps.
        let wall = end.wrapping_sub(slot.created.get());
        let (wall_ns, busy_ns) = (clock.short_ns(wall)?, clock.short_ns(slot.visits.busy.get())?);
        let pen = lease.shard.warm(&self.store, slot.cell.get())?;

        pen.succeeded(wall_ns, end, Some(busy_ns));
        if WORK {
            self.finish_work(lease, slot, end);
        }
        self.retire_warm(lease, handle, slot, wall, slot.visits.own.get());
        Some(())
    }

    #[inline(always)]
    pub(super) fn close_scope_warm(&self, handle: Handle) -> Option<()> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let now = self.store.clock.now_inline()?;
                let (wall, own) = lease.frames.plain_times(handle, now)?;
                let slot = self.slot(lease, handle)?;
                slot.is(flag::TIMED, flag::UNUSUAL_END).then_some(())?;
                let wall_ns = self.store.clock.short_ns(wall)?;
                let pen = lease.shard.warm(&self.store, slot.node.get())?;

                lease.frames.drop_top(now);
                pen.self_time(own);
                pen.succeeded(wall_ns, now, None);
                self.retire_warm(lease, handle, slot, wall, own);
                Some(())
            },
        )
    }

    /// [`Self::retire`], which is left uncalled for a root with no children that did not wait.
    #[inline(always)]
    fn retire_warm(&self, lease: &mut Lease, handle: Handle, slot: &Slot, wall: u64, own: u64) {
        let call = Ended { wall, own };
        let alone = slot.parent.get() == 0 && !self.has_breakdown(slot, call);
        if !(alone && lease.free.take_in(handle, slot)) {
            self.retire(lease, handle, slot, call);
        }
    }

    /// Gives the timer's node and its first tick.
    #[inline(always)]
    pub(super) fn open_timer_warm(&self, site_address: usize) -> Option<(NodeId, u64)> {
        self.with_warm_lease(
            #[inline(always)]
            |lease| {
                let now = self.store.clock.now_inline()?;
                let node = lease.routes.get(site_address, Under::DETACHED)?.filed.node;
                lease.shard.warm(&self.store, node)?.opened();
                Some((node, now))
            },
        )
    }

    /// Gives the wall time in nanoseconds.
    #[inline(always)]
    pub(super) fn stop_timer_warm(&self, node: NodeId, start: u64) -> Option<u64> {
        self.with_warm_lease(
            #[inline(always)]
            |lease| {
                let end = self.store.clock.now_inline()?;
                let wall_ns = self.store.clock.short_ns(end.wrapping_sub(start))?;
                lease.shard.warm(&self.store, node)?.succeeded(wall_ns, end, None);
                Some(wall_ns)
            },
        )
    }

    /// [`Self::with_warm_lease`], unless the thread is panicking.
    #[inline(always)]
    fn while_calm<R>(&self, work: impl FnOnce(&mut Lease) -> Option<R>) -> Option<R> {
        if panicking() { None } else { self.with_warm_lease(work) }
    }
}
