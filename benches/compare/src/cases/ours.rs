use std::hint::black_box;

use tracing_latency::{Builder, Recorder, scope, timer};
use tracing_subscriber::prelude::*;

use super::functions::{labelled, long, names_in_turn, span, ten_polls, tree};
use super::{Case, Subject, calls, case};

pub fn cases() -> Vec<Case> {
    vec![
        case("init", "`#[instrument]` through `init()`", || init(calls!(span), 1)),
        case("layer", "`#[instrument]` through `layer()`", || layer(calls!(span), 1)),
        case("scope", "`scope!`", || guard(calls!(scoped))),
        case("timer", "`timer!`", || guard(calls!(timed))),
        case("init-x2", "on two threads", || init(calls!(span), 1)).on_two_threads(),
        case("layer-x2", "on two threads", || layer(calls!(span), 1)).on_two_threads(),
        case("scope-x2", "on two threads", || guard(calls!(scoped))).on_two_threads(),
        case("timer-x2", "on two threads", || guard(calls!(timed))).on_two_threads(),
        case("init-off", "switched off", || {
            tracing_latency::init();
            Subject::new(calls!(span))
        }),
        case("layer-off", "switched off", || {
            with_layer();
            Subject::new(calls!(span))
        }),
        case("scope-off", "switched off", || Subject::new(calls!(scoped))),
        case("timer-off", "switched off", || Subject::new(calls!(timed))),
        case("init-long", "a microsecond of work", || init(calls!(long), 1)),
        case("layer-long", "a microsecond of work", || layer(calls!(long), 1)),
        case("init-tree", "three nested spans", || init(calls!(tree), 3)),
        case("layer-tree", "three nested spans", || layer(calls!(tree), 3)),
        case("init-label", "one string label", || by_route(tracing_latency::init)),
        case("layer-label", "one string label", || by_route(with_layer)),
        case("init-async", "a future of ten polls", || init(calls!(ten_polls), 1)),
        case("layer-async", "a future of ten polls", || layer(calls!(ten_polls), 1)),
        case("init-1", "one name, from a table", || init(names_in_turn::<1>, 1)),
        case("init-1000", "1,000 names in turn", || init(names_in_turn::<1000>, 1)),
        case("layer-1", "one name, from a table", || layer(names_in_turn::<1>, 1)),
        case("layer-1000", "1,000 names in turn", || layer(names_in_turn::<1000>, 1)),
    ]
}

/// Makes the global recorder, with nothing to print at exit.
pub fn install(builder: Builder) -> &'static Recorder {
    builder.output("").install().unwrap()
}

pub fn with_layer() {
    tracing_subscriber::registry().with(tracing_latency::layer()).init();
}

fn init(run: fn(u64), spans: u64) -> Subject {
    recorded(Recorder::builder(), tracing_latency::init, run, spans)
}

fn layer(run: fn(u64), spans: u64) -> Subject {
    recorded(Recorder::builder(), with_layer, run, spans)
}

fn guard(run: fn(u64)) -> Subject {
    recorded(Recorder::builder(), || (), run, 1)
}

fn by_route(attach: fn()) -> Subject {
    recorded(Recorder::builder().group_by(["route"]), attach, calls!(labelled), 1)
}

/// `spans` is how many samples one call makes.
fn recorded(builder: Builder, attach: fn(), run: fn(u64), spans: u64) -> Subject {
    let recorder = install(builder);
    attach();
    Subject::new(run).counted(move || {
        let snapshot = recorder.snapshot();
        assert!(snapshot.losses().is_empty(), "{:?}", snapshot.losses());
        let samples: u64 = snapshot.series().iter().map(|series| series.wall().count()).sum();
        assert_eq!(samples % spans, 0);
        samples / spans
    })
}

#[inline(never)]
fn scoped() {
    scope!("scope");
    black_box(());
}

#[inline(never)]
fn timed() {
    let _timer = timer!("timer");
    black_box(());
}
