//! What the benchmark asks of Linux: CPU clocks, a choice of core, and figures from `/proc`.

use std::fmt::Display;
use std::sync::OnceLock;
use std::time::Duration;

/// The CPU time of all of this process's threads, also those that have ended.
pub fn process_cpu() -> Duration {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

pub fn thread_cpu() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to one `timespec`, which outlives the call.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut time) }, 0);
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// One of the two cores that the benchmark uses.
#[derive(Clone, Copy)]
pub enum Core {
    First,
    Second,
}

impl Core {
    pub fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }

    /// Keeps the calling thread on this core, and with it the threads that it starts later.
    pub fn pin(self) {
        // Read once, since a thread that is pinned sees only its own core.
        static ALLOWED: OnceLock<Vec<usize>> = OnceLock::new();
        let allowed = ALLOWED.get_or_init(allowed_cores);
        assert!(allowed.len() >= 2, "the benchmark needs two cores");
        // SAFETY: all zeros is an empty set, the core is within it, and the size is the set's own.
        unsafe {
            let mut set: libc::cpu_set_t = std::mem::zeroed();
            libc::CPU_SET(allowed[self as usize], &mut set);
            assert_eq!(libc::sched_setaffinity(0, size_of_val(&set), &set), 0);
        }
    }
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, the size is the set's own, and each core is within it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        assert_eq!(libc::sched_getaffinity(0, size_of_val(&set), &mut set), 0);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect()
    }
}

/// The number on the line that starts with `key`, in a file such as `/proc/self/status`.
pub fn proc_figure(process: impl Display, file: &str, key: &str) -> Option<f64> {
    let text = std::fs::read_to_string(format!("/proc/{process}/{file}")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

/// The CPU time that all other programs have used, counted from some fixed point. Children of this
/// process count as other programs until they have been waited for.
pub fn cpu_seconds_of_others() -> f64 {
    let sum = |path, wanted: &[usize]| {
        let text = std::fs::read_to_string(path).unwrap();
        let fields: Vec<_> = text.split_whitespace().collect();
        wanted.iter().map(|&at| fields[at].parse::<f64>().unwrap()).sum::<f64>()
    };
    // The machine's user, nice and system time, less the user and system time of us and our
    // children. Both files count in hundredths of a second.
    (sum("/proc/stat", &[1, 2, 3]) - sum("/proc/self/stat", &[13, 14, 15, 16])) / 100.0
}
