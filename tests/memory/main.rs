//! Memory, by the bytes that a counting allocator sees. A release build runs the full sizes.

#![cfg(not(tracing_latency_off))]

mod counting;
#[expect(dead_code, reason = "the other test programs use the rest")]
#[path = "../recording/rig.rs"]
mod rig;

mod budget_holds;
mod changes_give_memory_back;
mod growth;
mod timed_allocator;
