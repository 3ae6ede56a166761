//! What a program is: settings, and steps that three threads take one at a time.
//!
//! A step that cannot be taken, such as entering an empty slot, does nothing. So any list of steps
//! is a program, and a failing one can be cut down.

pub const THREADS: usize = 3;
/// How many spans, and how many timers, a program can hold on to at once.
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
    /// The thread exits all that it is inside of and ends. A new one takes its place.
    EndThread,
    Snapshot,
    Flush,
    Reset,
}

/// The call site of a span, with the values that it starts with.
#[derive(Debug, Clone, Copy)]
pub enum Site {
    /// One of a few names, with no fields.
    Plain(usize),
    Labelled(u32),
    /// Named by `otel.name`.
    Named(u32),
    Working(u64),
    /// With every field left empty.
    Empty,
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
#[derive(Debug, Clone, Copy)]
pub struct Mark {
    pub failed: bool,
    pub work: Option<(u64, &'static str)>,
}

/// A name made at run time. The first few are those of call sites too, so that the two meet.
pub fn name(number: u32) -> String {
    ["a", "b", "scope"].get(number as usize).map_or_else(|| format!("n{number}"), |&n| n.into())
}
