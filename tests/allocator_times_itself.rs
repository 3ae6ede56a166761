//! A global allocator with a `scope!` in it and no guard of its own, so that our first use comes
//! before `main`, and starting up comes back to us.

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::Command;

struct Timed;

// SAFETY: every request goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Timed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        tracing_latency::scope!("allocate");
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        tracing_latency::scope!("free");
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Timed = Timed;

#[test]
fn threads_allocate() {
    let threads = [(); 4]
        .map(|()| std::thread::spawn(|| (0..5000).map(|n| n.to_string().len()).sum::<usize>()));
    assert_eq!(threads.map(|thread| thread.join().unwrap()), [18_890; 4]);
}

#[test]
fn the_program_runs_switched_off_and_on() {
    for (switch, has_table) in [("0", false), ("1", !cfg!(tracing_latency_off))] {
        let mut program = Command::new(std::env::current_exe().unwrap());
        let ended = program.arg("threads_allocate").env_clear().env("TRACING_LATENCY", switch);
        let ended = ended.output().unwrap();
        let stderr = String::from_utf8_lossy(&ended.stderr);
        assert!(ended.status.success() && stderr.contains("\nallocate ") == has_table, "{stderr}");
    }
}
