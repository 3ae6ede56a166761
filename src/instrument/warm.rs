//! Short cuts for the usual call: one whose thread has met its call site before, opens, enters and
//! closes it itself, and finds every bucket in place.
//!
//! Each checks all that it needs and only then writes, so on `None` nothing has happened and the
//! general code in `open`, `entry`, `close` and `guards` starts from scratch. They have no slow
//! branch to come back from, which is what makes them cheap.

use std::thread::panicking;

use super::Engine;
use super::close::Ended;
use super::frames::Frame;
use super::lease::Lease;
use super::open::Ancestor;
use super::slot::{Handle, Slot, flag};
use crate::record::{NodeId, Under};

/// Runs the general code after a short cut has refused. Being cold, this has the compiler lay each
/// short cut out as one straight line, while the general code itself stays compiled for speed.
#[cold]
#[inline(never)]
pub(super) fn refused<R>(general: impl FnOnce() -> R) -> R {
    general()
}

impl Engine {
    /// Opens a call under the thread's current one, if `accept` takes the flags of its route.
    #[inline(always)]
    pub(super) fn open_warm<const COUNTED: bool>(
        &self,
        lease: &mut Lease,
        site_address: usize,
        accept: impl FnOnce(u32) -> bool,
    ) -> Option<(Handle, &Slot)> {
        let (ancestor, parent) = match lease.frames.stack.last() {
            None => (Ancestor { handle: None, under: Under::ROOT }, None),
            Some(top) => {
                let needed = flag::TIMED | if COUNTED { flag::COUNTED } else { 0 };
                let parent =
                    self.slab.get(top.handle).filter(|slot| slot.is(needed, flag::STRAYS))?;
                let under = Under(parent.node.get());
                (Ancestor { handle: Some(top.handle), under }, Some((top.handle, parent)))
            }
        };
        let route = lease.routes.get(site_address, ancestor.under)?;
        if !accept(route.flags) || route.filed.overflow.is_some() {
            return None;
        }
        let pen = lease.shard.warm(route.filed.node)?;
        let (handle, slot) = self.slab.next_free(&lease.free)?;
        let clock = self.store.clock.inline()?;

        lease.free.pop();
        pen.opened();
        slot.begin::<COUNTED>(lease.number, ancestor, route, parent);
        slot.created.set(clock.now());
        slot.publish(handle);
        Some((handle, slot))
    }

    #[inline(always)]
    pub(super) fn open_scope_warm(&self, site_address: usize) -> Option<Handle> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                lease.frames.has_room().then_some(())?;
                let (handle, slot) = self.open_warm::<false>(lease, site_address, |_| true)?;
                lease.frames.push(Frame::plain(handle, slot.created.get()));
                Some(handle)
            },
        )
    }

    #[inline(always)]
    pub(super) fn enter_warm(&self, handle: Handle) -> Option<()> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let slot = self.slab.get(handle)?;
                let usual = slot.is(flag::TIMED, flag::GPU | flag::STRAYS)
                    && slot.owner.get() == lease.number
                    && slot.inside.get() == 0
                    && lease.frames.has_room();
                let clock = usual.then(|| self.store.clock.inline())??;

                slot.inside.set(1);
                lease.frames.push(Frame::plain(handle, clock.now()));
                Some(())
            },
        )
    }

    #[inline(always)]
    pub(super) fn exit_warm(&self, handle: Handle) -> Option<()> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let top = lease.frames.plain_top(handle)?;
                let now = self.store.clock.inline()?.now();
                let slot = self.slab.get(handle)?;
                slot.is(flag::TIMED, flag::GPU | flag::GUESTS).then_some(())?;
                let (busy, own) = (now.checked_sub(top.entered)?, lease.frames.own(top, now)?);
                let pen = lease.shard.warm(slot.node.get())?;
                pen.entry(self.store.geometry, self.store.clock.short_ns(busy)?)?;

                pen.self_time(own);
                if slot.visits.last_exit.get() != 0 {
                    pen.reentered();
                }
                slot.exited_by_owner(now, busy, own);
                lease.frames.drop_top(now);
                Some(())
            },
        )
    }

    #[inline(always)]
    pub(super) fn close_warm<const WORK: bool>(&self, handle: Handle, slot: &Slot) -> Option<()> {
        self.with_warm_lease(
            #[inline(always)]
            |lease| {
                let work = if WORK { flag::WORK } else { 0 };
                let usual = slot.is(flag::TIMED | work, flag::UNUSUAL_END & !work)
                    && slot.inside.get() == 0;
                let (start, end) = (slot.created.get(), slot.visits.last_exit.get());
                // A span that was never entered has no last exit, and fails here.
                let wall = end.checked_sub(start).filter(|_| usual)?;
                let clock = &self.store.clock;
                let (wall_ns, busy_ns) =
                    (clock.short_ns(wall)?, clock.short_ns(slot.visits.busy.get())?);
                let pen = lease.shard.warm(slot.cell.get())?;
                pen.succeeded(self.store.geometry, wall_ns, end, Some(busy_ns))?;

                if WORK {
                    self.finish_work(lease, slot, end);
                }
                self.retire_warm(lease, handle, slot, wall, slot.visits.own.get());
                Some(())
            },
        )
    }

    #[inline(always)]
    pub(super) fn close_scope_warm(&self, handle: Handle) -> Option<()> {
        self.while_calm(
            #[inline(always)]
            |lease| {
                let top = lease.frames.plain_top(handle)?;
                let now = self.store.clock.inline()?.now();
                let slot = self.slab.get(handle)?;
                slot.is(flag::TIMED, flag::UNUSUAL_END).then_some(())?;
                let (wall, own) = (now.checked_sub(top.entered)?, lease.frames.own(top, now)?);
                let pen = lease.shard.warm(slot.node.get())?;
                pen.succeeded(self.store.geometry, self.store.clock.short_ns(wall)?, now, None)?;

                pen.self_time(own);
                lease.frames.drop_top(now);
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
        if !(alone && self.slab.try_vacate(&mut lease.free, handle, slot)) {
            self.retire(lease, handle, slot, call);
        }
    }

    #[inline(always)]
    pub(super) fn open_timer_warm(&self, site_address: usize) -> Option<NodeId> {
        self.with_warm_lease(
            #[inline(always)]
            |lease| {
                let node = lease.routes.get(site_address, Under::DETACHED)?.filed.node;
                lease.shard.warm(node)?.opened();
                Some(node)
            },
        )
    }

    /// Gives the wall time in nanoseconds.
    #[inline(always)]
    pub(super) fn stop_timer_warm(&self, node: NodeId, start: u64) -> Option<u64> {
        self.with_warm_lease(
            #[inline(always)]
            |lease| {
                let end = self.store.clock.inline()?.now();
                let wall_ns = self.store.clock.short_ns(end.checked_sub(start)?)?;
                lease.shard.warm(node)?.succeeded(self.store.geometry, wall_ns, end, None)?;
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
