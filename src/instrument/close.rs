//! The end of a span: its samples are published and its slot is freed.

use super::Engine;
use super::children::Child;
use super::lease::Lease;
use super::routes::Text;
use super::slot::{Handle, Slot, flag};
use crate::Loss;
use crate::hint::refused;
use crate::record::{Filed, Kind};

/// The times of a call that has ended, in ticks.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ended {
    pub(super) wall: u64,
    pub(super) own: u64,
}

impl Engine {
    #[inline(always)]
    pub(super) fn close(&self, handle: Handle) {
        (self.close_if(handle, |_| true))
            .unwrap_or_else(|| refused(move || self.close_with_any_lease(handle)));
    }

    /// Closes a span whose slot passes `test`, if the thread's lease is warm.
    #[inline(always)]
    pub(super) fn close_if(&self, handle: Handle, test: impl FnOnce(&Slot) -> bool) -> Option<()> {
        self.with_warm_lease(
            #[inline(always)]
            |lease| {
                let slot = self.slot(lease, handle).filter(|slot| test(slot))?;
                if self.close_warm::<false>(lease, handle, slot).is_none() {
                    self.close_unusual(lease, handle, slot);
                }
                Some(())
            },
        )
    }

    #[inline(never)]
    fn close_unusual(&self, lease: &mut Lease, handle: Handle, slot: &Slot) {
        (self.close_warm::<true>(lease, handle, slot))
            .unwrap_or_else(|| self.close_any(lease, handle, slot));
    }

    #[inline(never)]
    fn close_with_any_lease(&self, handle: Handle) {
        self.with_lease(|lease| {
            self.slab.get(handle).map(|slot| self.close_any(lease, handle, slot))
        });
    }

    #[inline(never)]
    fn close_any(&self, lease: &mut Lease, handle: Handle, slot: &Slot) {
        if let Some([end, busy, own]) = self.prepare_close(lease, handle, slot) {
            self.complete(lease, handle, slot, [end, own], Some(busy));
        }
    }

    /// Settles all that is not the owner's plain enter and exit, and gives the span's visits.
    #[inline(always)]
    fn prepare_close(&self, lease: &mut Lease, handle: Handle, slot: &Slot) -> Option<[u64; 3]> {
        if !slot.has(flag::TIMED) {
            self.slab.vacate(&mut lease.free, handle, slot);
            return None;
        }
        if slot.has(flag::LABELS) {
            let filed = self.file_labels(lease, handle, slot);
            self.store.count_overflow(filed);
            slot.cell.set(filed.node);
        }
        let ([end, busy, own], [guest_end, guest_busy, guest_own]) =
            (slot.visits.get(), slot.guests.get());
        let guest_inside = slot.dismiss_guests();
        let never_exited = (slot.owner.is_inside() || guest_inside) && slot.strays() == 0;
        if never_exited {
            self.store.lose(Loss::NeverExited);
        }
        let end = match end.max(guest_end) {
            last_exit if last_exit != 0 && !never_exited => last_exit,
            _ => self.store.clock.now(),
        };
        if slot.has(flag::WORK) {
            self.finish_work(lease, slot, end);
        }
        Some([end, busy.saturating_add(guest_busy), own.saturating_add(guest_own)])
    }

    /// The series of a span whose labels are in its slot.
    #[inline]
    pub(super) fn file_labels(&self, lease: &mut Lease, handle: Handle, slot: &Slot) -> Filed {
        let (path, labels) = (slot.node.get(), &slot.extra(handle).labels);
        let file = || self.store.file_labels(path, labels);
        lease.texts.get_or(Text::Labels(path), labels.bytes(), file)
    }

    /// Records a call that ended at `end`, and frees its slot. A scope has no `busy`.
    #[inline(always)]
    pub(super) fn complete(
        &self,
        lease: &mut Lease,
        handle: Handle,
        slot: &Slot,
        [end, own]: [u64; 2],
        busy: Option<u64>,
    ) {
        let (clock, start) = (&self.store.clock, slot.created.get());
        let wall = self.ticks_between(start, end, slot);
        let (wall_ns, busy_ns) = (clock.ns(wall), busy.map(|busy| clock.ns(busy)));
        let failed = slot.has(flag::FAILED | flag::STATUS_ERROR);
        lease.shard.write(
            &self.store,
            slot.cell.get(),
            #[inline(always)]
            move |pen| {
                match busy_ns {
                    Some(busy_ns) => pen.sample(Kind::Busy, busy_ns),
                    None => pen.self_time(own),
                }
                pen.completed(wall_ns, end, failed);
            },
        );
        self.retire(lease, handle, slot, Ended { wall, own });
    }

    /// Gives the tail analysis its part of a call whose samples are recorded, and frees the slot.
    #[inline(never)]
    pub(super) fn retire(&self, lease: &mut Lease, handle: Handle, slot: &Slot, call: Ended) {
        if self.has_breakdown(slot, call) {
            self.record_breakdown(lease, handle, slot, call);
        }
        if let Some(parent) = Handle::from_bits(slot.parent.get()) {
            let (node, start) = (slot.node.get(), slot.created.get());
            self.report_to_parent(lease, parent, Child { node, start, end: start + call.wall });
        }
        self.slab.vacate(&mut lease.free, handle, slot);
    }

    /// Frees the slot of a span whose close we will never hear of.
    pub(super) fn abandon(&self, handle: Handle, why: Loss) {
        self.with_lease(|lease| {
            let slot = self.slab.get(handle)?;
            if slot.has(flag::TIMED) {
                self.store.lose(why);
                lease.shard.write(&self.store, slot.node.get(), |pen| pen.withdrawn());
            }
            slot.dismiss_guests();
            self.slab.vacate(&mut lease.free, handle, slot);
            Some(())
        });
    }
}
