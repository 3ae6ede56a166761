//! The cases: each sets one tool up in a fresh process, and runs one shape under it.

mod floors;
#[cfg(feature = "otlp")]
mod otlp;
mod ours;
mod peers;
mod queued;

pub use floors::with_bare_registry;
pub use ours::{install, with_layer};

use crate::shapes::{Run, SPAN, Shape, on_one_thread};

pub struct Case {
    pub name: String,
    pub about: &'static str,
    pub shape: Shape,
    /// The case that makes the same calls untimed, if the cost of timing is wanted apart.
    pub baseline: Option<String>,
    /// Whether the tool is this crate, so that the release is timed beside it.
    pub is_ours: bool,
    /// Whether the tool queues its samples for another thread, which each round must wait for.
    pub queued: bool,
    pub start: Box<dyn Fn() -> Subject>,
}

/// A tool that is ready to be timed.
pub struct Subject {
    pub run: Run,
    /// Returns when the tool has finished the work that it put off, such as emptying a queue. That
    /// counts as CPU time of the process, and not as time of the caller.
    pub settle: Box<dyn Fn()>,
    /// How many spans the tool says that there were, if it is one that counts.
    pub counted: Option<Box<dyn FnOnce() -> u64>>,
}

/// The cases of a shape are neighbours, since they take turns with each other.
pub fn all() -> Vec<Case> {
    let mut all = Vec::new();
    for shape in crate::shapes::MAIN {
        all.push(floors::untimed(shape));
        all.extend(floors::on(shape));
        all.extend(ours::on(shape));
        all.push(ours::with_the_os_clock(shape));
        all.extend(queued::on(shape));
        if shape.name == "h2" {
            all.extend(ours::within_a_budget(shape));
        }
        if shape.name == SPAN.name {
            all.extend(floors::others());
            all.extend(ours::others());
            #[cfg(feature = "otlp")]
            all.extend(otlp::cases());
            all.extend(peers::cases());
        }
    }
    for shape in crate::shapes::FEATURES {
        all.push(floors::untimed(shape));
        all.extend(ours::on(shape));
    }
    all
}

/// A tool's case on a shape, such as `init-request`. On the empty span it is plain `init`.
pub fn name(tool: &str, shape: &str) -> String {
    if shape == SPAN.name { tool.to_owned() } else { format!("{tool}-{shape}") }
}

/// A tool on a shape, whose baseline is that shape with no subscriber.
fn tool_on(
    shape: Shape,
    tool: &str,
    about: &'static str,
    start: impl Fn() -> Subject + 'static,
) -> Case {
    let baseline = (tool != "none").then(|| name("none", shape.name));
    let (name, start) = (name(tool, shape.name), Box::new(start));
    Case { name, about, shape, baseline, is_ours: false, queued: false, start }
}

/// A variation on the empty function, which stands for itself.
fn case(name: &str, about: &'static str, start: fn() -> Subject) -> Case {
    Case { baseline: None, ..tool_on(SPAN, name, about, start) }
}

impl Case {
    fn ours(self) -> Self {
        Self { is_ours: true, ..self }
    }
}

impl Subject {
    fn new(run: Run) -> Self {
        Self { run, settle: Box::new(|| ()), counted: None }
    }

    fn calling(make_calls: fn(u64)) -> Self {
        Self::new(on_one_thread(make_calls))
    }

    fn counted(self, counted: impl FnOnce() -> u64 + 'static) -> Self {
        Self { counted: Some(Box::new(counted)), ..self }
    }

    fn settled(self, settle: impl Fn() + 'static) -> Self {
        Self { settle: Box::new(settle), ..self }
    }
}
