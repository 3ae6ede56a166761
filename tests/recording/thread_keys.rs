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
    waited: bool,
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
        if farewell.waited {
            farewell.recorder.record("farewell", ms(1));
            farewell.panicked.send(PANICKED.get()).unwrap();
        } else {
            // To the next round of destructors, which is after std's whatever the order of keys.
            Self { waited: true, ..farewell }.leave();
        }
    }
}

#[test]
fn a_key_destructor_records_and_a_known_thread_does_not_panic() {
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
        let farewell = Farewell { key, waited: false, recorder: recorder.clone(), panicked };
        std::thread::spawn(move || {
            if known {
                farewell.recorder.record("earlier", ms(1));
            }
            farewell.leave();
        });
        assert!(!(outcome.recv().unwrap() && known));
        let seen = recorder.snapshot().get("farewell").unwrap();
        assert_eq!((seen.completed(), seen.slowest()[0].thread()), (1, "(ending)"));
    }
}
