//! How a signal handler wakes one thread. A ring that comes before the wait is not lost.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

/// Sequentially consistent, as nothing here is hot.
pub(super) struct Bell {
    /// 1 from a ring until the thread has heard it.
    rung: AtomicU32,
    #[cfg(not(target_os = "linux"))]
    waiter: std::sync::OnceLock<std::thread::Thread>,
}

impl Bell {
    pub(super) const fn new() -> Self {
        Self {
            rung: AtomicU32::new(0),
            #[cfg(not(target_os = "linux"))]
            waiter: std::sync::OnceLock::new(),
        }
    }

    pub(super) fn ring(&self) {
        self.rung.store(1, SeqCst);
        #[cfg(target_os = "linux")]
        self.futex(libc::FUTEX_WAKE, 1);
        #[cfg(not(target_os = "linux"))]
        self.waiter.get().into_iter().for_each(std::thread::Thread::unpark);
    }

    pub(super) fn wait(&self) {
        #[cfg(not(target_os = "linux"))]
        self.waiter.get_or_init(std::thread::current);
        while self.rung.swap(0, SeqCst) == 0 {
            #[cfg(target_os = "linux")]
            self.futex(libc::FUTEX_WAIT, 0);
            #[cfg(not(target_os = "linux"))]
            std::thread::park();
        }
    }

    /// `thread::park` would allocate, and so have glibc reserve a heap for a thread that only waits.
    #[cfg(target_os = "linux")]
    fn futex(&self, operation: libc::c_int, value: u32) {
        let (operation, no_timeout) =
            (operation | libc::FUTEX_PRIVATE_FLAG, std::ptr::null::<()>());
        // SAFETY: the pointer is to an atomic that outlives the call.
        unsafe { libc::syscall(libc::SYS_futex, self.rung.as_ptr(), operation, value, no_timeout) };
    }
}
