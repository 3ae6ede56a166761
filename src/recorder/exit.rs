//! The hooks into the process's life: its exit, its forks, and threads that stay out of its way.

#![allow(unsafe_code)]

use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::JoinHandle;

#[cfg(unix)]
use super::signals;
use super::{GLOBAL, Report};

/// Arranges the global recorder's final report, however the process ends.
pub(super) fn report_at_exit(handle_signals: bool) {
    // SAFETY: `at_exit` is a plain function that does not unwind.
    unsafe { libc::atexit(at_exit) };
    if handle_signals {
        #[cfg(unix)]
        signals::watch();
    }
}

extern "C" fn at_exit() {
    // It may be registered twice, and must not wait out the deadline twice. Relaxed: only the
    // exiting thread comes here.
    static CALLED: AtomicBool = AtomicBool::new(false);
    if !CALLED.swap(true, Relaxed) {
        final_report(Report::Final);
    }
    #[cfg(unix)]
    signals::die_if_one_was_taken();
}

#[cfg(feature = "cuda")]
impl super::Recorder {
    /// Exit handlers run newest first. One that is registered once the CUDA driver has started
    /// runs before the driver's own, while the last GPU samples can still be read.
    pub(crate) fn report_before_driver_teardown(&self) {
        static ONCE: std::sync::Once = std::sync::Once::new();
        let engines = GLOBAL.get().and_then(Self::engine).zip(self.engine());
        if engines.is_some_and(|(global, own)| std::ptr::eq(global, own)) {
            ONCE.call_once(|| report_at_exit(false));
        }
    }
}

/// Touches no thread-local, since those of the exiting thread are gone by now. The worker has
/// warned of any output that failed, and the exit status is not ours to change.
pub(super) fn final_report(report: Report) {
    if let Some(recorder) = GLOBAL.get() {
        let _ = recorder.report(report, || None);
    }
}

pub(super) fn watch_for_forks() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            crate::instrument::after_fork();
        }

        static ONCE: std::sync::Once = std::sync::Once::new();
        // SAFETY: `in_child` takes no lock and allocates nothing, as a child's handler must not.
        ONCE.call_once(|| unsafe {
            libc::pthread_atfork(None, None, Some(in_child));
        });
    }
}

/// Starts a thread that blocks every signal, so that those meant for the program go to the program.
pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    let spawn = || std::thread::Builder::new().name(name.to_owned()).spawn(run);
    #[cfg(unix)]
    return signals::with_all_blocked(spawn);
    #[cfg(not(unix))]
    spawn()
}

/// Whether a short line can be written to stderr without waiting.
#[cfg(feature = "otlp")]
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
