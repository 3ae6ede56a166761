//! The state of one open span or scope.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::Relaxed;

use super::entries::Entries;
use super::occupancy::Occupancy;
use crate::record::Outcome;
use crate::sync::{RelaxedU8, RelaxedU32, RelaxedU64};

/// How many of a handle's bits are its slot's index.
pub(super) const INDEX_BITS: u32 = 21;
/// Serial numbers come round again after this many bits.
pub(super) const SERIAL_BITS: u32 = 62 - INDEX_BITS;

/// Names an open span or scope: whether it is timed, a serial number that no other has, and the
/// index of its slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Handle(pub(crate) NonZeroU64);

impl Handle {
    /// Names no call, since the slot at index 0 is never used.
    pub(crate) const NONE: Self = Self(NonZeroU64::new(1 << INDEX_BITS).unwrap());

    /// What `flag::TIMED` said at its open, without waiting for its slot.
    #[inline(always)]
    pub(super) fn is_timed(self) -> bool {
        self.bits() >> 63 != 0
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    #[inline(always)]
    pub(crate) fn bits(self) -> u64 {
        self.0.get()
    }

    #[inline(always)]
    pub(super) fn index(self) -> u32 {
        self.bits() as u32 % (1 << INDEX_BITS)
    }
}

/// Bits of [`Slot::flags`].
pub(super) mod flag {
    /// We time this call. A span that only another layer wants has a slot too, which leads its
    /// descendants to their nearest timed ancestor.
    pub const TIMED: u32 = 1 << 0;
    /// It is a span of our own subscriber, so we count the references to it.
    pub const REF_COUNTED: u32 = 1 << 1;
    /// Its call site has a field that we read.
    pub const FIELDS: u32 = 1 << 2;
    /// An ERROR event fell in it, a panic unwound through it, or its guard was marked.
    pub const FAILED: u32 = 1 << 3;
    /// Its `otel.status_code` is `error`. Unlike `FAILED`, a later value can take this back.
    pub const STATUS_ERROR: u32 = 1 << 4;
    /// It has labels whose series is to be found when it closes.
    pub const LABELS: u32 = 1 << 5;
    /// It may have declared work.
    pub const WORK: u32 = 1 << 6;
    /// A transfer took place inside it.
    pub const COPIES: u32 = 1 << 7;
    /// Its entries are timed on a device too. Without the feature, a test of this folds away.
    pub const ON_DEVICE: u32 = (cfg!(feature = "cuda") as u32) << 8;
    /// A loss of this kind has been counted for it.
    pub const CLOCK_FAULT: u32 = 1 << 9;
    pub const CLAMPED: u32 = 1 << 10;
    /// These two mean what the fields of a `TimelineCall` do.
    pub const INCOMPLETE: u32 = 1 << 11;
    pub const MERGED: u32 = 1 << 12;
    /// It was dropped before it finished.
    pub const CANCELLED: u32 = 1 << 13;
    /// Its end is known, so later entries are not part of it.
    pub const ENDED: u32 = 1 << 14;
    /// It is one of `PER_ENTRY`'s spans: not a call itself, but each outermost entry of it is.
    pub const PER_ENTRY: u32 = 1 << 15;
    /// It may have labels that are not its own fields.
    pub const MORE_LABELS: u32 = 1 << 16;
    /// Its call site has a field of `INHERIT`.
    pub const PASSES_LABELS_ON: u32 = 1 << 17;
    /// The thread that last left it is a label.
    pub const BY_THREAD: u32 = 1 << 18;
    /// It got another name after its open.
    pub const RENAMED: u32 = 1 << 19;
    /// Its `split_us` is in use.
    pub const SPLIT: u32 = 1 << 20;
    /// It has [`Notes`](crate::track::table::Notes): values of `FIELDS`, or marks.
    pub const NOTES: u32 = 1 << 21;
    /// A trace of every call is being taken.
    pub const CAPTURED: u32 = 1 << 22;
    /// Its entries read their threads' CPU time.
    pub const CPU: u32 = 1 << 23;
    /// A thread has entered it while another was inside, so its [`Guests`](super::Guests) are in use.
    pub const GUESTS: u32 = 1 << 24;
    /// The bits from here up count its exits on threads that had not entered it.
    pub const UNMATCHED_EXIT: u32 = 1 << 25;
    pub const UNMATCHED_EXITS: u32 = !(UNMATCHED_EXIT - 1);

    /// A call with none of these has succeeded.
    pub const UNSUCCESSFUL: u32 = FAILED | STATUS_ERROR | CANCELLED;
    /// A call with none of these has only the measures that all calls have.
    pub const HAS_RARE_MEASURE: u32 = ENDED | CPU;
    /// Those that give a close more to record.
    pub const SETTLED_AT_CLOSE: u32 = LABELS | MORE_LABELS | WORK | CAPTURED | HAS_RARE_MEASURE;
}

/// Times are in ticks. All zeros is a free slot, and there is no pointer in it, so the table can
/// hand its memory back to the OS while some thread still looks at it through a stale handle.
///
/// Any thread that holds a span may use its slot. Relaxed access is enough: whoever passes the span
/// between threads, or counts its references, orders those uses, and the close comes last. Any
/// other thread that writes to it must [visit](super::table::SlotTable::visit).
#[derive(Debug, Default)]
#[repr(C, align(128))]
pub(super) struct Slot {
    // Enter and exit touch only these, which fill one cache line.
    /// The bits of its call's handle while that is open, and otherwise 0.
    pub(super) handle: RelaxedU64,
    pub(super) flags: RelaxedU32,
    /// The number of the thread that made it, or that last entered it outside its parent.
    pub(super) thread: RelaxedU32,
    /// For a span that is not timed, the path of its nearest timed ancestor.
    pub(super) path: RelaxedU32,
    entries: RelaxedU8,
    pub(super) occupancy: Occupancy,
    /// 1 once a call may have been opened under it. Until then nothing can join its list of children.
    pub(super) may_have_children: RelaxedU8,
    /// The references that occupants have added, less those that they have dropped.
    pub(super) occupant_references: RelaxedU8,
    /// The bits of its nearest timed ancestor's handle, or 0. For a `PER_ENTRY` span, this and `path` are
    /// those of its latest entry.
    pub(super) parent: RelaxedU64,
    pub(super) created: RelaxedU64,
    /// 0 before the first exit.
    pub(super) last_exit: RelaxedU64,
    /// The busy and self times of its occupants. Those of its guests are added when it closes.
    pub(super) busy: RelaxedU64,
    pub(super) own: RelaxedU64,

    /// See `reference_count.rs`. For a `REF_COUNTED` span. An entry of a `PER_ENTRY` span has one, which whoever ends that entry takes.
    pub(super) references: RelaxedU64,
    /// Its [`Hold`](super::reference_count::Hold), if it is `REF_COUNTED`. For an entry of a `PER_ENTRY`
    /// span, the bits of that span's handle.
    pub(super) holds: RelaxedU64,
    /// If it has `MORE_LABELS`, the bits of the nearest span above it that passes labels on, or 0.
    pub(super) inherits_from: RelaxedU64,
    /// Its path with its labels, as far as that is known.
    pub(super) series: RelaxedU32,
    /// Its call site, and what it was opened under.
    pub(super) site: RelaxedU32,
    pub(super) under: RelaxedU32,
    split_us: [RelaxedU32; 3],

    // The rest is for `children.rs`.
    pub(super) children: RelaxedU64,
    pub(super) occupant_children: RelaxedU32,
    pub(super) next_sibling: RelaxedU32,
}

#[cfg(not(tracing_latency_loom))]
const _: () = assert!(size_of::<Slot>() == 128);

/// What the threads that enter a span while it is occupied add up. It lies apart from the slot, in
/// memory that most programs never touch, and is all zeros unless the slot has `GUESTS`.
#[derive(Debug, Default)]
#[repr(C, align(32))]
pub(super) struct Guests {
    /// How many are inside.
    pub(super) inside: RelaxedU32,
    pub(super) busy: RelaxedU64,
    pub(super) own: RelaxedU64,
    /// The latest exit that the occupant's store to the slot's `last_exit` may have overwritten.
    pub(super) last_exit: RelaxedU64,
}

impl Slot {
    #[inline(always)]
    pub(super) fn is_of(&self, call: Handle) -> bool {
        self.handle.get() == call.bits()
    }

    #[inline(always)]
    pub(super) fn has(&self, any_of: u32) -> bool {
        self.flags.get() & any_of != 0
    }

    /// Sets a flag. True unless it was set already.
    #[inline(always)]
    pub(super) fn raise(&self, flag: u32) -> bool {
        !self.has(flag) && self.flags.or(flag) & flag == 0
    }

    pub(super) fn set_flag(&self, flag: u32, on: bool) {
        _ = if on { self.flags.or(flag) } else { self.flags.and(!flag) };
    }

    #[inline(always)]
    pub(super) fn outcome(&self) -> Outcome {
        let has = |any_of| self.flags.get() & any_of != 0;
        match has(flag::UNSUCCESSFUL) {
            false => Outcome::Succeeded,
            true => Outcome::of(has(flag::FAILED | flag::STATUS_ERROR), true),
        }
    }

    #[inline(always)]
    pub(super) fn entries(&self) -> Entries {
        Entries(self.entries.get())
    }

    #[inline(always)]
    pub(super) fn set_entries(&self, entries: Entries) {
        self.entries.set(entries.0);
    }

    /// Notes that this thread enters it while its parent is not the innermost timed call.
    #[inline(always)]
    pub(super) fn note_entry_outside(&self, before: Entries, thread: u32) {
        self.set_entries(before.then_outside());
        self.thread.set(thread);
    }

    #[inline(always)]
    pub(super) fn unmatched_exits(&self) -> u16 {
        (self.flags.get() / flag::UNMATCHED_EXIT) as u16
    }

    pub(super) fn count_unmatched_exit(&self) {
        // The count skips zero when it wraps, since zero means that there has been none.
        if self.flags.add(flag::UNMATCHED_EXIT) >= flag::UNMATCHED_EXITS {
            self.flags.add(flag::UNMATCHED_EXIT);
        }
    }

    /// Keeps the latest exit of any thread. False if this is the first.
    #[inline(always)]
    pub(super) fn note_exit(&self, now: u64) -> bool {
        let before = self.last_exit.0.swap(now, Relaxed);
        if before > now {
            self.last_exit.0.fetch_max(before, Relaxed);
        }
        before != 0
    }

    /// The same with a plain store, which may overwrite a guest's. [`Guests`] has a copy of that.
    #[inline(always)]
    pub(super) fn note_occupants_exit(&self, now: u64) -> bool {
        let before = self.last_exit.get();
        // loom lets a later load see a swap that a store has overwritten, which no processor does.
        match cfg!(tracing_latency_loom) {
            true => _ = self.last_exit.0.swap(before.max(now), Relaxed),
            false => self.last_exit.set(before.max(now)),
        }
        before != 0
    }

    /// The microseconds of a [`Split`](crate::snapshot::Split) of its own time.
    #[inline]
    pub(super) fn split_us(&self) -> [u32; 3] {
        if self.has(flag::SPLIT) { self.split_us.each_ref().map(RelaxedU32::get) } else { [0; 3] }
    }

    /// Only one thread at a time may do this.
    pub(super) fn add_split(&self, more_us: [u32; 3]) {
        let sums = self.split_us().into_iter().zip(more_us).map(|(a, b)| a.saturating_add(b));
        self.split_us.iter().zip(sums).for_each(|(part, us)| part.set(us));
        self.raise(flag::SPLIT);
    }

    /// How many closed calls a `MERGED` slot stands for, and their wall time. They take the place of
    /// what only a single call needs.
    pub(super) fn merged(&self) -> (&RelaxedU32, &RelaxedU64) {
        (&self.site, &self.holds)
    }

    /// For a slot that no thread is inside of.
    #[inline(always)]
    pub(super) fn set_times(&self, last_exit: u64, busy: u64, own: u64) {
        self.last_exit.set(last_exit);
        self.busy.set(busy);
        self.own.set(own);
    }
}
