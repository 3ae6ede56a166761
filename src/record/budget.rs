//! Shares out `MAX_MEMORY`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

use super::reservoir::Room;

/// Timelines wait in the slot table, which has 256 MiB. The rest of that is for open calls.
const MOST_FOR_TIMELINES: usize = 32 << 20;

/// What memory is used for. All but `Series` can be done without.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Use {
    /// The store's series, with their histograms and work.
    Series,
    /// The store's recent calls and tail totals.
    Detail,
    /// The series that threads keep for themselves.
    HotSeries,
    /// What threads remember of the catalog.
    Caches,
    /// Closed calls that wait for their parent to close.
    Timelines,
    /// Examples, the timelines of the slowest calls, and what went on around them.
    Evidence,
    /// The last hour.
    History,
}

/// Relaxed throughout: the totals guard no other data, and may lag a little.
#[derive(Debug)]
pub(crate) struct Budget {
    limit: usize,
    /// Signed, since one thread may give back what another has not yet charged.
    used: [AtomicIsize; 7],
    /// For lasting series, and for those that only temporary filters have made.
    reserved: [AtomicUsize; 2],
}

impl Budget {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, used: Default::default(), reserved: Default::default() }
    }

    fn sixteenths(&self, count: usize) -> usize {
        self.limit / 16 * count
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

    /// What each use may keep however short memory is, so that none of them stops working.
    pub(super) fn floor(&self) -> usize {
        self.sixteenths(1)
    }

    /// Whether a use that can be done without may take this much more.
    pub(crate) fn allows(&self, what: Use, more: usize) -> bool {
        let wanted = self.used(what) + more;
        let ceiling = match what {
            Use::HotSeries => self.sixteenths(8),
            Use::Timelines if wanted > MOST_FOR_TIMELINES => return false,
            _ => self.sixteenths(2),
        };
        wanted <= self.floor() || (wanted <= ceiling && self.total() + more <= self.sixteenths(12))
    }

    pub(super) fn room_for_evidence(&self) -> Room {
        match self.allows(Use::Evidence, 0) && !(self.is_short() && self.has_much_evidence()) {
            true if self.used(Use::Evidence) < self.floor() / 4 * 3 => Room::Plenty,
            true => Room::Little,
            false => Room::None,
        }
    }

    /// It takes only what nothing else needs, but for a little.
    pub(super) fn room_for_history(&self) -> usize {
        let others = self.total().saturating_sub(self.used(Use::History));
        self.sixteenths(11).saturating_sub(others).clamp(self.floor() / 2, self.sixteenths(2))
    }

    /// Whether there is more than may stay when memory is short.
    pub(super) fn has_much_evidence(&self) -> bool {
        self.used(Use::Evidence) > self.floor() / 2
    }

    pub(super) fn is_above_floor(&self, what: Use) -> bool {
        self.used(what) > self.floor()
    }

    /// Whether something must shrink. The rest is for the allocator, and for growth meanwhile.
    pub(super) fn is_short(&self) -> bool {
        self.total() > self.sixteenths(13)
    }

    pub(super) fn is_nearly_spent(&self) -> bool {
        self.total() > self.sixteenths(14)
    }

    /// Whether a new series can be promised what it will take at the lowest precision. Admitting by
    /// that, and not by what is in use, makes the order in which series arrive irrelevant.
    pub(super) fn can_reserve(&self, bytes: usize, is_temporary: bool) -> bool {
        let most = self.sixteenths(if is_temporary { 2 } else { 10 });
        self.reserved[usize::from(is_temporary)].load(Relaxed) + bytes <= most
    }

    pub(super) fn reserve(&self, bytes: usize, is_temporary: bool) {
        self.reserved[usize::from(is_temporary)].fetch_add(bytes, Relaxed);
    }

    /// Gives back what a label set had reserved.
    pub(super) fn release(&self, bytes: usize) {
        self.reserved[0].fetch_sub(bytes, Relaxed);
    }
}
