//! The latest calls of a path.

use crate::clock::TickClock;
use crate::snapshot::RECENT_CALLS;

/// The last tick and the wall nanoseconds of the latest calls.
#[derive(Debug, Clone, Default)]
pub(super) struct Recent {
    /// A ring, once it is full.
    calls: Vec<(u64, u64)>,
    /// Where the next call goes. Once the ring is full, that is where the oldest is.
    next: usize,
    latest_end: u64,
}

impl Recent {
    #[inline(always)]
    pub(super) fn add(&mut self, end: u64, wall_ns: u64, clock: &TickClock) {
        match self.calls.get_mut(self.next).filter(|_| end >= self.latest_end) {
            Some(oldest) => {
                (*oldest, self.latest_end) = ((end, wall_ns), end);
                self.next = if self.next + 1 == RECENT_CALLS { 0 } else { self.next + 1 };
            }
            None => self.insert(end, wall_ns, clock),
        }
    }

    /// The slow way, for while the ring is not full, and for a call that ended before the latest
    /// one did: it closed late, or comes from another thread.
    #[cold]
    #[inline(never)]
    fn insert(&mut self, mut end: u64, wall_ns: u64, clock: &TickClock) {
        // The ring is emptied every second, so that of a seldom used path never gets full.
        if end >= self.latest_end && self.next == self.calls.len() {
            self.calls.push((end, wall_ns));
            (self.next, self.latest_end) = (self.calls.len() % RECENT_CALLS, end);
            return;
        }
        self.calls.rotate_left(self.next);
        if end < self.latest_end {
            // Calls from before the clock went back would otherwise stay the latest for good.
            let now = clock.now();
            if self.latest_end > now {
                self.calls.iter_mut().for_each(|(end, _)| *end = 0);
            }
            end = if end > now { 0 } else { end };
        }
        self.calls.insert(self.calls.partition_point(|&(other, _)| other <= end), (end, wall_ns));
        if self.calls.len() > RECENT_CALLS {
            self.calls.remove(0);
        }
        self.next = self.calls.len() % RECENT_CALLS;
        self.latest_end = self.calls.last().map_or(0, |&(end, _)| end);
    }

    /// An empty ring with room for as many calls as this has.
    pub(super) fn emptied(&self) -> Self {
        Self { calls: Vec::with_capacity(self.calls.len()), ..Self::default() }
    }

    pub(super) fn merge(&mut self, other: &Self, clock: &TickClock) {
        other.iter().for_each(|(end, wall_ns)| self.add(end, wall_ns, clock));
    }

    /// Oldest first.
    pub(super) fn iter(&self) -> impl Iterator<Item = (u64, u64)> {
        self.calls[self.next..].iter().chain(&self.calls[..self.next]).copied()
    }

    /// Like [`Self::iter`]. But if the clock has gone back since these calls, they end at tick 0,
    /// so that they sort before the calls that other paths have had since.
    pub(super) fn as_of(&self, now: u64) -> impl Iterator<Item = (u64, u64)> {
        self.iter()
            .map(move |(end, wall_ns)| (if self.latest_end > now { 0 } else { end }, wall_ns))
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.calls.capacity() * size_of::<(u64, u64)>()
    }
}
