//! An allocator that counts, and can time an allocation.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Barrier;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

use tracing_latency::timer;

use crate::rig::Rig;

/// What the threads of one test have allocated. Tests run side by side, so each has its own.
#[derive(Default)]
struct Account {
    bytes: AtomicIsize,
    allocations: AtomicIsize,
}

thread_local! {
    static ACCOUNT: Cell<Option<&'static Account>> = const { Cell::new(None) };
    /// A recorder in which the thread's next allocation is timed.
    pub static TIME_NEXT: Cell<Option<&'static Rig>> = const { Cell::new(None) };
    /// How many allocations go by before that one.
    pub static SKIP: Cell<u32> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let due = SKIP.replace(SKIP.get().saturating_sub(1)) == 0;
        let _timer =
            due.then(|| TIME_NEXT.take()).flatten().map(|rig| timer!(rig.recorder, "allocate"));
        if let Some(account) = ACCOUNT.get() {
            account.bytes.fetch_add(layout.size() as isize, Relaxed);
            account.allocations.fetch_add(1, Relaxed);
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        ACCOUNT
            .get()
            .inspect(|account| _ = account.bytes.fetch_sub(layout.size() as isize, Relaxed));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The bytes that `work` leaves allocated, and how often it allocates.
pub fn measure(work: impl FnOnce()) -> (isize, isize) {
    let account: &Account = Box::leak(Box::default());
    ACCOUNT.set(Some(account));
    work();
    ACCOUNT.set(None);
    (account.bytes.load(Relaxed), account.allocations.load(Relaxed))
}

/// Runs `work` on threads that are all alive at once and use this thread's account.
pub fn together(rig: &Rig, threads: usize, work: impl Fn() + Sync) {
    let (account, all_alive) = (ACCOUNT.get(), Barrier::new(threads));
    let each = || {
        ACCOUNT.set(account);
        rig.run(&work);
        all_alive.wait();
    };
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|_| scope.spawn(each)));
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// The bytes so far of the [`measure`] that this thread is in.
pub fn bytes_so_far() -> isize {
    ACCOUNT.get().unwrap().bytes.load(Relaxed)
}
