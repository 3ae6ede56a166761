//! How a signal handler wakes one thread. A ring that comes before the wait is not lost.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

// `thread::park` would allocate, and so have glibc reserve a heap for a thread that only waits.
#[cfg(target_os = "linux")]
use rustix::thread::futex;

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
        let _ = futex::wake(&self.rung, futex::Flags::PRIVATE, 1);
        #[cfg(not(target_os = "linux"))]
        self.waiter.get().into_iter().for_each(std::thread::Thread::unpark);
    }

    pub(super) fn wait(&self) {
        #[cfg(not(target_os = "linux"))]
        self.waiter.get_or_init(std::thread::current);
        while self.rung.swap(0, SeqCst) == 0 {
            #[cfg(target_os = "linux")]
            let _ = futex::wait(&self.rung, futex::Flags::PRIVATE, 0, None);
            #[cfg(not(target_os = "linux"))]
            std::thread::park();
        }
    }
}
