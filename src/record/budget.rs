//! Shares out `MAX_MEMORY`, and says what gives way when it runs short.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use super::reservoir::Room;

/// What memory is used for. Each has its row in [`SHARES`], in the same order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Use {
    /// The last hour. It fits itself into its room at each cut.
    History,
    /// What threads remember of the catalog.
    Caches,
    /// Closed calls that wait for their parent to close.
    Timelines,
    /// The series that threads keep for themselves.
    HotSeries,
    /// The store's recent calls and tail totals.
    Detail,
    /// Examples, the timelines of the slowest calls, and what went on around them.
    Evidence,
    /// The store's series, with their histograms and work. They give way by losing precision.
    Series,
}

/// What one use may have, in parts of the limit, which has [`WHOLE`] of them.
struct Share {
    what: Use,
    /// It may have this much however short memory is, so that it never stops working.
    assured: usize,
    /// It may grow to `max`, as long as all uses together have no more than `total`.
    max: usize,
    total: usize,
    /// When memory is short, [`make_room`](super::make_room) shrinks it to this. `None` for a use that
    /// is soon given back anyway.
    shrinks_to: Option<usize>,
}

const WHOLE: usize = 32;
/// Above this, something must shrink. The rest is for the allocator, and for growth meanwhile.
const SHORT: usize = 26;
const NEARLY_SPENT: usize = 28;
/// What may be promised to series, and to those that only temporary filters have made.
const RESERVABLE: [usize; 2] = [20, 4];

/// In the order in which they give way.
#[rustfmt::skip]
const SHARES: [Share; 7] = [
    Share { what: Use::History,   assured: 1,     max: 4,     total: 22,    shrinks_to: None },
    Share { what: Use::Caches,    assured: 2,     max: 4,     total: 24,    shrinks_to: None },
    Share { what: Use::Timelines, assured: 2,     max: 4,     total: 24,    shrinks_to: None },
    Share { what: Use::HotSeries, assured: 2,     max: 16,    total: 24,    shrinks_to: Some(2) },
    Share { what: Use::Detail,    assured: 2,     max: WHOLE, total: SHORT, shrinks_to: Some(2) },
    Share { what: Use::Evidence,  assured: 2,     max: 4,     total: 24,    shrinks_to: Some(1) },
    Share { what: Use::Series,    assured: WHOLE, max: WHOLE, total: WHOLE, shrinks_to: Some(0) },
];

/// Timelines wait in the slot table, which has 256 MiB. The rest of that is for open calls.
const MAX_TIMELINE_BYTES: usize = 32 << 20;

/// Relaxed throughout: the totals guard no other data, and may lag a little.
#[derive(Debug, Default)]
pub(crate) struct Budget {
    part_bytes: usize,
    /// Signed, since one thread may give back what another has not yet charged.
    used: [AtomicIsize; SHARES.len()],
    /// In the order of [`RESERVABLE`].
    reserved: [AtomicUsize; 2],
    pub(super) turns: Turns,
}

/// Where [`make_room`](super::make_room) goes on from. A turn that is skipped or taken twice does no harm.
#[derive(Debug, Default)]
pub(super) struct Turns {
    /// For each use, the thread or series to visit next.
    pub(super) next: [AtomicUsize; SHARES.len()],
    /// The last turn that found a series with three digits.
    pub(super) last_at_three_digits: AtomicUsize,
    /// How many searches in a row have found nothing to shrink.
    pub(super) failures: AtomicUsize,
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { part_bytes: limit / WHOLE, ..Self::default() }
    }

    fn used(&self, what: Use) -> usize {
        self.used[what as usize].load(Relaxed).max(0) as usize
    }

    fn total(&self) -> usize {
        self.used.iter().map(|used| used.load(Relaxed)).sum::<isize>().max(0) as usize
    }

    /// Records that memory was taken, or with a negative number, given back.
    pub(crate) fn charge(&self, what: Use, bytes: isize) {
        self.used[what as usize].fetch_add(bytes, Relaxed);
    }

    /// Records that something which was `charged` so many bytes has `now` this many.
    #[inline]
    pub(crate) fn recharge(&self, what: Use, charged: &mut usize, now: usize) {
        if now != *charged {
            self.charge(what, now as isize - std::mem::replace(charged, now) as isize);
        }
    }

    /// How many bytes a use may have now, beside what the others have.
    pub(super) fn room(&self, what: Use) -> usize {
        let Share { assured, max, total, .. } = SHARES[what as usize];
        let [assured, max, total] = [assured, max, total].map(|parts| parts * self.part_bytes);
        let others = self.total().saturating_sub(self.used(what));
        let room = total.saturating_sub(others).clamp(assured, max);
        if what == Use::Timelines { room.min(MAX_TIMELINE_BYTES) } else { room }
    }

    /// Whether a use may take this much more.
    pub(crate) fn allows(&self, what: Use, more: usize) -> bool {
        self.used(what) + more <= self.room(what)
    }

    /// Calls are kept more sparingly once they have three quarters of what is assured to them.
    pub(super) fn room_for_evidence(&self) -> Room {
        let must_shrink =
            self.is_short() && self.must_give_way().any(|(it, _)| it == Use::Evidence);
        let assured = SHARES[Use::Evidence as usize].assured * self.part_bytes;
        match self.allows(Use::Evidence, 0) && !must_shrink {
            true if self.used(Use::Evidence) < assured / 4 * 3 => Room::Plenty,
            true => Room::Little,
            false => Room::None,
        }
    }

    /// The uses that have more than they may keep when memory is short, in the order in which they
    /// give way. With each, the bytes that it may keep.
    pub(super) fn must_give_way(&self) -> impl Iterator<Item = (Use, usize)> {
        let kept = SHARES.iter().filter_map(|it| Some((it.what, it.shrinks_to? * self.part_bytes)));
        kept.filter(|&(what, bytes)| self.used(what) > bytes)
    }

    pub(super) fn is_short(&self) -> bool {
        self.total() > SHORT * self.part_bytes
    }

    pub(super) fn is_nearly_spent(&self) -> bool {
        self.total() > NEARLY_SPENT * self.part_bytes
    }

    /// Whether a new series can be promised what it will take at the lowest precision. Admitting by
    /// that, and not by what is in use, makes the order in which series arrive irrelevant.
    pub(super) fn can_reserve(&self, bytes: usize, is_temporary: bool) -> bool {
        let pool = usize::from(is_temporary);
        self.reserved[pool].load(Relaxed) + bytes <= RESERVABLE[pool] * self.part_bytes
    }

    pub(super) fn reserve(&self, bytes: usize, is_temporary: bool) {
        self.reserved[usize::from(is_temporary)].fetch_add(bytes, Relaxed);
    }

    /// Gives back what a label set had reserved.
    pub(super) fn release(&self, bytes: usize) {
        self.reserved[0].fetch_sub(bytes, Relaxed);
    }
}

#[test]
fn each_use_has_its_own_row() {
    assert!(SHARES.iter().map(|share| share.what as usize).eq(0..SHARES.len()));
}
