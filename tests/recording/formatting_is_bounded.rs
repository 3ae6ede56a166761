//! How much of the program's `Debug`, `Display` and `Error` code we run.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use tracing::field::{Empty, debug};
use tracing::info_span;
use tracing_latency::{Change, Loss};

use crate::rig::{Rig, builder, each_way, each_way_with, ms};

thread_local! {
    static RUNS: Cell<u32> = const { Cell::new(0) };
}

/// Counts how often any of its code runs, and prints this many bytes.
struct Watched(usize);

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        RUNS.set(RUNS.get() + 1);
        f.write_str(&"x".repeat(self.0))
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Watched {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        RUNS.set(RUNS.get() + 1);
        None
    }
}

/// Makes one call with every kind of value. Gives how often the program's code ran, and the values kept.
fn call(rig: &Rig) -> (u32, String) {
    rig.recorder.reset();
    RUNS.set(0);
    let span = info_span!(
        "call",
        a = 1u8,
        b = -2i128,
        c = 3u128,
        d = 0.5,
        e = true,
        f = "text",
        debug = ?Watched(1),
        display = %Watched(2),
        error = &Watched(3) as &dyn std::error::Error,
        gpu = ?Watched(4),
        late = Empty,
    );
    span.record("late", debug(Watched(5)));
    span.in_scope(|| {
        tracing::error!(error = ?Watched(6), "{}", Watched(7));
        rig.pass(1);
    });
    drop(span);
    let call = rig.get("call");
    let values = call.slowest()[0].fields().map(|(field, value)| format!("{field}={value}"));
    (RUNS.get(), Vec::from_iter(values).join(" "))
}

const PLAIN: &str = "a=1 b=-2 c=3 d=0.5 e=true f=text";
const ALL: &str =
    "a=1 b=-2 c=3 d=0.5 debug=x display=xx e=true error=xxx f=text gpu=xxxx late=xxxxx";

#[test]
fn none_of_it_runs_with_default_settings() {
    each_way(|rig| assert_eq!(call(rig), (0, String::new())));
}

#[test]
fn a_star_that_is_set_later_reads_only_numbers_booleans_and_strings() {
    for lasting in [None, Some(ms(1000))] {
        each_way(|rig| {
            let change = lasting.into_iter().fold(Change::new().fields(["*"]), Change::lasting);
            rig.recorder.set(change).unwrap();
            assert_eq!(call(rig), (0, PLAIN.into()));
            // A change of something else must not make it the star of the start.
            rig.recorder.set(Change::new().filter("debug")).unwrap();
            assert_eq!(call(rig), (0, PLAIN.into()));
        });
    }
}

#[test]
fn a_star_at_the_start_formats_each_value_once_and_again_does_after_an_undo() {
    each_way_with(builder().fields(["*"]), |rig| {
        assert_eq!(call(rig), (5, ALL.into()));
        rig.recorder.set(Change::new().fields(["*"]).lasting(ms(1000))).unwrap();
        assert_eq!(call(rig), (0, PLAIN.into()));
        rig.pass(1000);
        rig.recorder.last(Duration::ZERO);
        assert_eq!(call(rig), (5, ALL.into()));
    });
}

#[test]
fn a_field_that_is_named_is_formatted_once_however_many_settings_name_it() {
    each_way(|rig| {
        let change = Change::new().fields(["debug", "late"]).group_by(["debug"]).inherit(["debug"]);
        rig.recorder.set(change).unwrap();
        assert_eq!(call(rig), (2, "debug=x late=xxxxx".into()));
    });
}

#[test]
fn of_a_long_value_128_bytes_are_kept() {
    each_way_with(builder().fields(["body"]), |rig| {
        info_span!("call", body = ?Watched(1 << 20)).in_scope(|| rig.pass(1));
        let call = rig.get("call");
        assert_eq!(Vec::from_iter(call.slowest()[0].fields()), [("body", &*"x".repeat(128))]);
        assert_eq!(rig.losses(), [(Loss::TextCut, 1)]);
    });
}
