//! Calls outside the call tree: timers, and durations measured elsewhere. They take no slot.

use std::num::NonZeroU64;
use std::time::Duration;

use super::labels::timer_series;
use super::local::this_thread;
use super::slot::flag;
use super::state::{Naming, Parent, ThreadState};
use super::tracker::Tracker;
use super::work::mark_copies;
use crate::Loss;
use crate::record::{Call, Declared, Inside, Outcome, Sample, SeriesId, Under};

impl Tracker {
    /// Gives the timer's path and its first tick. No tick is 0, so both fit in registers.
    #[inline(always)]
    pub(crate) fn start_timer(&self, name: Naming<'_>) -> Option<(SeriesId, NonZeroU64)> {
        let now = NonZeroU64::new(self.store.clock.now())?;
        let thread = &mut *this_thread(self)?;
        let path =
            Some(thread.named_path(self, name, Under::DETACHED)).filter(|it| it.flags != 0)?;
        let path = self.store.admit(path.placement);
        thread.record(self, path, Sample::Started);
        Some((path, now))
    }

    #[inline(never)]
    pub(crate) fn stop_timer(
        &self,
        path: SeriesId,
        start: u64,
        failed: bool,
        work: Option<&Declared>,
    ) -> Option<()> {
        let end = self.store.clock.now();
        let thread = &mut *this_thread(self)?;
        let outcome = Outcome::of(failed, thread.drops.cancels(start));
        let ticks = end.checked_sub(start).unwrap_or_else(|| {
            self.store.lose(Loss::ClockFault);
            0
        });
        self.complete(thread, path, end, self.store.clock.ns(ticks), outcome, work);
        Some(())
    }

    pub(crate) fn record_duration(
        &self,
        name: &str,
        duration: Duration,
        outcome: Outcome,
        work: Option<&Declared>,
    ) -> Option<()> {
        let (path, now) = self.start_timer(Naming::AtRunTime(name))?;
        let wall_ns = u64::try_from(duration.as_nanos()).unwrap_or_else(|_| {
            self.store.lose(Loss::Clamped);
            u64::MAX
        });
        self.complete(&mut *this_thread(self)?, path, now.get(), wall_ns, outcome, work);
        Some(())
    }

    #[inline(always)]
    fn complete(
        &self,
        thread: &mut ThreadState,
        path: SeriesId,
        end: u64,
        wall_ns: u64,
        outcome: Outcome,
        work: Option<&Declared>,
    ) {
        let has_labels = thread.rules.flags & flag::MORE_LABELS != 0;
        let series = if has_labels { timer_series(self, thread, path) } else { path };
        let inside = Inside::SelfNs(0);
        thread.record(self, path, Sample::Call(Call { series, end, wall_ns, inside, outcome }));
        if let Some(work) = work {
            if work.shape.is_transfer() {
                mark_copies(&self.slots, thread.ancestor(self, Parent::Current).call);
            }
            if work.shape.is_work() {
                thread.record(
                    self,
                    path,
                    Sample::Work { wall_ns, work: work.failed_if(outcome != Outcome::Succeeded) },
                );
            }
        }
        thread.drain_if_due(self);
    }
}
