//! Splits the long gaps between a thread's span events into computing, sleeping and waiting for a CPU.
//!
//! Linux gives only totals, so a gap is measured from a reading at its end and the last one before it.
//! That one is from a little before the gap began. Whatever the thread could have done in this *lead*
//! is taken off, which makes each figure a lower bound.
//!
//! A thread that has just woken up has cold caches, and a reading then costs it many times what a span
//! does. A busy thread would spend 0.3% of its time on them. So both skip most readings, until one shows
//! that they are of use.

use crate::clock::TickClock;
use crate::kernel::Usage;
use crate::record::LONG_NS;
use crate::runtimes::Found;
use crate::snapshot::Split;

/// A thread that mostly sleeps reads its CPU time this often. That is the longest lead.
const IDLE_USAGE_EVERY_NS: u64 = 8 * LONG_NS;
/// Any other thread reads it this often, and after each long gap.
const BUSY_USAGE_EVERY_NS: u64 = 4 * LONG_NS;
/// After a long gap inside a call, a thread skips no reading for this long, to be ready for the next.
const EXPECT_LONG_CALLS_NS: u64 = 600_000_000_000;

/// The time in the run queue costs far more, since it comes from a file. Outside calls it is read
/// this often, and after a gap so long that the cost is about a thousandth of it.
const RUN_QUEUE_EVERY_NS: u64 = 64 * LONG_NS;
const RUN_QUEUE_AFTER_GAP_NS: u64 = 16 * LONG_NS;
/// If that shows a wait of this length or more, it is read at each wake-up for a while: so many times
/// as long as the wait, up to a limit.
const NOTABLE_WAIT_NS: u64 = 4 * LONG_NS;
const EXPECT_WAITS_FACTOR: u64 = 500;
const EXPECT_WAITS_MAX_NS: u64 = 60_000_000_000;

/// Times are in ticks unless they say otherwise.
#[derive(Debug, Default)]
pub(super) struct Gauge {
    /// A span event at or after this tick takes a reading, or decides to skip it.
    pub(super) due: u64,
    /// When that last happened.
    pub(super) read_at: u64,
    pub(super) runtime: Option<Found>,
    usage: Option<Usage>,
    usage_read_at: u64,
    /// Whether the thread slept for most of the time between its last two readings.
    is_idle: bool,
    expects_long_calls_until: u64,
    /// `None` until that matters.
    has_run_queue: Option<bool>,
    run_queue_ns: u64,
    run_queue_read_at: u64,
    /// Since then it has been off its CPU for this long, perhaps in the run queue.
    unread_ns: u64,
    expects_waits_until: u64,
}

impl Gauge {
    /// What the thread did from `start` to `now`, if that is known. `inside` says whether it was in a call.
    pub(super) fn read(
        &mut self,
        start: u64,
        now: u64,
        inside: bool,
        clock: &TickClock,
    ) -> Option<Split> {
        let ns_since = |tick| clock.ns(now.saturating_sub(tick));
        let gap_ns = ns_since(start);
        let period_ns = ns_since(self.usage_read_at).max(gap_ns);
        if inside && gap_ns >= LONG_NS / 2 {
            self.expects_long_calls_until = now.saturating_add(clock.ticks(EXPECT_LONG_CALLS_NS));
        }
        let expects_nothing = now >= self.expects_long_calls_until.max(self.expects_waits_until);
        let can_wait = match self.is_idle {
            true => period_ns < IDLE_USAGE_EVERY_NS,
            false => period_ns < BUSY_USAGE_EVERY_NS && gap_ns < LONG_NS / 2,
        };
        if expects_nothing && can_wait && self.usage.is_some() {
            return None;
        }

        let usage = clock.thread_usage()?;
        self.usage_read_at = now;
        let Some(before) = self.usage.replace(usage) else {
            self.unread_ns = u64::MAX;
            return None;
        };
        let (cpu_ns, lead_ns) = (usage.cpu_ns.saturating_sub(before.cpu_ns), period_ns - gap_ns);
        let (off_ns, surely_off_ns) =
            (period_ns.saturating_sub(cpu_ns), gap_ns.saturating_sub(cpu_ns));
        let computing_ns = cpu_ns.saturating_sub(lead_ns).min(gap_ns);
        let slept = usage.sleeps != before.sleeps;
        self.is_idle = slept && off_ns > cpu_ns;
        if !slept && off_ns >= LONG_NS / 2 {
            // It lost its CPU, and a long lead would hide the next time too.
            let until = next_wait_expected_by(now, off_ns, clock);
            self.expects_long_calls_until = self.expects_long_calls_until.max(until);
        }

        let is_worth_reading = inside
            || now < self.expects_waits_until
            || gap_ns >= RUN_QUEUE_AFTER_GAP_NS
            || ns_since(self.run_queue_read_at) >= RUN_QUEUE_EVERY_NS;
        let wanted = slept && surely_off_ns >= LONG_NS / 2 && is_worth_reading;
        let Some(queued_ns) = wanted.then(|| self.read_run_queue(now, clock)).flatten() else {
            self.unread_ns = self.unread_ns.saturating_add(off_ns);
            // With no sleep, it was preempted, or the hypervisor took its CPU. But a sandbox that has no
            // run queue to show, such as gVisor, counts no sleeps either.
            let mut has_run_queue =
                || *self.has_run_queue.get_or_insert_with(|| clock.thread_run_queue_ns().is_some());
            let starved_ns = if !slept && surely_off_ns >= LONG_NS / 2 && has_run_queue() {
                surely_off_ns
            } else {
                0
            };
            return Some(Split { computing_ns, blocked_ns: 0, starved_ns });
        };
        let earlier_ns = std::mem::take(&mut self.unread_ns).saturating_add(lead_ns.min(off_ns));
        Some(Split {
            computing_ns,
            blocked_ns: surely_off_ns.saturating_sub(queued_ns),
            starved_ns: queued_ns.saturating_sub(earlier_ns).min(surely_off_ns),
        })
    }

    /// How long the thread has waited for a CPU since this was last read.
    fn read_run_queue(&mut self, now: u64, clock: &TickClock) -> Option<u64> {
        let total_ns = clock.thread_run_queue_ns()?;
        let queued_ns = total_ns.saturating_sub(self.run_queue_ns);
        (self.run_queue_ns, self.run_queue_read_at) = (total_ns, now);
        if queued_ns >= NOTABLE_WAIT_NS {
            let until = next_wait_expected_by(now, queued_ns, clock);
            self.expects_waits_until = self.expects_waits_until.max(until);
        }
        Some(queued_ns)
    }
}

fn next_wait_expected_by(now: u64, wait_ns: u64, clock: &TickClock) -> u64 {
    let for_ns = wait_ns.saturating_mul(EXPECT_WAITS_FACTOR).min(EXPECT_WAITS_MAX_NS);
    now.saturating_add(clock.ticks(for_ns))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ManualClock;

    const MS: u64 = 1_000_000;

    struct Thread {
        manual: ManualClock,
        clock: TickClock,
        gauge: Gauge,
    }

    impl Thread {
        fn new() -> Self {
            let manual = ManualClock::new();
            Self {
                clock: TickClock::start(&manual.clone().into()),
                manual,
                gauge: Gauge::default(),
            }
        }

        /// Computes, sleeps and waits for a CPU for so long. Gives what the gauge finds of each.
        fn gap(&mut self, inside: bool, ns: [u64; 3]) -> [u64; 3] {
            let start = self.clock.now();
            self.manual.spend(Split::from_array(ns));
            let found = self.gauge.read(start, self.clock.now(), inside, &self.clock);
            found.unwrap_or_default().to_array()
        }

        /// Sleeps for 2 ms so many times. Gives how often it read its usage, and the run queue.
        fn idle(&mut self, times: usize) -> [usize; 2] {
            let mut readings = [0; 2];
            for _ in 0..times {
                self.gap(false, [0, 2 * MS, 0]);
                readings[0] += usize::from(self.gauge.usage_read_at == self.clock.now());
                readings[1] += usize::from(self.gauge.run_queue_read_at == self.clock.now());
            }
            readings
        }

        fn settled() -> Self {
            let mut thread = Self::new();
            thread.idle(64);
            thread
        }
    }

    #[test]
    fn no_figure_is_ever_too_high_and_with_a_short_lead_none_is_far_off() {
        let (mut thread, mut random) = (Thread::new(), fastrand::Rng::with_seed(1));
        let mut up_to =
            |ns: u64| [(); 3].map(|()| if random.bool() { random.u64(..ns) } else { 0 });
        let (mut all_true, mut all_found) = ([0; 3], [0; 3]);
        for _ in 0..2000 {
            thread.manual.spend(Split::from_array(up_to(MS / 3)));
            let truth = up_to(50 * MS);
            let found = thread.gap(true, truth);
            for at in 0..3 {
                assert!(found[at] <= truth[at], "{found:?} of {truth:?}");
                all_true[at] += truth[at];
                all_found[at] += found[at];
            }
        }
        assert!((0..3).all(|at| all_found[at] > all_true[at] / 2), "{all_found:?} of {all_true:?}");
    }

    #[test]
    fn no_figure_is_too_high_after_skipped_readings() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut thread = Thread::settled();
            for _ in 0..20 {
                let truth = [3 * MS, 6 * MS, 3 * MS].map(|ns| random.u64(..ns) * random.u64(..2));
                let found = thread.gap(random.u8(..10) == 0, truth);
                assert!((0..3).all(|at| found[at] <= truth[at]), "{found:?} of {truth:?}");
            }
        }
    }

    #[test]
    fn an_idle_thread_skips_most_readings() {
        assert_eq!(Thread::settled().idle(320), [80, 10]);
    }

    #[test]
    fn a_first_long_call_is_mostly_explained_and_later_ones_wholly() {
        let mut thread = Thread::settled();
        assert!(thread.gap(true, [50 * MS, 0, 0])[0] >= 42 * MS);
        for truth in [[2 * MS, 0, 0], [0, 2 * MS, 0], [MS, 0, 3 * MS]] {
            thread.idle(1001);
            assert_eq!(thread.gap(true, truth), truth);
        }
        thread.gap(false, [0, EXPECT_LONG_CALLS_NS, 0]);
        assert_eq!(thread.idle(320), [80, 10]);
    }

    #[test]
    fn once_a_wake_up_has_waited_for_a_cpu_the_next_waits_are_found_whole() {
        let mut thread = Thread::settled();
        thread.gap(false, [0, 2 * MS, 6 * MS]);
        thread.idle(500);
        assert_eq!(thread.gap(false, [0, 2 * MS, 6 * MS]), [0, 2 * MS, 6 * MS]);
        thread.idle(1500);
        assert_eq!(thread.idle(320), [80, 10]);
    }

    #[test]
    fn a_busy_thread_skips_most_readings_until_its_first_long_gap_in_a_call() {
        let readings = |thread: &mut Thread, times| {
            let has_read = |_: &usize| {
                thread.manual.spend(Split::from_array([MS - 1000, 0, 0]));
                thread.gap(true, [1000, 0, 0]);
                thread.gauge.usage_read_at == thread.clock.now()
            };
            (0..times).filter(has_read).count()
        };
        let mut thread = Thread::new();
        assert_eq!(readings(&mut thread, 40), 10);
        assert_eq!(thread.gap(true, [0, 0, 20 * MS]), [0, 0, 17 * MS]);
        assert_eq!(readings(&mut thread, 40), 40);
        assert_eq!(thread.gap(true, [0, 0, 20 * MS]), [0, 0, 20 * MS]);
    }

    #[test]
    fn once_a_busy_thread_has_lost_its_cpu_between_calls_the_next_time_is_found_whole() {
        let mut thread = Thread::new();
        let found = [(); 2].map(|()| {
            for _ in 0..4 {
                thread.manual.spend(Split::from_array([MS - 1000, 0, 0]));
                thread.gap(true, [1000, 0, 0]);
            }
            thread.gap(false, [0, 0, 3 * MS])[2]
        });
        assert_eq!(found, [0, 3 * MS]);
    }

    #[test]
    fn a_busy_thread_skips_no_reading_after_a_long_gap() {
        let mut thread = Thread::settled();
        (0..20).for_each(|_| _ = thread.gap(false, [MS, 0, 0]));
        assert_eq!(thread.gap(false, [0, 0, 3 * MS]), [0, 0, 3 * MS]);
    }
}
