//! The samples of one series, divided by time.
//!
//! New samples are added in one place. About once a second, and at the end of each interval, a *cut*
//! takes them out as one delta. That delta is added to the current interval, and a copy goes into a
//! slice of the history. The totals are not stored: they are the sum of the three parts of [`Periods`].

use super::moved::Moved;
use super::reservoir::{Reservoir, Room};
use super::stats::SeriesStats;
use crate::clock::TickClock;
use crate::histogram::Geometry;
use crate::snapshot::Cell;

/// Histograms of up to this size keep their precision, since their series has reserved as much.
const SMALL_BYTES: usize = 1024;

/// Which samples to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Period {
    /// The current interval up to the last cut. Reading it ends it.
    Interval,
    /// The intervals that have ended since the last reset.
    Earlier,
    /// Everything since the last reset.
    Total,
}

/// Each sample since the last reset is in exactly one of the first three fields.
#[derive(Debug)]
pub(super) struct Periods {
    /// Since the last cut.
    pub(super) current: SeriesStats,
    /// The current interval up to that cut.
    pub(super) interval: Option<Box<SeriesStats>>,
    /// The intervals that have ended.
    earlier: Option<Box<SeriesStats>>,
    /// Calls that started less calls that completed, from before the last cut.
    unfinished_before_cut: i64,
    pub(super) is_coarsened: bool,
    /// Whether a snapshot of the totals has had any of the samples, so that metrics may have too.
    pub(super) was_shown: bool,
    pub(super) moved: Option<Box<Moved>>,
}

impl Periods {
    pub(super) fn new(geometry: Geometry, unfinished_before_cut: i64) -> Self {
        let current = SeriesStats::new(geometry);
        let (interval, earlier, is_coarsened, was_shown, moved) = Default::default();
        Self { current, interval, earlier, unfinished_before_cut, is_coarsened, was_shown, moved }
    }

    /// Oldest first.
    #[inline]
    pub(super) fn parts(&mut self) -> impl Iterator<Item = &mut SeriesStats> {
        let Self { current, interval, earlier, .. } = self;
        [earlier.as_deref_mut(), interval.as_deref_mut(), Some(current)].into_iter().flatten()
    }

    /// Moves the samples since the last cut into the interval, and gives them, if there are any. The
    /// calls that have yet to be described wait for a later cut.
    pub(super) fn cut(&mut self, room: Room, clock: &TickClock) -> Option<SeriesStats> {
        let mut delta = (self.current.activity() > 0).then(|| self.current.take())?;
        self.current.exemplars = delta.exemplars.take_undescribed();
        self.unfinished_before_cut += delta.unfinished();
        part_of(&mut self.interval, &self.current).merge_within(room, &delta, clock);
        Some(delta)
    }

    /// Copies of a period's parts, which the caller can add up with no lock held.
    pub(super) fn read(&mut self, period: Period, clock: &TickClock) -> Vec<SeriesStats> {
        match period {
            Period::Interval => {
                let ended = self.interval.take().map(|mut ended| ended.copy());
                ended
                    .iter()
                    .for_each(|it| part_of(&mut self.earlier, &self.current).merge(it, clock));
                Vec::from_iter(ended)
            }
            Period::Earlier => self.earlier.iter_mut().map(|it| it.copy()).collect(),
            Period::Total => {
                self.parts().filter(|it| it.activity() > 0).map(SeriesStats::copy).collect()
            }
        }
    }

    /// Adds each part of another series to the same part of this one.
    pub(super) fn absorb(&mut self, mut other: Self, clock: &TickClock) {
        self.unfinished_before_cut += other.unfinished_before_cut;
        let older = [(&mut self.earlier, other.earlier), (&mut self.interval, other.interval)];
        for (own, more) in older {
            more.into_iter()
                .for_each(|mut more| part_of(own, &self.current).merge(&more.copy(), clock));
        }
        self.current.merge(&other.current.copy(), clock);
    }

    /// All samples, without labels.
    pub(super) fn cell(&mut self) -> Cell {
        let cells = Vec::from_iter(self.parts().map(SeriesStats::cell));
        Cell::merged(&Vec::from_iter(&cells))
    }

    pub(super) fn is_empty(&mut self) -> bool {
        self.parts().all(|stats| stats.activity() == 0)
    }

    /// How many more calls have ever started than completed.
    pub(super) fn unfinished(&self) -> i64 {
        self.unfinished_before_cut + self.current.unfinished()
    }

    pub(super) fn reservoirs(&mut self) -> impl Iterator<Item = &mut Reservoir> {
        self.parts().map(|stats| &mut stats.exemplars)
    }

    /// Drops the tail totals, or else the recent calls and the tallies, if together they take over `fair_bytes`.
    pub(super) fn drop_detail(&mut self, fair_bytes: usize) -> bool {
        let too_large = self.parts().map(|it| it.detail_bytes()).sum::<usize>() > fair_bytes;
        let has_tail = self.parts().any(|stats| !stats.tail.is_empty());
        for stats in self.parts().filter(|_| too_large) {
            stats.tail = Default::default();
            if !has_tail {
                (stats.recent, stats.tallies) = Default::default();
            }
        }
        too_large
    }

    /// Drops one of the kept calls, if they take over `fair_bytes`.
    pub(super) fn thin_evidence(&mut self, fair_bytes: usize) -> bool {
        self.reservoirs().max_by_key(|it| it.evidence_bytes()).is_some_and(|it| it.thin(fair_bytes))
    }

    /// Lowers the precision to `geometry`, unless it is that low or they are too few to gain by it.
    pub(super) fn coarsen(&mut self, geometry: Geometry) -> bool {
        let bytes = self.parts().map(|stats| stats.histogram_bytes()).sum::<usize>();
        let gains = bytes > SMALL_BYTES && geometry < self.current.geometry();
        if gains {
            for stats in self.parts() {
                stats.for_each_histogram(|histogram| histogram.coarsen(geometry));
            }
            self.moved.iter_mut().for_each(|it| it.coarsen(geometry));
            self.is_coarsened = true;
        }
        gains
    }
}

/// One of the older parts, which is made with the precision of the current one if it is missing.
fn part_of<'a>(
    part: &'a mut Option<Box<SeriesStats>>,
    current: &SeriesStats,
) -> &'a mut SeriesStats {
    part.get_or_insert_with(|| Box::new(SeriesStats::new(current.geometry())))
}
