//! tracing's global level and its cached interest, which only a whole process has.

use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Level, info_span, trace_span};
use tracing_latency::{Builder, Change, ManualClock, Recorder};

use crate::child::program;
use crate::stack;

tests! {
    the_level_and_the_call_sites_are_as_before,
    a_refusal_from_the_time_of_the_change_costs_the_log_no_span,
}

/// Installs `word`, as [`stack`] or as `init`, and makes a change that is then undone.
pub fn step(word: &str) {
    let clock = ManualClock::new();
    Builder::from_env().clock(clock.clone()).install().unwrap();
    // The tests have tracing's `log` feature, for which `init()` keeps all levels if it comes first.
    drop(tracing::dispatcher::set_default(&tracing::Dispatch::none()));
    if word == "init" { tracing_latency::init() } else { stack::install(word) }
    let look = || println!("{} {}", LevelFilter::current(), !trace_span!("step").is_disabled());
    look();
    let second = Duration::from_secs(1);
    Recorder::global().set(Change::new().on().filter("trace").lasting(second)).unwrap();
    look();
    // A stricter log's filter refuses this, and nothing follows that would take its refusal away.
    let _ = tracing::span_enabled!(Level::TRACE);
    clock.advance(second);
    Recorder::global().last(Duration::ZERO);
    info_span!("request").in_scope(|| tracing::info!(target: "log", "served"));
    look();
}

fn the_level_and_the_call_sites_are_as_before() {
    let cases = [
        ("init", "on", "info"),
        ("init", "standby", "error"),
        ("log=warn+ours", "on", "info"),
        ("ours+log~warn", "standby", "warn"),
    ];
    for (stack, switch, level) in cases {
        let ended = program(&format!("undo_trace:{stack}")).switch(switch).run();
        assert_eq!(ended.stdout, format!("{level} false\ntrace true\n{level} false\n"), "{stack}");
    }
}

fn a_refusal_from_the_time_of_the_change_costs_the_log_no_span() {
    for stack in ["log=info+ours", "ours+log=info"] {
        let ended = program(&format!("undo_trace:{stack}")).run();
        assert!(ended.stdout.contains("INFO request: log: served"), "{stack}: {}", ended.stdout);
    }
}
