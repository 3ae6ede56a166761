//! GPU timing through the real cudarc, on a stand-in for the driver. Each test runs in a process
//! of its own. `GPU_TESTS=hardware` runs the conformance tests on the installed driver instead.

#![cfg(all(target_os = "linux", not(tracing_latency_off)))]

#[path = "../../examples/gpu/kernels.rs"]
mod kernels;

/// This level puts "gpu" in each test's name, so that `cargo test gpu` selects them all.
#[path = "."]
mod gpu {
    mod capture;
    mod child;
    mod conformance;
    mod devices;
    mod driver_calls;
    mod exit;
    mod faults;
    mod pending;
    mod rig;
    mod spans;
    mod standin;
    mod stream_time;
    mod work;
}
