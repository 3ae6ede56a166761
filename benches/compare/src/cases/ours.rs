//! Each of our ways in.

use std::hint::black_box;

use tracing_latency::{Builder, Clock, Recorder, init, timer};
use tracing_subscriber::prelude::*;

use super::{Case, Subject, case, tool_on};
use crate::shapes::functions::{scope, span};
use crate::shapes::{Run, Shape, calls, on_one_thread, on_two_threads, work};

pub fn on(shape: Shape) -> [Case; 2] {
    let start = |attach| move || recorded(builder_for(shape), attach, shape.start);
    [
        tool_on(shape, "init", "`init()`", start(init as fn())).ours(),
        tool_on(shape, "layer", "`layer()`, with its registry", start(with_layer)).ours(),
    ]
}

pub fn with_the_os_clock(shape: Shape) -> Case {
    let start = move || recorded(builder_for(shape).clock(Clock::Os), init, shape.start);
    tool_on(shape, "os", "`init()` with `CLOCK=os`", start).ours()
}

pub fn within_a_budget(shape: Shape) -> [Case; 2] {
    let start = |attach: fn()| {
        move || {
            install(builder_for(shape).budget("1%"));
            attach();
            Subject::new((shape.start)())
        }
    };
    [
        tool_on(shape, "init-budget", "`init()` with `BUDGET=1%`", start(init)).ours(),
        tool_on(shape, "layer-budget", "`layer()` with `BUDGET=1%`", start(with_layer)).ours(),
    ]
}

pub fn others() -> Vec<Case> {
    let cases = [
        case("timer", "`timer!`", || alone(calls!(timer))),
        case("timer-work", "`timer!` with work", || alone(calls!(work::in_a_timer))),
        case("scope-work", "`scope!` with work", || alone(calls!(work::in_a_scope))),
        case("init-x2", "`init()`, on two threads", || paired(init)),
        case("layer-x2", "`layer()`, on two threads", || paired(with_layer)),
        case("init-cpu", "`init()` with `CPU_TIME=on`", || {
            recorded(Recorder::builder().cpu_time(true), init, || on_one_thread(calls!(span)))
        }),
        case("init-off", "`init()`, switched off", || switched_off(init, calls!(span))),
        case("layer-off", "`layer()`, switched off", || switched_off(with_layer, calls!(span))),
        case("scope-off", "`scope!`, switched off", || switched_off(|| (), calls!(scope))),
        case("timer-off", "`timer!`, switched off", || switched_off(|| (), calls!(timer))),
        case("init-standby", "`init()`, on standby", || on_standby(init, calls!(span))),
        case("layer-standby", "`layer()`, on standby", || on_standby(with_layer, calls!(span))),
        case("scope-standby", "`scope!`, on standby", || on_standby(|| (), calls!(scope))),
        case("use-gpu", "`GpuThreshold::use_gpu`", || {
            let threshold = install(Recorder::builder()).gpu_threshold("saxpy", 10_000);
            Subject::new(on_one_thread(move |calls| {
                (0..calls).for_each(|_| _ = black_box(threshold.use_gpu(work::size())));
            }))
        }),
    ];
    cases.map(Case::ours).into()
}

/// Makes the global recorder, with nothing to print at exit.
pub fn install(builder: Builder) -> &'static Recorder {
    builder.output("").install().unwrap()
}

pub fn with_layer() {
    tracing_subscriber::registry().with(tracing_latency::layer()).init();
}

fn builder_for(shape: Shape) -> Builder {
    (shape.settings)(Recorder::builder())
}

fn alone(make_calls: fn(u64)) -> Subject {
    recorded(Recorder::builder(), || (), || on_one_thread(make_calls))
}

fn paired(attach: fn()) -> Subject {
    recorded(Recorder::builder(), attach, || on_two_threads(calls!(span)))
}

fn switched_off(attach: fn(), make_calls: fn(u64)) -> Subject {
    attach();
    Subject::calling(make_calls)
}

fn on_standby(attach: fn(), make_calls: fn(u64)) -> Subject {
    install(Recorder::builder().standby(true));
    attach();
    Subject::calling(make_calls)
}

fn recorded(builder: Builder, attach: fn(), start: impl FnOnce() -> Run) -> Subject {
    let recorder = install(builder);
    attach();
    Subject::new(start()).counted(move || {
        let snapshot = recorder.snapshot();
        assert!(snapshot.losses().is_empty(), "{:?}", snapshot.losses());
        snapshot.series().iter().map(|series| series.wall().count()).sum()
    })
}

#[inline(never)]
fn timer() {
    let _timer = timer!("timer");
    black_box(());
}
