//! Calls that find nothing in their core's caches, as when a program does much between spans.

use std::hint::black_box;
use std::time::Instant;

use super::threads::{Run, Spent};
use crate::os;

/// Several times a core's own caches. The cache that all cores share keeps what it has.
const BYTES: usize = 4 << 20;
const CACHE_LINE: usize = 64;

pub fn start(call: fn()) -> Run {
    let memory = vec![1u8; BYTES];
    Box::new(move |calls, _| {
        let mut spent = Spent::default();
        for _ in 0..calls {
            let before = os::thread_cpu();
            black_box(black_box(&memory).iter().step_by(CACHE_LINE).fold(0, |all, it| all ^ it));
            spent.waiting += os::thread_cpu() - before;

            let start = Instant::now();
            call();
            spent.calling += start.elapsed();
        }
        spent
    })
}
