//! Splits a thread's long stretches into computing, sleeping and waiting for a CPU.
//!
//! A *stretch* lies between two of the thread's steps. Readings are at least a millisecond apart, so
//! the last one may be from a little before the stretch began. Whatever the thread could have done in
//! that lead is taken off, which makes each figure a lower bound.

use crate::clock::TickClock;
use crate::kernel::Usage;
use crate::record::LONG_NS;
use crate::runtimes::Found;
use crate::snapshot::Split;

/// The run queue is dear to read, so an idle thread does that only so often.
const RUN_QUEUE_EVERY_NS: u64 = 8 * LONG_NS;
/// But after it has found that it waited, it does so at each wake-up for this long.
const ALERT_NS: u64 = 2_000_000_000;

/// Times are in ticks unless they say otherwise.
#[derive(Debug, Default)]
pub(super) struct Gauge {
    /// A step at or after this tick takes a reading.
    pub(super) due: u64,
    pub(super) read_at: u64,
    pub(super) runtime: Option<Found>,
    pub(super) is_worker: bool,
    usage: Option<Usage>,
    run_queue_ns: u64,
    run_queue_read_at: u64,
    /// Since then it has been off its CPU for this long, perhaps in the run queue.
    unread_ns: u64,
    alert_until: u64,
}

impl Gauge {
    /// What the thread did from `start` to `now`. `inside` says whether it was in a call.
    pub(super) fn read(
        &mut self,
        start: u64,
        now: u64,
        inside: bool,
        clock: &TickClock,
    ) -> Option<Split> {
        let usage = clock.thread_usage()?;
        let Some(before) = self.usage.replace(usage) else {
            self.unread_ns = u64::MAX;
            return None;
        };
        let [period_ns, stretch_ns] =
            [self.read_at, start].map(|it| clock.ns(now.saturating_sub(it)));
        let (cpu_ns, lead_ns) =
            (usage.cpu_ns.saturating_sub(before.cpu_ns), period_ns - stretch_ns);
        let (off_ns, surely_off_ns) =
            (period_ns.saturating_sub(cpu_ns), stretch_ns.saturating_sub(cpu_ns));
        let computing_ns = cpu_ns.saturating_sub(lead_ns).min(stretch_ns);
        let slept = usage.sleeps != before.sleeps;
        let is_worth_reading = inside
            || now < self.alert_until
            || clock.ns(now.saturating_sub(self.run_queue_read_at)) >= RUN_QUEUE_EVERY_NS;
        let wanted = slept && surely_off_ns >= LONG_NS / 2 && is_worth_reading;
        let Some(total_ns) = wanted.then(|| clock.thread_run_queue_ns()).flatten() else {
            self.unread_ns = self.unread_ns.saturating_add(off_ns);
            // With no sleep, it was preempted, or the hypervisor took its CPU.
            let starved_ns = if slept { 0 } else { surely_off_ns };
            return Some(Split { computing_ns, blocked_ns: 0, starved_ns });
        };
        let queued_ns =
            total_ns.saturating_sub(std::mem::replace(&mut self.run_queue_ns, total_ns));
        let earlier_ns = std::mem::take(&mut self.unread_ns).saturating_add(lead_ns.min(off_ns));
        self.run_queue_read_at = now;
        if queued_ns >= LONG_NS {
            self.alert_until = now.saturating_add(clock.ticks(ALERT_NS));
        }
        let starved_ns = queued_ns.saturating_sub(earlier_ns).min(surely_off_ns);
        Some(Split {
            computing_ns,
            blocked_ns: surely_off_ns.saturating_sub(queued_ns),
            starved_ns,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ManualClock;

    #[test]
    fn no_figure_is_ever_too_high_and_with_a_short_lead_none_is_far_off() {
        let (manual, mut random) = (ManualClock::new(), fastrand::Rng::with_seed(1));
        let (clock, mut gauge) = (TickClock::start(&manual.clone().into()), Gauge::default());
        let mut spend = |most_ns: u64| {
            let split =
                Split::default().map(|_| if random.bool() { random.u64(..most_ns) } else { 0 });
            manual.spend(split);
            split
        };
        let (mut all_true, mut all_found) = (Split::default(), Split::default());
        for _ in 0..2000 {
            spend(LONG_NS / 3);
            let (start, truth) = (clock.now(), spend(50 * LONG_NS));
            let found = gauge.read(start, clock.now(), true, &clock).unwrap_or_default();
            gauge.read_at = clock.now();
            let mut both = found.to_array().into_iter().zip(truth.to_array());
            assert!(both.all(|(found, truth)| found <= truth), "{found:?} of {truth:?}");
            all_true.merge(truth);
            all_found.merge(found);
        }
        let mut both = all_found.to_array().into_iter().zip(all_true.to_array());
        assert!(both.all(|(found, truth)| found > truth / 2), "{all_found:?} of {all_true:?}");
    }
}
