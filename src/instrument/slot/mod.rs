pub(super) mod flag;
mod handle;

use std::sync::atomic::Ordering::{Relaxed, Release};

pub(super) use self::handle::Handle;
use super::children::{Child, InlineChildren};
use super::open::Ancestor;
use super::routes::Route;
use super::work::SlotWork;
use crate::record::LabelKey;
use crate::sync::{HalfWord, Mutex, MutexGuard, OnceBox, Word, lock};

/// The state of one open span or scope.
///
/// Any thread that holds the span may use its slot. Relaxed access is enough: whoever passes a
/// span between threads, or counts its references, orders those uses, and the close comes last.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(super) struct Slot {
    /// Of the present occupant, or 0.
    pub(super) handle: Word,
    pub(super) flags: HalfWord,
    pub(super) owner: Owner,
    /// Its path. For a span that we only follow, that of its nearest timed ancestor.
    pub(super) node: HalfWord,
    /// Its path with its labels, once that is known.
    pub(super) cell: HalfWord,
    /// The handle of its nearest timed ancestor, or 0.
    pub(super) parent: Word,
    pub(super) created: Word,
    pub(super) visits: Visits,

    /// Its call site and what it was opened under, for a late `otel.name`.
    pub(super) site: HalfWord,
    pub(super) under: HalfWord,
    /// For `COUNTED` spans: the references to it, and the parent on which it holds one.
    pub(super) refs: HalfWord,
    pub(super) holds: Word,
    /// What other threads add, with atomic operations. All zero between occupants.
    pub(super) guests: Visits,
    extra: OnceBox<(SlotWork, Mutex<Extra>)>,
    pub(super) children: InlineChildren,
    /// How many other threads have it entered. Zero between occupants.
    pub(super) guests_inside: HalfWord,
}

/// The number of the lease that opened a slot, which alone writes this, `visits` and `children`.
/// The top bit is set while that lease may have the span entered.
#[derive(Debug, Default)]
pub(super) struct Owner(HalfWord);

impl Owner {
    const INSIDE: u32 = 1 << 31;

    #[inline(always)]
    pub(super) fn is(&self, lease: u32) -> bool {
        self.0.get() & !Self::INSIDE == lease
    }

    #[inline(always)]
    pub(super) fn is_outside(&self, lease: u32) -> bool {
        self.0.get() == lease
    }

    #[inline(always)]
    pub(super) fn is_inside(&self) -> bool {
        self.0.get() & Self::INSIDE != 0
    }

    #[inline(always)]
    pub(super) fn set_outside(&self, lease: u32) {
        self.0.set(lease);
    }

    #[inline(always)]
    pub(super) fn set_inside(&self, lease: u32) {
        self.0.set(lease | Self::INSIDE);
    }

    #[inline(always)]
    fn leave(&self) {
        self.0.set(self.0.get() & !Self::INSIDE);
    }
}

/// What entries add up to, in ticks.
#[derive(Debug, Default)]
pub(super) struct Visits {
    /// 0 before the first exit, and until then the other two mean nothing.
    pub(super) last_exit: Word,
    pub(super) busy: Word,
    pub(super) own: Word,
}

/// State that few spans need. Its buffers stay with the slot, so a warm slot does not allocate.
#[derive(Debug, Default)]
pub(super) struct Extra {
    /// Whose it is. A child can race its scope's end and leave something here for nobody.
    occupant: Option<Handle>,
    pub(super) labels: LabelKey,
    pub(super) children: Vec<Child>,
    pub(super) children_seen: u32,
    #[cfg(feature = "cuda")]
    pub(super) held_work: Option<crate::gpu::HeldWork>,
}

impl Slot {
    /// Sets it up for a timed call, but for its start. If `COUNTED`, the call keeps `held` open.
    #[inline(always)]
    pub(super) fn begin<const COUNTED: bool>(
        &self,
        owner: u32,
        ancestor: Ancestor,
        route: Route,
        held: Option<(Handle, &Self)>,
    ) {
        self.flags.set(route.flags | if COUNTED { flag::COUNTED } else { 0 });
        self.owner.set_outside(owner);
        self.node.set(route.filed.node);
        self.cell.set(route.filed.node);
        self.parent.set(Handle::bits(ancestor.handle));
        self.visits.last_exit.set(0);
        self.site.set(route.site);
        self.under.set(ancestor.under.0);
        self.children.clear();
        if COUNTED {
            // Relaxed: as for a clone, the caller's own reference keeps the parent open.
            held.inspect(|(_, parent)| _ = parent.refs.0.fetch_add(1, Relaxed));
            self.holds.set(Handle::bits(held.map(|(handle, _)| handle)));
            self.refs.set(1);
        }
    }

    /// Shows it to readers, once it is set up.
    #[inline(always)]
    pub(super) fn publish(&self, handle: Handle) {
        // Release: pairs with `Slab::open_calls`.
        self.handle.0.store(handle.0.get(), Release);
    }

    /// True if the owner had entered it before.
    #[inline(always)]
    pub(super) fn exited_by_owner(&self, now: u64, mut busy: u64, mut own: u64) -> bool {
        let again = self.visits.last_exit.get() != 0;
        if again {
            busy = busy.wrapping_add(self.visits.busy.get());
            own = own.wrapping_add(self.visits.own.get());
        }
        self.owner.leave();
        self.visits.last_exit.set(now);
        self.visits.busy.set(busy);
        self.visits.own.set(own);
        again
    }

    /// Clears what other threads added, and says whether one of them is still inside.
    #[inline(always)]
    pub(super) fn dismiss_guests(&self) -> bool {
        self.guests.clear();
        self.has(flag::GUESTS) && self.guests_inside.0.swap(0, Relaxed) != 0
    }

    #[inline(always)]
    pub(super) fn is_of(&self, occupant: Handle) -> bool {
        self.handle.get() == occupant.0.get()
    }

    /// Whether it has all of the first flags and none of the second.
    #[inline(always)]
    pub(super) fn is(&self, all: u32, none: u32) -> bool {
        self.flags.get() & (all | none) == all
    }

    #[inline(always)]
    pub(super) fn has(&self, flag: u32) -> bool {
        self.flags.get() & flag != 0
    }

    #[inline]
    pub(super) fn raise(&self, flag: u32) {
        if !self.has(flag) {
            self.flags.0.fetch_or(flag, Relaxed);
        }
    }

    pub(super) fn lower(&self, flag: u32) {
        self.flags.0.fetch_and(!flag, Relaxed);
    }

    #[inline(always)]
    pub(super) fn strays(&self) -> u16 {
        (self.flags.get() / flag::STRAY) as u16
    }

    #[inline(always)]
    pub(super) fn work(&self) -> &SlotWork {
        &self.extra.get_or_init(Box::default).0
    }

    pub(super) fn extra(&self, occupant: Handle) -> MutexGuard<'_, Extra> {
        let mut extra = lock(&self.extra.get_or_init(Box::default).1);
        // A child whose scope has just ended must not wipe what the next occupant keeps here.
        if extra.occupant != Some(occupant) && self.is_of(occupant) {
            extra.occupant = Some(occupant);
            extra.labels.clear();
            extra.children.clear();
            extra.children_seen = 0;
            #[cfg(feature = "cuda")]
            extra.held_work.take();
        }
        extra
    }
}

impl Visits {
    /// Last exit, busy time and own time.
    #[inline(always)]
    pub(super) fn get(&self) -> [u64; 3] {
        match self.last_exit.get() {
            0 => [0; 3],
            last_exit => [last_exit, self.busy.get(), self.own.get()],
        }
    }

    #[inline(always)]
    pub(super) fn clear(&self) {
        self.last_exit.set(0);
        self.busy.set(0);
        self.own.set(0);
    }
}
