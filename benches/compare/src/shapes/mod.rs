//! The shapes of program that the tools are timed on.

pub mod functions;
mod h2_pipe;
pub mod moving;
pub mod names;
pub mod request;
mod threads;

pub use threads::{Run, Spent, on_one_thread, on_two_threads};

/// A loop of direct calls to one function.
macro_rules! calls {
    ($function:expr) => {
        |calls: u64| (0..calls).for_each(|_| $function())
    };
}
pub(crate) use calls;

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
    /// The filter that lets all of its spans through.
    pub filter: &'static str,
    /// Sets up the shape's form for `tracing`, once there is a subscriber.
    pub start: fn() -> Run,
}

/// The shapes that have limits against the release.
pub const MAIN: [Shape; 5] = [MOVING, REQUEST, H2, NAMES, SPAN];
/// Those that show the cost of one thing each.
pub const SMALL: [Shape; 4] = [ONE_NAME, LONG, TREE, ASYNC];

pub const SPAN: Shape = Shape {
    name: "span",
    about: "an empty function",
    spans_per_call: 1,
    spans_at_start: 0,
    calls_per_round: 12_000,
    filter: "info",
    start: || on_one_thread(calls!(functions::span)),
};

pub const NAMES: Shape = Shape {
    name: "names",
    about: "1,000 names in turn",
    start: || on_one_thread(names::in_turn::<1000>),
    ..SPAN
};

pub const REQUEST: Shape = Shape {
    name: "request",
    about: "a request with eight children of about 1 µs",
    spans_per_call: 9,
    calls_per_round: 240,
    start: || on_one_thread(calls!(request::with_tracing)),
    ..SPAN
};

pub const MOVING: Shape = Shape {
    name: "moving",
    about: "async calls of three children that change threads at each poll",
    spans_per_call: 4,
    calls_per_round: 8 * moving::CALLS_AT_ONCE,
    start: || moving::start(moving::with_tracing),
    ..SPAN
};

pub const H2: Shape = Shape {
    name: "h2",
    about: "h2 over a pipe, with every span",
    spans_per_call: h2_pipe::SPANS_PER_REQUEST,
    spans_at_start: h2_pipe::SPANS_AT_START,
    calls_per_round: 120,
    filter: "trace",
    start: h2_pipe::start,
};

pub const ONE_NAME: Shape = Shape {
    name: "one-name",
    about: "the first of the 1,000 names, again and again",
    start: || on_one_thread(names::in_turn::<1>),
    ..SPAN
};

pub const LONG: Shape = Shape {
    name: "long",
    about: "a microsecond of work",
    calls_per_round: 2000,
    start: || on_one_thread(calls!(functions::long)),
    ..SPAN
};

pub const TREE: Shape = Shape {
    name: "tree",
    about: "three nested spans",
    spans_per_call: 3,
    calls_per_round: 4000,
    start: || on_one_thread(calls!(functions::tree)),
    ..SPAN
};

pub const ASYNC: Shape = Shape {
    name: "async",
    about: "a future of ten polls",
    calls_per_round: 2000,
    start: || on_one_thread(calls!(functions::ten_polls)),
    ..SPAN
};
