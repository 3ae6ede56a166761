//! Where time comes from: the CPU's counter, the OS, or a test.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use crate::kernel::{self, Usage};

/// Which clock a recorder reads.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub enum Clock {
    /// The CPU counter if the kernel keeps its own time with it, and the OS clock otherwise.
    #[default]
    Auto,
    /// The OS's monotonic clock.
    Os,
    /// The CPU counter, trusted or not. The OS clock on CPUs other than x86-64 and AArch64.
    Counter,
    /// A clock that moves only when told to.
    Manual(ManualClock),
}

/// A clock for tests. Clones share one time, and its time of day starts at the Unix epoch.
///
/// ```
/// use std::time::Duration;
/// use tracing_latency::{ManualClock, Recorder, timer};
///
/// let clock = ManualClock::new();
/// let recorder = Recorder::builder().clock(clock.clone()).build()?;
/// let timer = timer!(recorder, "nap");
/// clock.advance(Duration::from_secs(60));
/// drop(timer);
/// assert_eq!(recorder.snapshot().get("nap").unwrap().wall().sum(), Duration::from_secs(60));
/// # Ok::<(), tracing_latency::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct ManualClock(Arc<ManualTime>);

/// Relaxed: a test that moves its clock on one thread and reads it on another orders the two.
#[derive(Debug, Default)]
struct ManualTime {
    advanced_ns: AtomicU64,
    rewound_ns: AtomicU64,
    /// In two's complement.
    time_of_day_offset_ns: AtomicU64,
    /// What the kernel would say of any thread.
    #[cfg(test)]
    usage: std::sync::Mutex<Option<(Usage, u64)>>,
}

impl ManualClock {
    /// A clock that stands still.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves time forward.
    pub fn advance(&self, by: Duration) {
        self.0.advanced_ns.fetch_add(by.as_nanos() as u64, Relaxed);
    }

    /// Moves the readings back, as a faulty counter does. Uptime and the time of day stay.
    #[doc(hidden)]
    pub fn rewind(&self, by: Duration) {
        self.0.rewound_ns.fetch_add(by.as_nanos() as u64, Relaxed);
    }

    /// Moves only the time of day, as setting the system's clock does.
    #[doc(hidden)]
    pub fn step_time_of_day(&self, seconds: i32) {
        self.0
            .time_of_day_offset_ns
            .fetch_add((i64::from(seconds) * 1_000_000_000) as u64, Relaxed);
    }

    /// Moves time forward, as a thread would that computes, sleeps and waits for a CPU for so long.
    #[cfg(test)]
    pub(crate) fn spend(&self, split: crate::snapshot::Split) {
        let mut totals = self.0.usage.lock().unwrap();
        let (usage, run_queue_ns) = totals.get_or_insert_default();
        usage.cpu_ns += split.computing_ns;
        usage.sleeps += u64::from(split.blocked_ns > 0);
        *run_queue_ns += split.starved_ns;
        self.advance(Duration::from_nanos(split.to_array().iter().sum()));
    }

    /// The kernel knows nothing of this clock's time.
    fn usage(&self) -> Option<(Usage, u64)> {
        #[cfg(test)]
        return *self.0.usage.lock().unwrap();
        #[cfg(not(test))]
        None
    }

    fn true_ns(&self) -> u64 {
        self.0.advanced_ns.load(Relaxed)
    }

    fn ticks(&self) -> u64 {
        ORIGIN.wrapping_add(self.true_ns()).wrapping_sub(self.0.rewound_ns.load(Relaxed))
    }
}

impl From<ManualClock> for Clock {
    fn from(clock: ManualClock) -> Self {
        Self::Manual(clock)
    }
}

/// The first reading of the clocks that count nanoseconds. No reading is 0, which stands for
/// "never", and a manual clock has room to go back.
const ORIGIN: u64 = 1 << 56;
/// Nanoseconds per tick are a fixed-point number with this many bits of fraction.
const FRACTION: u32 = 32;

/// A recorder's clock. It reads ticks, which become nanoseconds only as differences.
#[derive(Debug)]
pub(crate) struct TickClock {
    source: TickSource,
    scale: u64,
}

#[derive(Debug)]
#[repr(u8)]
enum TickSource {
    Counter,
    Os,
    Manual(ManualClock),
}

/// One instant, by three clocks.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) ticks: u64,
    /// By the OS's monotonic clock, which goes on when a suspend sets the counter back.
    steady_ns: u64,
    unix_ns: u64,
}

impl Moment {
    pub(crate) fn ns_since(self, earlier: Self) -> u64 {
        self.steady_ns.saturating_sub(earlier.steady_ns)
    }

    pub(crate) fn unix_us(self) -> u64 {
        self.unix_ns / 1000
    }
}

impl TickClock {
    /// Starts the clock. The first use of the counter in a process calibrates it, in 1 ms.
    pub(crate) fn start(clock: &Clock) -> Self {
        static COUNTER_SCALE: OnceLock<Option<u64>> = OnceLock::new();
        let nanoseconds = |source| Self { source, scale: 1 << FRACTION };
        let use_counter = match clock {
            Clock::Manual(clock) => return nanoseconds(TickSource::Manual(clock.clone())),
            Clock::Auto => kernel_trusts_counter(std::fs::read_to_string(CLOCKSOURCE).ok()),
            Clock::Counter => true,
            Clock::Os => false,
        };
        let scale = || *COUNTER_SCALE.get_or_init(|| calibrate(counter, os::unadjusted_ns));
        match use_counter.then(scale).flatten() {
            Some(scale) => Self { source: TickSource::Counter, scale },
            None => nanoseconds(TickSource::Os),
        }
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> u64 {
        match self.source {
            TickSource::Counter => counter(),
            _ => self.now_without_counter(),
        }
    }

    #[inline(never)]
    fn now_without_counter(&self) -> u64 {
        match &self.source {
            TickSource::Manual(clock) => clock.ticks(),
            _ => ORIGIN + os::steady_ns(),
        }
    }

    #[inline(always)]
    pub(crate) fn ns(&self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.scale)) >> FRACTION) as u64
    }

    pub(crate) fn ticks(&self, ns: u64) -> u64 {
        ((u128::from(ns) << FRACTION) / u128::from(self.scale)) as u64
    }

    pub(crate) fn is_manual(&self) -> bool {
        matches!(self.source, TickSource::Manual(_))
    }

    /// See [`kernel::usage`].
    pub(crate) fn thread_usage(&self) -> Option<Usage> {
        match &self.source {
            TickSource::Manual(clock) => Some(clock.usage()?.0),
            _ => kernel::usage(),
        }
    }

    pub(crate) fn thread_cpu_ns(&self) -> Option<u64> {
        match &self.source {
            TickSource::Manual(clock) => Some(clock.usage()?.0.cpu_ns),
            _ => kernel::thread_cpu_ns(),
        }
    }

    /// See [`kernel::run_queue_ns`].
    pub(crate) fn thread_run_queue_ns(&self) -> Option<u64> {
        match &self.source {
            TickSource::Manual(clock) => Some(clock.usage()?.1),
            _ => kernel::run_queue_ns(),
        }
    }

    pub(crate) fn moment(&self) -> Moment {
        let ticks = self.now();
        let (steady_ns, unix_ns) = match &self.source {
            TickSource::Manual(clock) => (
                clock.true_ns(),
                clock.true_ns().wrapping_add(clock.0.time_of_day_offset_ns.load(Relaxed)),
            ),
            _ => {
                let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
                (os::steady_ns(), since_1970.as_nanos() as u64)
            }
        };
        Moment { ticks, steady_ns, unix_ns }
    }

    /// Whether the ticks have gone back since `earlier`, even if they have passed it again.
    pub(crate) fn fell_behind(&self, earlier: Moment) -> bool {
        // The ticks are read first in a moment and last here, so being preempted only adds to them.
        let truth = self.moment().ns_since(earlier);
        self.now().checked_sub(earlier.ticks).is_none_or(|ticks| self.ns(ticks) + 1000 < truth / 2)
    }

    /// About what timing a span adds to it and to the calls around it. `None` for a manual clock.
    ///
    /// That work scales with the machine as a reading of the clock does, and readings can be timed
    /// in microseconds without recording anything.
    pub(crate) fn span_cost_ns(&self) -> Option<u64> {
        /// About how many readings take as long as an empty span.
        const READINGS_PER_SPAN: u64 = if cfg!(debug_assertions) { 128 } else { 6 };
        if let TickSource::Manual(_) = self.source {
            return None;
        }
        let one_try = |_| {
            let start = self.now();
            (0..READINGS_PER_SPAN).fold(start, |_, _| self.now()).saturating_sub(start)
        };
        // The least, since being preempted only adds. A coarse clock is off by a tick in any case.
        (0..16).map(one_try).min().map(|ticks| self.ns(ticks.max(1)))
    }

    /// The time of day of an earlier reading.
    pub(crate) fn unix_us(&self, ticks: u64, now: Moment) -> u64 {
        now.unix_ns.saturating_sub(self.ns(now.ticks.saturating_sub(ticks))) / 1000
    }
}

#[cfg(any(target_os = "linux", target_os = "android"))]
mod os {
    /// What `Instant` reads, without the arithmetic that makes it a `Duration`.
    #[inline(always)]
    pub(super) fn steady_ns() -> u64 {
        read(libc::CLOCK_MONOTONIC)
    }

    /// The same before NTP's corrections, which can speed it up by 8% for a while.
    pub(super) fn unadjusted_ns() -> u64 {
        read(libc::CLOCK_MONOTONIC_RAW)
    }

    #[inline(always)]
    fn read(clock: libc::clockid_t) -> u64 {
        // SAFETY: a zeroed `timespec` is valid, and the pointer is to a local.
        let time = unsafe {
            let mut time = std::mem::zeroed();
            libc::clock_gettime(clock, &mut time);
            time
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
mod os {
    use std::sync::LazyLock;
    use std::time::Instant;

    pub(super) use self::steady_ns as unadjusted_ns;

    pub(super) fn steady_ns() -> u64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed().as_nanos() as u64 + 1
    }
}

const CLOCKSOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

/// Linux watches the counter and drops it if cores disagree, which CPU flags cannot tell us.
fn kernel_trusts_counter(clocksource: Option<String>) -> bool {
    clocksource.is_some_and(|name| matches!(name.trim(), "tsc" | "arch_sys_counter"))
}

/// The CPU's counter, or 0 where we know of none. Unfenced: a fence would cost more than the few
/// instructions by which the read can move.
#[inline(always)]
fn counter() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has this instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };

    #[cfg(target_arch = "aarch64")]
    {
        let ticks;
        // SAFETY: user code may read the virtual counter, and doing so touches no memory.
        unsafe { std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack)) };
        return ticks;
    }

    #[allow(unreachable_code)]
    0
}

/// Nanoseconds per tick of `counter`, or `None` if it does not run.
fn calibrate(counter: impl Fn() -> u64, reference_ns: impl Fn() -> u64) -> Option<u64> {
    /// Long enough to tell the rate to about one part in 50,000, and to see a 24 MHz counter well.
    const SPAN_NS: u64 = 1_000_000;

    // Of several tries the tightest is kept, so that being preempted in one does no harm.
    let read_both = || {
        let tries = (0..16).map(|_| (counter(), reference_ns(), counter()));
        let (before, ns, after) = tries.min_by_key(|(a, _, b)| b.wrapping_sub(*a))?;
        // A sandbox that refuses the clock leaves it at 0, and the wait below would never end.
        (ns != 0).then_some((before.midpoint(after), ns))
    };
    let (first_ticks, first_ns) = read_both()?;
    while reference_ns() - first_ns < SPAN_NS {
        std::hint::spin_loop();
    }
    let (last_ticks, last_ns) = read_both()?;
    let ticks = u128::from(last_ticks.checked_sub(first_ticks)?);
    let scale = (u128::from(last_ns - first_ns) << FRACTION).checked_div(ticks)?;
    scale.try_into().ok().filter(|&scale| scale != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_counter_is_used_only_where_the_kernel_uses_it() {
        let trusts = |name: &str| kernel_trusts_counter(Some(name.to_owned()));
        assert!(trusts("tsc\n") && trusts("arch_sys_counter\n"));
        assert!(!trusts("hpet\n") && !trusts("kvm-clock\n") && !trusts("tsc-early\n"));
        assert!(!kernel_trusts_counter(None));
    }

    #[test]
    fn the_counter_agrees_with_the_clock_that_ntp_leaves_alone() {
        let clock = TickClock::start(&Clock::Counter);
        // The OS readings bracket ours from both sides, so a slow machine only widens the bounds.
        let (outer, start, inner) = (os::unadjusted_ns(), clock.now(), os::unadjusted_ns());
        std::thread::sleep(Duration::from_millis(20));
        let (least, end, most) =
            (os::unadjusted_ns() - inner, clock.now(), os::unadjusted_ns() - outer);
        assert!((least - least / 1000..=most + most / 1000).contains(&clock.ns(end - start)));
    }

    #[test]
    fn calibration_takes_the_rate_of_its_reference_and_needs_both_clocks_to_run() {
        let time = std::cell::Cell::new(0);
        let reference_ns = || time.replace(time.get() + 25) + 25;
        assert_eq!(calibrate(|| 4 * time.get(), reference_ns), Some(1 << (FRACTION - 2)));
        assert_eq!(calibrate(|| 7, reference_ns), None);
        assert_eq!(calibrate(reference_ns, || 0), None);
    }
}
