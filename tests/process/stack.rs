//! Builds a global subscriber from a description, and runs spans, events and bare checks under it.
//!
//! A description lists layers from the registry up, joined by `+`:
//!
//! | word | layer |
//! |---|---|
//! | `ours` | `tracing_latency::layer()` |
//! | `log`, `log=warn`, `log~warn` | a log on stdout: unfiltered, with its own `Targets`, with its own `EnvFilter` |
//! | `only=warn`, `only~warn` | those filters, for the whole stack |
//! | `none` | an absent `Option` layer |
//! | `fmt=warn` | first only: `fmt().finish()` in place of the registry |
//! | `boxed` | first only: the two layers that follow, with the whole stack in a `Box` |
//! | `vec/a/b`, `and/a/b`, `some/a`, `reload/a` | `Vec`, `and_then`, `Some`, and `reload` with a swap |

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::task::{Context, Waker};

use tracing::level_filters::LevelFilter;
use tracing::{Instrument, Level, Span, Subscriber, field};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;
use tracing_subscriber::{EnvFilter, Layer, fmt, registry, reload};

/// How many spans of each level the workload makes.
pub const SPANS: u64 = 2 * ROUNDS * 11;
const ROUNDS: u64 = 2;

type Boxed<S> = Box<dyn Layer<S> + Send + Sync>;

thread_local! {
    static SWAPS: RefCell<Vec<Box<dyn FnOnce()>>> = RefCell::default();
    static TRACE_ARGUMENTS: Cell<u64> = const { Cell::new(0) };
}

/// The layer for a word, or `None` if it stands for ours alone and the run is without us.
fn layer<S>(word: &str) -> Option<Boxed<S>>
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    let log = || fmt::layer().without_time().with_ansi(false);
    let targets = |filter: &str| filter.parse::<Targets>().unwrap();
    let (kind, rest) = word.split_at(word.find(['=', '~', '/']).map_or(word.len(), |at| at + 1));
    let parts = || rest.split('/').filter_map(layer::<S>);
    Some(match kind {
        "ours" => std::env::var_os("TRACING_LATENCY").map(|_| tracing_latency::layer().boxed())?,
        "log" => log().boxed(),
        "log=" => log().with_filter(targets(rest)).boxed(),
        "log~" => log().with_filter(EnvFilter::new(rest)).boxed(),
        "only=" => Layer::boxed(targets(rest)),
        "only~" => Layer::boxed(EnvFilter::new(rest)),
        "none" => None::<Boxed<S>>.boxed(),
        "vec/" => Some(parts().collect::<Vec<_>>()).filter(|all| !all.is_empty())?.boxed(),
        "and/" => parts().reduce(|first, second| first.and_then(second).boxed())?,
        "some/" => Some(layer(rest)?).boxed(),
        "reload/" => {
            let (reloading, handle) = reload::Layer::new(layer::<S>(rest)?);
            let rest = rest.to_owned();
            let swap = move || handle.reload(layer::<S>(&rest).unwrap()).unwrap();
            SWAPS.with_borrow_mut(|swaps| swaps.push(Box::new(swap)));
            reloading.boxed()
        }
        _ => panic!("there is no layer {word:?}"),
    })
}

/// Adds the next layer that there is to `$stack`, once for each `$more`, and installs the result.
macro_rules! install {
    ($stack:expr, $words:ident) => {{
        assert!($words.all(|word| word == "ours"), "too many layers");
        $stack.init()
    }};
    ($stack:expr, $words:ident, $_more:tt $(, $more:tt)*) => {{
        let stack = $stack;
        match $words.find_map(layer) {
            Some(next) => install!(stack.with(next), $words $(, $more)*),
            None => stack.init(),
        }
    }};
}

/// Calls `$then` with each level, from ERROR down, and its name.
macro_rules! each_level {
    ($then:ident) => {
        $then!(Level::ERROR, "error");
        $then!(Level::WARN, "warn");
        $then!(Level::INFO, "info");
        $then!(Level::DEBUG, "debug");
        $then!(Level::TRACE, "trace");
    };
}

pub fn install(description: &str) {
    let mut words = description.split('+').peekable();
    if let Some(first) = words.next_if(|word| word.starts_with("fmt=")) {
        let level: LevelFilter = first["fmt=".len()..].parse().unwrap();
        install!(fmt().without_time().with_ansi(false).with_max_level(level).finish(), words, 1, 2);
    } else if words.next_if_eq(&"boxed").is_some() {
        let stack = registry().with(words.find_map(layer).unwrap());
        let stack = stack.with(words.find_map(layer).unwrap());
        let boxed: Box<dyn Subscriber + Send + Sync> = Box::new(stack);
        boxed.init();
    } else {
        install!(registry(), words, 1, 2, 3, 4);
    }
}

pub fn run(description: &str, with_checks: bool) {
    install(description);
    let spans_and_events = |check| spans_and_events(if with_checks { check } else { usize::MAX });
    for round in 0..ROUNDS {
        let _open = tracing::error_span!("round", round).entered();
        (0..11).for_each(spans_and_events);
        swap();
        (0..11).for_each(spans_and_events);
    }
    eprintln!("trace arguments evaluated: {}", TRACE_ARGUMENTS.get());
    eprintln!("max level: {}", LevelFilter::current());
    eprintln!("max level of log: {}", log::max_level());
}

/// Inside a request, in a span of each level and one of another target, uses `Span::current()`.
pub fn use_the_current_span() {
    fn request(inner: fn() -> Span) {
        let request = tracing::error_span!("request", id = 7, tenant = field::Empty).entered();
        let task = inner().in_scope(|| {
            Span::current().record("tenant", "acme");
            async { tracing::error!("in the task") }.in_current_span()
        });
        tracing::error!("at the end");
        drop(request);
        assert!(pin!(task).poll(&mut Context::from_waker(Waker::noop())).is_ready());
    }

    macro_rules! around {
        ($level:expr, $name:literal) => {
            request(|| tracing::span!($level, concat!("inner ", $name)));
        };
    }
    each_level!(around);
    request(|| tracing::warn_span!(target: "library", "inner library"));
}

/// Puts a new layer in each `reload` wrapper.
fn swap() {
    SWAPS.take().into_iter().for_each(|swap| swap());
}

/// Asks whether something is enabled and then logs nothing, as sqlx does after each query.
fn bare_check(which: usize) {
    let mut next = 0..;
    macro_rules! check {
        ($level:expr, $name:literal) => {
            let _ = next.next() == Some(which) && tracing::enabled!($level);
            let _ = next.next() == Some(which) && log::log_enabled!($name.parse().unwrap());
        };
    }
    each_level!(check);
}

fn spans_and_events(check: usize) {
    macro_rules! emit {
        ($level:expr, $name:literal) => {
            bare_check(check);
            let span = tracing::span!($level, $name, check).entered();
            bare_check(check);
            tracing::event!($level, "an event at {}", $name);
            bare_check(check);
            log::log!($name.parse().unwrap(), "a record at {}", $name);
            bare_check(check);
            tracing::error!("a failure in {}", $name);
            drop(span);
        };
    }
    each_level!(emit);
    tracing::trace!("{}", TRACE_ARGUMENTS.replace(TRACE_ARGUMENTS.get() + 1));
}
