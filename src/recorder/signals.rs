//! The final report on SIGINT, on SIGTERM and on the SIGABRT of a panic, for programs that leave
//! those at their default.
//!
//! A handler leaves the report to a thread, because the one that it interrupts may hold any lock.
//! That thread is not the worker, which may be blocked on an output and could not keep the deadline.

#![allow(unsafe_code)]

use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::thread;
use std::time::{Duration, Instant};

use libc::{SIGABRT, SIGINT, SIGTERM, c_int, sighandler_t};

use super::bell::Bell;
use super::spawning::spawn;
use super::threads;
use super::worker::Report;

/// The process that has the thread which waits for signals.
static WATCHED: OnceLock<u32> = OnceLock::new();
static BELL: Bell = Bell::new();
/// The SIGINT or SIGTERM that we took, or 0. Sequentially consistent, as nothing here is hot.
static TAKEN: AtomicI32 = AtomicI32::new(0);
/// A panicking thread is in `abort`, and waits for the report.
static ABORTING: AtomicBool = AtomicBool::new(false);
static ABORT_IS_REPORTED: AtomicBool = AtomicBool::new(false);

/// How long an abort waits for its report. With the wait for room on stderr, that makes a second.
const ABORT_DEADLINE: Duration = Duration::from_millis(900);

pub(super) fn watch(report: fn(Report)) {
    let free: Vec<_> =
        [SIGINT, SIGTERM, SIGABRT].into_iter().filter(|&s| handler(s) == libc::SIG_DFL).collect();
    if free.is_empty() {
        return;
    }
    let wait = move || wait_for_signals(report);
    if spawn("latency-signals", wait).is_ok() {
        WATCHED.get_or_init(std::process::id);
        free.into_iter().for_each(|signal| set_handler(signal, ours()));
    }
}

fn wait_for_signals(report: fn(Report)) {
    loop {
        BELL.wait();
        if ABORTING.load(SeqCst) {
            // A final report might spend all of the time on waiting for a GPU.
            report(Report::Totals);
            return ABORT_IS_REPORTED.store(true, SeqCst);
        } else if is_init() {
            if TAKEN.swap(0, SeqCst) != 0 {
                report(Report::Totals);
            }
        } else if TAKEN.load(SeqCst) != 0 {
            report(Report::Final);
            die_if_one_was_taken();
        }
    }
}

/// False in a forked child, which has no such thread, and nothing of its own to report.
fn is_watched() -> bool {
    WATCHED.get() == Some(&std::process::id())
}

/// PID 1 is not killed by a signal that it leaves at the default.
fn is_init() -> bool {
    std::process::id() == 1
}

/// Ends the process as the signal that we took would have, had we not been there.
pub(super) fn die_if_one_was_taken() {
    let signal = TAKEN.load(SeqCst);
    if signal != 0 && !is_init() && is_watched() {
        die(signal);
    }
}

/// Holds up an exit that only happens because we hold up an abort, until that ends the process.
pub(super) fn give_way_to_an_abort() {
    if ABORTING.load(SeqCst) && is_watched() {
        // Not for ever, since PID 1 outlives a SIGABRT that did not come from `abort`.
        thread::sleep(10 * ABORT_DEADLINE);
    }
}

/// Calls only what is safe in a handler: `sigaction`, `getpid`, `raise`, `poll`, `write`,
/// `clock_gettime`, atomics and a futex wake.
extern "C" fn on_signal(signal: c_int) {
    // tokio and signal-hook call the handler that they replaced. The signal is then theirs.
    if handler(signal) != ours() {
        return;
    }
    if signal == SIGABRT {
        on_abort();
    } else if !is_watched() || TAKEN.swap(signal, SeqCst) != 0 && !is_init() {
        die(signal);
    } else {
        BELL.ring();
    }
}

/// Any abort but a panic's may mean that memory is corrupt, so it dies at once.
///
/// std counts a panic before it runs the hook, and until the panic is caught, so the count covers
/// every way in which one aborts. `panicking` reads it from an atomic and from a thread-local that
/// needs no set-up and has no destructor.
fn on_abort() {
    if is_watched() && thread::panicking() {
        ABORTING.store(true, SeqCst);
        BELL.ring();
        wait_for_the_aborts_report();
    }
    set_handler(SIGABRT, libc::SIG_DFL);
    // It is blocked until the handler returns, so the core dump has none of our frames.
    // SAFETY: this takes no pointer.
    unsafe { libc::raise(SIGABRT) };
}

/// The report may never come: this thread may hold a lock that it needs, or be the one to write it.
fn wait_for_the_aborts_report() {
    const LATE: &str = "tracing-latency: the final report was not done within 1 s of the panic, so \
                        outputs may lack it; TRACING_LATENCY_INTERVAL saves reports along the way\n";
    let start = Instant::now();
    while !ABORT_IS_REPORTED.load(SeqCst) && start.elapsed() < ABORT_DEADLINE {
        // SAFETY: with no descriptors, this only sleeps.
        unsafe { libc::poll(null_mut(), 0, 1) };
    }
    if !ABORT_IS_REPORTED.load(SeqCst) && threads::stderr_has_room() {
        // SAFETY: the pointer and the length are those of a constant.
        unsafe { libc::write(libc::STDERR_FILENO, LATE.as_ptr().cast(), LATE.len()) };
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
