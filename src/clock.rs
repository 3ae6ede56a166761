//! Where time comes from: the CPU's counter, the OS, or a test.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use crate::hint::rarely;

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
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock that stands still.
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves time forward.
    pub fn advance(&self, by: Duration) {
        self.0.fetch_add(by.as_nanos() as u64, Relaxed);
    }

    /// Moves time back, as a faulty counter does.
    #[doc(hidden)]
    pub fn rewind(&self, by: Duration) {
        self.0.fetch_sub(by.as_nanos() as u64, Relaxed);
    }

    #[inline(always)]
    fn ticks(&self) -> u64 {
        ORIGIN.wrapping_add(self.0.load(Relaxed))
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

/// A running clock. It reads ticks, which become nanoseconds only as differences.
#[derive(Debug)]
pub(crate) struct Ticker {
    source: Source,
    scale: u64,
    most_short_ticks: u64,
}

#[derive(Debug)]
#[repr(u8)]
enum Source {
    Counter,
    Os(Instant),
    Manual(ManualClock),
}

/// One instant, as ticks and as a time of day.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Moment {
    pub(crate) ticks: u64,
    pub(crate) unix_us: u64,
}

impl Ticker {
    fn new(source: Source, scale: u64) -> Self {
        Self { source, scale, most_short_ticks: u64::MAX / scale.max(2) }
    }

    /// Starts the clock. The first use of the counter in a process calibrates it, in 1 ms.
    pub(crate) fn start(clock: &Clock) -> Self {
        static COUNTER_SCALE: OnceLock<Option<u64>> = OnceLock::new();
        let nanoseconds = |source| Self::new(source, 1 << FRACTION);
        let counter = match clock {
            Clock::Manual(clock) => return nanoseconds(Source::Manual(clock.clone())),
            Clock::Auto => kernel_trusts_counter(std::fs::read_to_string(CLOCKSOURCE).ok()),
            Clock::Counter => true,
            Clock::Os => false,
        };
        match counter.then(|| *COUNTER_SCALE.get_or_init(calibrate)).flatten() {
            Some(scale) => Self::new(Source::Counter, scale),
            None => nanoseconds(Source::Os(Instant::now())),
        }
    }

    #[inline(always)]
    pub(crate) fn now(&self) -> u64 {
        match self.source {
            Source::Counter => counter(),
            _ => self.now_without_counter(),
        }
    }

    /// [`Self::now`], if that takes no call. A manual clock is read so that tests take the same
    /// short cuts as programs.
    #[inline(always)]
    pub(crate) fn now_inline(&self) -> Option<u64> {
        if let Source::Counter = self.source {
            return Some(counter());
        }
        rarely();
        if let Source::Manual(clock) = &self.source { Some(clock.ticks()) } else { None }
    }

    /// [`Self::ns`] for up to four seconds, which one narrow multiplication covers. A difference
    /// that has wrapped below zero is far beyond that.
    #[inline(always)]
    pub(crate) fn short_ns(&self, ticks: u64) -> Option<u64> {
        (ticks <= self.most_short_ticks).then(|| ticks.wrapping_mul(self.scale) >> FRACTION)
    }

    /// The fewest ticks that come to `ns`.
    pub(crate) fn ticks(&self, ns: u32) -> u64 {
        (u64::from(ns) << FRACTION).div_ceil(self.scale)
    }

    #[cold]
    #[inline(never)]
    fn now_without_counter(&self) -> u64 {
        match &self.source {
            Source::Counter => counter(),
            Source::Os(start) => ORIGIN + start.elapsed().as_nanos() as u64,
            Source::Manual(clock) => clock.ticks(),
        }
    }

    #[inline(always)]
    pub(crate) fn ns(&self, ticks: u64) -> u64 {
        ((u128::from(ticks) * u128::from(self.scale)) >> FRACTION) as u64
    }

    pub(crate) fn moment(&self) -> Moment {
        let ticks = self.now();
        let unix_us = match self.source {
            Source::Manual(_) => ticks.saturating_sub(ORIGIN) / 1000,
            _ => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64,
        };
        Moment { ticks, unix_us }
    }

    /// About what timing a span adds to it and to the calls around it. `None` for a manual clock.
    ///
    /// That work scales with the machine as a reading of the clock does, and readings can be timed
    /// in microseconds without recording anything.
    pub(crate) fn span_cost_ns(&self) -> Option<u64> {
        /// About how many readings take as long as an empty span.
        const READINGS_PER_SPAN: u64 = if cfg!(debug_assertions) { 128 } else { 8 };
        if let Source::Manual(_) = self.source {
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
        now.unix_us.saturating_sub(self.ns(now.ticks.saturating_sub(ticks)) / 1000)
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

/// Nanoseconds per tick against the OS clock, or `None` if the counter does not run.
fn calibrate() -> Option<u64> {
    /// Long enough to tell the rate to about one part in 50,000, and to see a 24 MHz counter well.
    const SPAN: Duration = Duration::from_millis(1);

    // Of several tries the tightest is kept, so that being preempted in one does no harm.
    let read_both = || {
        let tries = (0..16).map(|_| (counter(), Instant::now(), counter()));
        let (before, time, after) = tries.min_by_key(|(a, _, b)| b.wrapping_sub(*a))?;
        Some((before.midpoint(after), time))
    };
    let (first_ticks, first_time) = read_both()?;
    while first_time.elapsed() < SPAN {
        std::hint::spin_loop();
    }
    let (last_ticks, last_time) = read_both()?;
    let ticks = u128::from(last_ticks.checked_sub(first_ticks)?);
    ((last_time - first_time).as_nanos() << FRACTION)
        .checked_div(ticks)?
        .try_into()
        .ok()
        .filter(|&scale| scale != 0)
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
    fn the_counter_agrees_with_the_os_clock() {
        let clock = Ticker::start(&Clock::Auto);
        // The OS readings bracket ours from both sides, so a slow machine only widens the bounds.
        let (outer, start, inner) = (Instant::now(), clock.now(), Instant::now());
        std::thread::sleep(Duration::from_millis(20));
        let (least, end, most) = (inner.elapsed(), clock.now(), outer.elapsed());
        let measured = Duration::from_nanos(clock.ns(end - start));
        assert!(least.mul_f64(0.999) <= measured && measured <= most.mul_f64(1.001));
    }
}
