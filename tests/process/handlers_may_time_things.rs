use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tracing_latency::{Loss, Recorder, timer};

use crate::child::program;
use crate::os;

tests! {
    in_another_recorder_than_the_call_that_they_interrupt,
}

fn in_another_recorder_than_the_call_that_they_interrupt() {
    program("interrupt_timers").run();
}

/// The program's side. Signals land at any instruction of a timer, and each times a call.
pub fn interrupt_timers() {
    static RECORDERS: LazyLock<[Recorder; 2]> =
        LazyLock::new(|| [(); 2].map(|()| Recorder::builder().output("").build().unwrap()));
    static HANDLED: AtomicU64 = AtomicU64::new(0);
    extern "C" fn handler(_: i32) {
        drop(timer!(RECORDERS[1], "call"));
        HANDLED.fetch_add(1, SeqCst);
    }

    handler(0);
    let mut made = 0;
    os::interrupt_every(Duration::from_micros(250), handler, || {
        while HANDLED.load(SeqCst) < 5000 {
            drop(timer!(RECORDERS[0], "call"));
            made += 1;
        }
    });
    let counts = RECORDERS.each_ref().map(|recorder| {
        let snapshot = recorder.snapshot();
        snapshot.get("call").unwrap().completed() + snapshot.losses().get(Loss::Reentrant)
    });
    assert_eq!(counts, [made, HANDLED.load(SeqCst)]);
}
