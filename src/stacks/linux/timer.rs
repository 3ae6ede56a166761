//! Has a computing thread copy its own stack, by a timer on that thread's CPU clock.
//!
//! The timer can only expire while the thread runs. Since Linux 5.9 on x86-64, the kernel then sends
//! the signal as the thread returns to its own code (`POSIX_CPU_TIMERS_TASK_WORK`, in
//! `kernel/time/posix-cpu-timers.c`). So it is never pending during a system call, and interrupts none.
//! Earlier kernels send it from the tick, which may come in a call that is about to sleep.
//!
//! Two system calls do that work before they return, and would then fail with `EINTR`: `io_uring_enter`,
//! and the `ioctl` that runs a virtual machine. A process that uses either gets no timer.
//!
//! The signal is SIGURG. Profilers do not use it, debuggers do not stop for it, and by default it is
//! ignored, so one that outlives our handler, as across `exec`, does nothing.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::mem::zeroed;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::time::{Duration, Instant};

use super::memory::StackCopy;
use super::proc::{self, Status};
use super::unwind::Registers;
use crate::snapshot::Lack;
use crate::track::Whereabouts;

const SIGNAL: c_int = libc::SIGURG;
/// The first long-term release that sends the signal on the way back to the thread's code.
const FIRST_KERNEL: [u32; 2] = [5, 10];

/// A signal may come after its timer is gone, so it carries no pointer. It has a token, which names a
/// slot and is never used again.
struct Slot {
    /// 0 while it is free. Otherwise a token, and in its lowest bits one of the phases below.
    state: AtomicUsize,
    /// The handler may use it only after it has taken the slot from `ARMED` to `COPYING`.
    capture: AtomicPtr<Capture>,
}

const PHASES: usize = 4;
const PREPARING: usize = 0;
const ARMED: usize = 1;
const COPYING: usize = 2;
const DONE: usize = 3;

static SLOTS: [Slot; 32] =
    [const { Slot { state: AtomicUsize::new(0), capture: AtomicPtr::new(null_mut()) } }; 32];

fn slot_of(token: usize) -> &'static Slot {
    &SLOTS[token / PHASES % SLOTS.len()]
}

/// What the handler is given, and what it fills in.
pub(super) struct Capture {
    pub(super) stack: StackCopy,
    whereabouts: Option<Arc<Whereabouts>>,
    /// The bits of the thread's innermost call when the signal came.
    pub(super) call: u64,
    pub(super) taken_at: Instant,
    registers: [libc::greg_t; 23],
}

impl Capture {
    fn register(&self, index: c_int) -> u64 {
        self.registers[index as usize] as u64
    }

    pub(super) fn registers(&self) -> Registers {
        Registers {
            instruction: self.register(libc::REG_RIP),
            stack_pointer: self.register(libc::REG_RSP),
            frame_pointer: Some(self.register(libc::REG_RBP)),
        }
    }

    /// The instruction `syscall` leaves the address after it in rcx.
    pub(super) fn was_in_a_system_call(&self) -> bool {
        self.register(libc::REG_RCX) == self.register(libc::REG_RIP)
    }

    /// The CPU sets its resume flag after a fault, but also in the middle of a string instruction.
    pub(super) fn may_have_been_in_a_page_fault(&self) -> bool {
        self.register(libc::REG_EFL) & 1 << 16 != 0
    }
}

/// It allocates nothing, takes no lock and cannot panic. All signals are blocked meanwhile.
extern "C" fn on_signal(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: both come from the kernel. A handler that the program has put over ours may pass on
    // other signals, and perhaps without either.
    let Some((info, context)) =
        (unsafe { info.as_ref().zip(context.cast::<libc::ucontext_t>().as_ref()) })
    else {
        return;
    };
    if info.si_code != libc::SI_TIMER {
        return;
    }
    // SAFETY: a timer's signal has a value.
    let token = unsafe { info.si_value() }.sival_ptr.addr() / PHASES * PHASES;
    let slot = slot_of(token);
    // Acquire: pairs with `arm`, so the capture is there.
    if slot.state.compare_exchange(token | ARMED, token | COPYING, Acquire, Relaxed).is_ok() {
        // SAFETY: its `Timer` neither uses nor frees it until the slot is `DONE`.
        let capture = unsafe { &mut *slot.capture.load(Relaxed) };
        capture.registers = context.uc_mcontext.gregs;
        capture.call = capture.whereabouts.as_ref().map_or(0, |it| it.call.load(Relaxed));
        capture.taken_at = Instant::now();
        // A thread's descriptor lies right above its stack. Past that may be a file that is mapped, and
        // reading it could wait for the disk. Nothing lies right above the main thread's stack.
        // SAFETY: it only reads a register.
        let descriptor = unsafe { libc::pthread_self() } as u64;
        let stack_pointer = capture.register(libc::REG_RSP);
        capture.stack.fill(stack_pointer, Some(descriptor).filter(|&it| it > stack_pointer));
        // Release: pairs with `disarm`.
        slot.state.store(token | DONE, Release);
    }
}

/// Whether the process has an io_uring or a virtual CPU. Each is shared with the kernel in a mapping.
pub(super) fn could_interrupt_a_call() -> bool {
    let maps = proc::mappings().unwrap_or_default();
    maps.contains("anon_inode:[io_uring]") || maps.contains("anon_inode:kvm-vcpu")
}

/// Installs our handler, unless the program has a use for the signal. It may come to have one at any
/// time, so this is asked before each timer.
pub(super) fn claim_signal() -> Result<(), Lack> {
    let handler = on_signal as *const () as libc::sighandler_t;
    // SAFETY: zeroed actions are valid, the pointers are to locals, and the handler is safe in a signal.
    unsafe {
        let (mut ours, mut before): (libc::sigaction, libc::sigaction) = (zeroed(), zeroed());
        libc::sigaction(SIGNAL, null(), &mut before);
        if before.sa_sigaction == libc::SIG_DFL {
            proc::is_at_least(FIRST_KERNEL).then_some(()).ok_or(Lack::OldKernel)?;
            // Not on the signal stack, which may be too small for the registers of a large CPU.
            (ours.sa_sigaction, ours.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
            libc::sigfillset(&mut ours.sa_mask);
            if libc::sigaction(SIGNAL, &ours, &mut before) != 0 {
                return Err(Lack::Refused);
            } else if before.sa_sigaction == libc::SIG_DFL {
                return Ok(());
            }
            // The program installed its own at this very moment.
            libc::sigaction(SIGNAL, &before, null_mut());
        }
        (before.sa_sigaction == handler).then_some(()).ok_or(Lack::SignalInUse)
    }
}

/// A signal that a thread blocks would stay pending, for its `sigwait` or its `ppoll` to meet.
pub(super) fn can_signal(status: &Status) -> bool {
    status.blocked_signals & 1 << (SIGNAL - 1) == 0
}

/// It fires once, at the first tick of the kernel that finds its thread running.
pub(super) struct Timer {
    id: Option<c_int>,
    token: usize,
    /// A box, which the handler may be writing to. `None` once it has been taken back.
    capture: Option<NonNull<Capture>>,
}

impl Timer {
    /// For after [`claim_signal`]. `None` if the thread has ended, or no slot or timer is to be had.
    pub(super) fn arm(
        thread: u32,
        whereabouts: Option<Arc<Whereabouts>>,
        stack: StackCopy,
    ) -> Option<Self> {
        static LAST: AtomicUsize = AtomicUsize::new(0);
        // Relaxed: only uniqueness matters.
        let tokens = (0..SLOTS.len()).map(|_| (LAST.fetch_add(1, Relaxed) + 1) * PHASES);
        let take = |&token: &usize| {
            slot_of(token).state.compare_exchange(0, token | PREPARING, Acquire, Relaxed).is_ok()
        };
        let token = tokens.into_iter().find(take)?;
        let capture =
            Capture { stack, whereabouts, call: 0, taken_at: Instant::now(), registers: [0; 23] };
        let capture = NonNull::from(Box::leak(Box::new(capture)));
        slot_of(token).capture.store(capture.as_ptr(), Relaxed);
        slot_of(token).state.store(token | ARMED, Release);
        let mut timer = Self { id: None, token, capture: Some(capture) };

        // SAFETY: both structures are valid when zeroed, and the pointers are to locals. These are the
        // kernel's own calls, since C libraries differ in whether a timer may name a thread.
        unsafe {
            let (mut event, mut soon): (libc::sigevent, libc::itimerspec) = (zeroed(), zeroed());
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            event.sigev_notify_thread_id = thread as c_int;
            event.sigev_value.sival_ptr = std::ptr::without_provenance_mut(token);
            // A time from now, and above zero. One that has passed would send the signal at once.
            soon.it_value.tv_nsec = 1;
            let (clock, mut id) = (libc::c_long::from(proc::cpu_clock(thread)), 0);
            let made = libc::syscall(libc::SYS_timer_create, clock, &event, &mut id) == 0;
            timer.id = made.then_some(id);
            let (id, no_flags) = (libc::c_long::from(timer.id?), 0 as libc::c_long);
            (libc::syscall(libc::SYS_timer_settime, id, no_flags, &soon, null::<c_void>()) == 0)
                .then_some(timer)
        }
    }

    pub(super) fn has_fired(&self) -> bool {
        slot_of(self.token).state.load(Relaxed) == self.token | DONE
    }

    /// Gives the capture back, and whether the handler has filled it in.
    pub(super) fn disarm(&mut self) -> Option<(Box<Capture>, bool)> {
        let (capture, state) = (self.capture.take()?, &slot_of(self.token).state);
        // SAFETY: the timer is ours.
        self.id.map(|id| unsafe { libc::syscall(libc::SYS_timer_delete, libc::c_long::from(id)) });
        loop {
            let free = |now: usize| (now != self.token | COPYING).then_some(0);
            match state.fetch_update(AcqRel, Relaxed, free) {
                Ok(was) => {
                    // SAFETY: the slot has lost our token, so no handler can reach the box any more.
                    let capture = unsafe { Box::from_raw(capture.as_ptr()) };
                    return Some((capture, was % PHASES == DONE));
                }
                Err(_) => std::thread::sleep(Duration::from_micros(200)),
            }
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.disarm();
    }
}
