//! What keeps us out of the program's way: its forks and its stderr.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::export::warn;

/// Relaxed: it orders nothing else.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// How often this process has forked since the first recorder started.
pub(super) fn forks() -> u64 {
    FORKS.load(Relaxed)
}

pub(super) fn watch_for_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_parent() {
            FORKS.fetch_add(1, Relaxed);
        }

        extern "C" fn in_child() {
            crate::track::after_fork();
            crate::descriptors::close_all_in_child();
        }

        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: `in_child` takes no lock and allocates nothing, as a child's handler must not.
        ONCE.call_once(|| unsafe {
            libc::pthread_atfork(None, Some(in_parent), Some(in_child));
        });
    }
}

/// For the thread that is exiting, which a full pipe must not hold up and a closed one must not kill.
pub(super) fn warn_if_that_cannot_block(line: String) {
    if stderr_has_room() {
        warn(line);
    }
}

/// Whether a short line can be written to stderr without waiting. It takes up to 100 ms to tell,
/// and is safe in a signal handler.
pub(super) fn stderr_has_room() -> bool {
    #[cfg(unix)]
    {
        let mut stderr =
            libc::pollfd { fd: libc::STDERR_FILENO, events: libc::POLLOUT, revents: 0 };
        // SAFETY: the pointer is to one `pollfd`, which outlives the call.
        unsafe { libc::poll(&mut stderr, 1, 100) };
        // macOS cannot poll a terminal, and says so with POLLNVAL.
        matches!(stderr.revents, libc::POLLOUT | libc::POLLNVAL)
    }
    #[cfg(not(unix))]
    true
}
