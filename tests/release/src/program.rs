//! What a program is: settings, and steps that three threads take one at a time.
//!
//! A step that cannot be taken, such as entering an empty slot, does nothing. So any list of steps
//! is a program, and a failing one can be cut down.

pub const THREADS: usize = 3;
/// How many spans a program can hold on to at once, and how many timers, tasks and closures.
pub const SLOTS: usize = 12;

#[derive(Debug, Clone)]
pub struct Program {
    pub settings: Settings,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub max_series: usize,
    pub precision: u8,
    pub group_by: &'static [&'static str],
    pub inherit: &'static [&'static str],
    pub fields: &'static [&'static str],
}

#[derive(Debug, Clone, Copy)]
pub struct Step {
    pub thread: usize,
    pub action: Action,
    /// The time that passes after it.
    pub then_ns: u64,
}

/// A `depth` counts down from the top of a thread's stack of entered spans and scopes.
#[derive(Debug, Clone, Copy)]
pub enum Action {
    /// Makes a span, and drops the one that was in the slot.
    Open {
        slot: usize,
        site: Site,
        parent: Parent,
    },
    Enter {
        slot: usize,
    },
    Exit {
        depth: usize,
    },
    /// Exits, on this thread, the span that another thread entered last.
    ExitFor {
        thread: usize,
    },
    /// Loses a guard without exiting.
    Forget {
        depth: usize,
    },
    Clone {
        from: usize,
        to: usize,
    },
    /// Keeps `Span::current()`.
    Current {
        slot: usize,
    },
    Drop {
        slot: usize,
    },
    /// Records a field late.
    Set {
        slot: usize,
        field: Field,
    },
    Error {
        parent: Parent,
    },
    /// Unwinds through the top `guards` of the stack and a timer, with one call made on the way.
    Panic {
        guards: usize,
        timer: usize,
    },
    Scope {
        name: usize,
    },
    MarkScope {
        depth: usize,
        mark: Mark,
    },
    /// Starts a timer, and stops the one that was in the slot.
    Timer {
        slot: usize,
        name: usize,
    },
    StopTimer {
        slot: usize,
        mark: Mark,
    },
    Record {
        name: u32,
        ns: u64,
        mark: Mark,
    },
    /// Puts the task in the slot, or a new one, inside a new span.
    Wrap {
        slot: usize,
        site: Site,
        wrapper: Wrapper,
    },
    /// The same, inside a clone of the span in the slot.
    WrapInClone {
        slot: usize,
        wrapper: Wrapper,
    },
    /// A task that finishes is dropped at once.
    Poll {
        slot: usize,
        ns: u64,
        finishes: bool,
    },
    Wake {
        slot: usize,
    },
    DropTask {
        slot: usize,
    },
    /// Makes a closure with `carry_once`.
    Carry {
        slot: usize,
    },
    /// Runs that closure, which makes one call.
    RunCarried {
        slot: usize,
        site: Site,
        ns: u64,
    },
    /// The thread exits all that it is inside of and ends. A new one takes its place.
    EndThread,
    Snapshot,
    Flush,
    Reset,
}

/// How a future is tied to its span.
#[derive(Debug, Clone, Copy)]
pub enum Wrapper {
    Timed,
    Instrument,
    /// The span is entered for each poll but not for the drop, as tower-http's is.
    PollsOnly,
}

/// The call site of a span, with the values that it starts with.
#[derive(Debug, Clone, Copy)]
pub enum Site {
    /// One of a few call sites with no fields, of which two have the same name.
    Plain(usize),
    Labelled(u32),
    /// Named by `otel.name`.
    Named(u32),
    Working(u64),
    /// With every field left empty.
    Empty,
    /// One of `PER_ENTRY`'s.
    Kept(u32),
    /// Below our level, so only another layer asks for it.
    Untimed,
}

#[derive(Debug, Clone, Copy)]
pub enum Parent {
    Current,
    Slot(usize),
    None,
}

#[derive(Debug, Clone, Copy)]
pub enum Field {
    Route(u32),
    /// A second label, too long to be kept whole.
    LongTenant(u32),
    Name(u32),
    Status(&'static str),
    /// Bad if it is negative.
    Bytes(i64),
    Backend(&'static str),
}

/// What is said of a scope, a timer or a recorded duration.
#[derive(Debug, Clone, Copy, Default)]
pub struct Mark {
    pub failed: bool,
    /// Only for a recorded duration.
    pub cancelled: bool,
    pub work: Option<(u64, &'static str)>,
}

/// A name made at run time. The first few are those of call sites too, so that the two meet.
pub fn name(number: u32) -> String {
    ["a", "b", "scope"].get(number as usize).map_or_else(|| format!("n{number}"), |&n| n.into())
}
