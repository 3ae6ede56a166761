use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::children::{Child, InlineChildren};
use super::open::Ancestor;
use super::routes::Route;
use super::work::SlotWork;
use crate::record::LabelKey;
use crate::sync::{HalfWord, Mutex, MutexGuard, OnceBox, Word, lock};

/// Names an open span or scope: its slot's index below, and which use of that slot it is above.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Handle(pub(super) NonZeroU64);

impl Handle {
    /// Names no span, since index 0 is never used.
    pub(super) const NONE: Self = Self(NonZeroU64::new(1 << 32).unwrap());

    #[inline(always)]
    pub(super) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    /// 0 for `None`.
    #[inline(always)]
    pub(super) fn bits(handle: Option<Self>) -> u64 {
        handle.map_or(0, |handle| handle.0.get())
    }

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0.get() as u32 as usize
    }

    /// The handle for the slot's next use. Index 0 is never used, so wrapping cannot make it 0.
    #[inline(always)]
    pub(super) fn next(self) -> Self {
        Self::from_bits(self.0.get().wrapping_add(1 << 32)).unwrap_or(self)
    }
}

/// Bits of [`Slot::flags`].
pub(super) mod flag {
    /// We time this span. Any other is only followed, to find its descendants' timed ancestor.
    pub const TIMED: u32 = 1 << 0;
    /// Its call site declares a field that we read.
    pub const FIELDS: u32 = 1 << 1;
    /// It belongs to our own subscriber, which counts its references.
    pub const COUNTED: u32 = 1 << 2;
    /// An ERROR event fell in it, a panic unwound through it, or its guard was marked.
    pub const FAILED: u32 = 1 << 3;
    /// Its `otel.status_code` is `error`. Unlike `FAILED`, a later value can take this back.
    pub const STATUS_ERROR: u32 = 1 << 4;
    /// A thread other than its owner has entered or exited it.
    pub const GUESTS: u32 = 1 << 5;
    /// Its labels are in its [`Extra`](super::Extra).
    pub const LABELS: u32 = 1 << 6;
    /// Some of its children are in its [`Extra`](super::Extra).
    pub const CHILDREN: u32 = 1 << 7;
    /// It has had too many children to keep track of more.
    pub const CROWDED: u32 = 1 << 8;
    /// A clock fault has been counted for it.
    pub const CLOCK_FAULT: u32 = 1 << 9;
    /// Its call site has a work field, or its guard declared work.
    pub const WORK: u32 = 1 << 14;
    /// A transfer took place inside it.
    pub const COPIES: u32 = 1 << 15;
    /// Its entries get CUDA events. Without the feature it is no bit, so a test of it folds away.
    pub const GPU: u32 = (cfg!(feature = "cuda") as u32) << 13;
    /// Its work waits for its stream time, in its [`Extra`](super::Extra).
    #[cfg(feature = "cuda")]
    pub const HELD_WORK: u32 = 1 << 12;
    /// The bits from here up count exits that had no enter on their thread.
    pub const STRAY: u32 = 1 << 16;
    pub const STRAYS: u32 = !(STRAY - 1);
    /// What the short cut for a call's end does not deal with.
    pub const UNUSUAL_END: u32 = FAILED | STATUS_ERROR | GUESTS | LABELS | WORK;
}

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
