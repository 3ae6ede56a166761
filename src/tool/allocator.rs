//! Snapshots that could be read may still be too large to merge or to report on.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

use crate::headroom;
use crate::tool::bad_input::BadInput;

/// The system's allocator. When memory runs out, the tool ends as for bad input, and does not abort.
#[derive(Debug)]
pub struct Allocator;

fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() && !headroom::is_asking() {
        let line = "tracing-latency: there is not enough memory for this input\n";
        let _ = std::io::stderr().write_all(line.as_bytes());
        std::process::exit(BadInput::STATUS.into());
    }
    memory
}

// SAFETY: each call goes to `System` as it is, and `or_exit` does not unwind.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps to the same contract.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above, and `memory` came from `System`.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as for `realloc`.
        unsafe { System.dealloc(memory, layout) }
    }
}
