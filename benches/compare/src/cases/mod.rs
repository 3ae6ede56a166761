//! The cases: each sets one tool up in a fresh process, and calls an empty function under it.

mod functions;
#[cfg(feature = "otlp")]
mod otlp;
mod ours;
mod peers;
mod work;

#[cfg(feature = "otlp")]
pub use functions::tree;
pub use ours::{install, with_layer};
pub use peers::with_bare_registry;

pub struct Case {
    pub name: &'static str,
    pub about: &'static str,
    pub threads: usize,
    pub start: fn() -> Subject,
}

/// A tool that is ready to be timed.
pub struct Subject {
    /// Makes this many calls.
    pub run: fn(u64),
    /// Untimed work between rounds, such as emptying a peer's queue.
    pub settle: Box<dyn Fn()>,
    /// How many calls the tool says were made, if it is one that counts.
    pub counted: Option<Box<dyn FnOnce() -> u64>>,
}

pub fn all() -> Vec<Case> {
    let cases = peers::cases().into_iter().chain(ours::cases()).chain(work::cases());
    #[cfg(feature = "otlp")]
    let cases = cases.chain(otlp::cases());
    cases.collect()
}

fn case(name: &'static str, about: &'static str, start: fn() -> Subject) -> Case {
    Case { name, about, threads: 1, start }
}

impl Case {
    fn on_two_threads(self) -> Self {
        Self { threads: 2, ..self }
    }
}

impl Subject {
    fn new(run: fn(u64)) -> Self {
        Self { run, settle: Box::new(|| ()), counted: None }
    }

    fn counted(self, counted: impl FnOnce() -> u64 + 'static) -> Self {
        Self { counted: Some(Box::new(counted)), ..self }
    }

    fn settled(self, settle: impl Fn() + 'static) -> Self {
        Self { settle: Box::new(settle), ..self }
    }
}

/// A loop of direct calls to one function.
macro_rules! calls {
    ($function:expr) => {
        |calls| (0..calls).for_each(|_| $function())
    };
}
use calls;
