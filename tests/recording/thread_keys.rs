//! Timing in the destructor of a C thread key, after std has dropped the thread's handle.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::mpsc::{Sender, channel};

use tracing_latency::Recorder;

use crate::rig::{builder, ms};

thread_local! {
    static PANICKED: Cell<bool> = const { Cell::new(false) };
}

struct Farewell {
    key: libc::pthread_key_t,
    /// Which round of destructors comes next. There are four.
    round: u8,
    recorder: Recorder,
    panicked: Sender<bool>,
}

impl Farewell {
    fn leave(self) {
        // SAFETY: the key is live, and its destructor takes the box back.
        unsafe { libc::pthread_setspecific(self.key, Box::into_raw(Box::new(self)).cast()) };
    }

    unsafe extern "C" fn run(boxed: *mut c_void) {
        // SAFETY: only `leave` gives the key a value, and each value is destroyed once.
        let farewell = *unsafe { Box::from_raw(boxed.cast::<Self>()) };
        match farewell.round {
            // The second is after std's first, whatever the order of keys.
            2 => farewell.recorder.record("farewell", ms(1)),
            4 => {
                farewell.recorder.record("last", ms(1));
                return farewell.panicked.send(PANICKED.get()).unwrap();
            }
            _ => {}
        }
        Self { round: farewell.round + 1, ..farewell }.leave();
    }
}

#[test]
fn a_key_destructor_records_with_no_panic_and_leaves_no_state_behind() {
    let hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANICKED.set(true);
        hook(panic);
    }));
    let mut key = 0;
    // SAFETY: `key` is a place to write to, and the destructor fits the values of `leave`.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(Farewell::run)) }, 0);

    for known in [true, false] {
        let (recorder, (panicked, outcome)) = (builder().build().unwrap(), channel());
        let farewell = Farewell { key, round: 1, recorder: recorder.clone(), panicked };
        let thread = std::thread::spawn(move || {
            if known {
                farewell.recorder.record("earlier", ms(1));
            }
            farewell.leave();
        });
        assert!(!outcome.recv().unwrap());
        let thread_of = |name| {
            let seen = recorder.snapshot().get(name).unwrap();
            assert_eq!(seen.completed(), 1);
            seen.slowest()[0].thread().to_owned()
        };
        let id = format!("{:?}", thread.thread().id());
        assert_eq!(thread_of("farewell"), if known { "(ending)" } else { &id });
        // A thread goes by this name once it has given up its state.
        assert_eq!(thread_of("last"), "(ending)");
    }
}
