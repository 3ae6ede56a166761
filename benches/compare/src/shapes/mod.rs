//! The shapes of program that the tools are timed on.

mod cold;
pub mod functions;
mod futures;
mod h2_pipe;
pub mod moving;
pub mod names;
pub mod request;
mod threads;
pub mod work;

use tracing_latency::Builder;

pub use threads::{Run, Spent, on_one_thread, on_two_threads};

/// A loop of direct calls to one function.
macro_rules! calls {
    ($function:expr) => {
        |calls: u64| (0..calls).for_each(|_| $function())
    };
}
pub(crate) use calls;

/// Starts a shape that is such a loop on one thread.
macro_rules! alone {
    ($function:expr) => {
        || on_one_thread(calls!($function))
    };
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub name: &'static str,
    pub about: &'static str,
    pub spans_per_call: u64,
    /// The spans that belong to no call, such as those of a handshake.
    pub spans_at_start: u64,
    /// Enough for a millisecond or a few: long enough to hold a tool's occasional work, such as
    /// emptying a buffer, and short enough that most rounds are not interrupted.
    pub calls_per_round: u64,
    /// Changes the default settings to those that it needs.
    pub settings: fn(Builder) -> Builder,
    /// Sets up the shape's form for `tracing`, once there is a subscriber.
    pub start: fn() -> Run,
}

/// The shapes that other tools are timed on too.
pub const MAIN: [Shape; 5] = [REQUEST, MOVING, H2, SPAN, NAMES];

pub const SPAN: Shape = Shape {
    name: "span",
    about: "Empty",
    spans_per_call: 1,
    spans_at_start: 0,
    calls_per_round: 12_000,
    settings: |builder| builder,
    start: alone!(functions::span),
};

pub const NAMES: Shape = Shape {
    name: "names",
    about: "1,000 names",
    start: || on_one_thread(names::with_tracing),
    ..SPAN
};

pub const REQUEST: Shape = Shape {
    name: "request",
    about: "Request",
    spans_per_call: 9,
    calls_per_round: 240,
    start: alone!(request::with_tracing),
    ..SPAN
};

pub const MOVING: Shape = Shape {
    name: "moving",
    about: "Moving tasks",
    spans_per_call: 4,
    calls_per_round: 8 * moving::CALLS_AT_ONCE,
    start: || moving::start(moving::with_tracing),
    ..SPAN
};

pub const H2: Shape = Shape {
    name: "h2",
    about: "h2",
    spans_per_call: h2_pipe::SPANS_PER_REQUEST,
    spans_at_start: h2_pipe::SPANS_AT_START,
    calls_per_round: 120,
    settings: |builder| builder.filter("trace"),
    start: h2_pipe::start,
};

/// The shapes that show what one feature costs. Most come as a small and a large one.
pub const FEATURES: [Shape; 17] = [
    Shape { settings: by_route, ..feature("label", "One label", 1, alone!(functions::labelled)) },
    Shape {
        settings: all_fields,
        ..feature("fields", "`FIELDS=*`: three fields", 1, alone!(functions::three_fields))
    },
    Shape {
        settings: all_fields,
        ..feature("many-fields", "`FIELDS=*`: nine in two spans", 2, alone!(functions::nine_fields))
    },
    feature("work", "Work: elements, bytes and FLOP", 1, alone!(work::of_one_size)),
    feature("late-work", "Work: elements, recorded late", 1, alone!(work::recorded_late)),
    feature("varied-work", "Work: 24 sizes on two backends", 1, || on_one_thread(work::varied)),
    feature("polls", "`instrument`: ten polls", 1, alone!(futures::instrumented::<10>)),
    feature("timed", "`timed`: one poll", 1, alone!(futures::timed::<1>)),
    feature("timed-polls", "`timed`: ten polls", 1, alone!(futures::timed::<10>)),
    feature("tower", "`RequestLayer`", 1, || futures::requests(1)),
    Shape {
        settings: |builder| builder.group_by(["route", "status"]),
        ..feature("tower-routes", "`RequestLayer`: 1,000 routes", 1, || futures::requests(1000))
    },
    feature("carry", "`carry_once`: one child", 2, alone!(functions::carries_one)),
    feature("carry-many", "`carry`: 99 children", 100, alone!(functions::carries_many)),
    feature("scope", "`scope!`", 1, alone!(functions::scope)),
    feature("scopes", "`scope!`: eight in a span", 9, alone!(functions::eight_scopes)),
    // A round is about as many spans as a thread's buffer holds.
    Shape {
        calls_per_round: 270,
        ..feature("cold", "Cold caches: an empty span", 1, || cold::start(functions::span))
    },
    Shape {
        calls_per_round: 30,
        ..feature("cold-request", "Cold caches: the request", 9, || {
            cold::start(request::with_tracing)
        })
    },
];

const fn feature(
    name: &'static str,
    about: &'static str,
    spans_per_call: u64,
    start: fn() -> Run,
) -> Shape {
    Shape { name, about, spans_per_call, calls_per_round: 6000 / spans_per_call, start, ..SPAN }
}

fn by_route(builder: Builder) -> Builder {
    builder.group_by(["route"])
}

fn all_fields(builder: Builder) -> Builder {
    builder.fields(["*"])
}
