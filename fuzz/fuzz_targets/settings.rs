//! The input is a line per variable, in the order of `VARIABLES`. No value may cause a panic.

#![no_main]

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use tracing_latency::{Builder, Error, ManualClock, Recorder};

/// `PEAK` is left out, since it may name any file to read.
const VARIABLES: [&str; 12] = [
    "",
    "_OUTPUT",
    "_FILTER",
    "_INTERVAL",
    "_PERCENTILES",
    "_GROUP_BY",
    "_MAX_SERIES",
    "_MAX_MEMORY",
    "_PRECISION",
    "_SIGNALS",
    "_CLOCK",
    "_GPU",
];

fuzz_target!(|input: &[u8]| {
    let mut values = input.split(|&byte| byte == b'\n' || byte == 0).map(OsStr::from_bytes);
    for variable in VARIABLES {
        let value = values.next().unwrap_or_default();
        // SAFETY: the only other threads are those of recorders, which have written their reports.
        unsafe { std::env::set_var(format!("TRACING_LATENCY{variable}"), value) };
        if let Some(text) = value.to_str()
            && let Err(error) = Recorder::builder().enabled(false).filter(text).output(text).build()
        {
            assert!(matches!(error, Error::Setting { .. }));
            assert!(!error.to_string().contains(char::is_control), "{error:?}");
        }
    }
    // The outputs that were parsed are replaced, so that nothing is written or sent anywhere.
    let builder = Builder::from_env().enabled(true).output("txt:/dev/null");
    let recorder = builder.clock(ManualClock::new()).build().unwrap();
    recorder.record("call", Duration::from_millis(3));
    assert_eq!(recorder.snapshot().get("call").unwrap().completed(), 1);
    recorder.shutdown().unwrap();
});
