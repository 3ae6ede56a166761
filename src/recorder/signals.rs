//! The final report on SIGINT and SIGTERM, for programs that leave those at their default.
//!
//! The handler only wakes a thread, because the thread that it interrupts may hold any lock. That
//! thread is not the worker, which may be blocked on an output and could not keep the deadline.

#![allow(unsafe_code)]

use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, Thread};

use libc::{SIGINT, SIGTERM, c_int, sighandler_t};

use super::threads;
use super::worker::Report;

/// The thread to wake, and the process that it lives in.
static WATCHER: OnceLock<(Thread, u32)> = OnceLock::new();
/// The signal that we took, or 0. Sequentially consistent, as nothing here is hot.
static TAKEN: AtomicI32 = AtomicI32::new(0);

pub(super) fn watch(report: fn(Report)) {
    let free: Vec<_> =
        [SIGINT, SIGTERM].into_iter().filter(|&s| handler(s) == libc::SIG_DFL).collect();
    if free.is_empty() {
        return;
    }
    let wait = move || wait_for_signals(report);
    let Ok(watcher) = threads::spawn("tracing-latency-signals", wait) else { return };
    WATCHER.get_or_init(|| (watcher.thread().clone(), std::process::id()));
    free.into_iter().for_each(|signal| set_handler(signal, ours()));
}

fn wait_for_signals(report: fn(Report)) {
    loop {
        thread::park();
        if is_init() {
            if TAKEN.swap(0, SeqCst) != 0 {
                report(Report::Totals);
            }
        } else if TAKEN.load(SeqCst) != 0 {
            report(Report::Final);
            die_if_one_was_taken();
        }
    }
}

/// PID 1 is not killed by a signal that it leaves at the default.
fn is_init() -> bool {
    std::process::id() == 1
}

/// Ends the process as the signal that we took would have, had we not been there.
pub(super) fn die_if_one_was_taken() {
    let signal = TAKEN.load(SeqCst);
    if signal != 0 && !is_init() && WATCHER.get().is_some_and(|(_, pid)| *pid == std::process::id())
    {
        die(signal);
    }
}

/// Calls only what is safe in a handler: `sigaction`, `getpid`, `raise`, atomics and a futex wake.
extern "C" fn on_signal(signal: c_int) {
    // tokio and signal-hook call the handler that they replaced. The signal is then theirs.
    if handler(signal) != ours() {
        return;
    }
    match WATCHER.get() {
        Some((watcher, pid)) if *pid == std::process::id() => {
            if TAKEN.swap(signal, SeqCst) != 0 && !is_init() {
                die(signal);
            }
            watcher.unpark();
        }
        // A forked child has no watcher, and nothing of its own to report.
        _ => die(signal),
    }
}

fn ours() -> sighandler_t {
    on_signal as extern "C" fn(c_int) as sighandler_t
}

fn die(signal: c_int) {
    set_handler(signal, libc::SIG_DFL);
    // SAFETY: a zeroed set is valid, and is initialised before use. The pointers are to locals.
    unsafe {
        let mut only = zeroed();
        libc::sigemptyset(&mut only);
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, null_mut());
        libc::raise(signal);
    }
}

fn handler(signal: c_int) -> sighandler_t {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action this only fills it in.
    unsafe {
        let mut current: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut current);
        current.sa_sigaction
    }
}

fn set_handler(signal: c_int, handler: sighandler_t) {
    // SAFETY: a zeroed `sigaction` is valid, and `handler` is the default or `on_signal`.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_RESTART;
        libc::sigemptyset(&mut action.sa_mask);
        libc::sigaction(signal, &action, null_mut());
    }
}
