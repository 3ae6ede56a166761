//! What the kernel tells a process of itself, with no privileges. Only Linux tells of threads.

#![allow(unsafe_code)]

/// Totals since the thread began.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) cpu_ns: u64,
    /// How often it has given up its CPU by choice.
    pub(crate) sleeps: u64,
}

#[cfg(all(feature = "stacks", target_os = "linux", target_arch = "x86_64"))]
pub(crate) use linux::{keeping_errno, thread_id};
#[cfg(target_os = "linux")]
pub(crate) use linux::{run_queue_ns, usage};

#[cfg(not(target_os = "linux"))]
pub(crate) fn usage() -> Option<Usage> {
    None
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn run_queue_ns() -> Option<u64> {
    None
}

#[cfg(unix)]
pub(crate) fn process_cpu_ns() -> Option<u64> {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID)
}

#[cfg(unix)]
pub(crate) fn thread_cpu_ns() -> Option<u64> {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

#[cfg(not(unix))]
pub(crate) fn process_cpu_ns() -> Option<u64> {
    None
}

#[cfg(not(unix))]
pub(crate) fn thread_cpu_ns() -> Option<u64> {
    None
}

#[cfg(unix)]
pub(crate) fn read_clock(clock: libc::clockid_t) -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local.
    let failed = unsafe { libc::clock_gettime(clock, &mut time) } != 0;
    (!failed).then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// These allocate nothing, since an allocator or a signal handler may be timed.
#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::Read;

    use super::Usage;

    /// Two system calls.
    pub(crate) fn usage() -> Option<Usage> {
        // SAFETY: both structures are valid when zeroed, and the pointers are to locals.
        keeping_errno(|| unsafe {
            let (mut time, mut usage) = (std::mem::zeroed(), std::mem::zeroed());
            // `getrusage` has a CPU time too, but that moves only every few milliseconds.
            let failed = libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) != 0
                || libc::getrusage(libc::RUSAGE_THREAD, &mut usage) != 0;
            let cpu_ns = time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64;
            (!failed).then_some(Usage { cpu_ns, sleeps: usage.ru_nvcsw as u64 })
        })
    }

    /// How long the thread has been ready to run without a CPU. The file is opened each time, since a
    /// descriptor for each thread would use up the program's own.
    pub(crate) fn run_queue_ns() -> Option<u64> {
        keeping_errno(|| {
            let mut text = [0; 96];
            let len = File::open("/proc/thread-self/schedstat").ok()?.read(&mut text).ok()?;
            let mut figures = str::from_utf8(&text[..len]).ok()?.split_ascii_whitespace();
            let (waited, turns) = (figures.nth(1)?, figures.next()?);
            // A kernel that keeps no such figures gives zeros.
            waited.parse().ok().filter(|_| turns != "0")
        })
    }

    #[cfg(all(feature = "stacks", target_arch = "x86_64"))]
    pub(crate) fn thread_id() -> u32 {
        // SAFETY: it takes no arguments, and cannot fail.
        unsafe { libc::syscall(libc::SYS_gettid) as u32 }
    }

    /// A span may be left between a failed call of the program's and its look at the error.
    pub(crate) fn keeping_errno<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: this is the thread's own `errno`, which lives as long as the thread.
        let (errno, before) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        let result = work();
        // SAFETY: as above.
        unsafe { *errno = before };
        result
    }
}
