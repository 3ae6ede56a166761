//! The process of one case: it makes rounds of calls, and at the end checks the tool's count.

use std::time::{Duration, Instant};

use crate::cases::{Case, Subject};
use crate::os::{self, Core};

/// A tool with a queue is slow to wait for, and each wait costs it some CPU time that a real
/// program would not pay. So its rounds are this many times as long, and as rare.
pub const QUEUED_STRIDE: usize = 4;
/// Long enough for a tool's tables to have grown to their size.
const WARM_UP: Duration = Duration::from_millis(100);

/// Nanoseconds per span.
#[derive(Clone, Copy)]
pub struct Round {
    /// The time that the calling threads took.
    pub caller: f64,
    /// The CPU time of the whole process, until the tool had finished with the round's samples.
    pub cpu: f64,
}

/// Says when it is ready, and then answers each line on stdin with the figures of one round.
pub fn serve(case: &Case, core: Core) {
    let mut running = Running::start(case, core);
    println!("ready");
    for _ in std::io::stdin().lines() {
        // Other processes have had the core since the last round, and have emptied its caches. A
        // tool with a queue goes without, since these calls would still be queued in the round.
        if !case.queued {
            running.time(case.shape.calls_per_round / 4);
        }
        let Round { caller, cpu } = running.round();
        println!("{caller} {cpu}");
    }
    running.check_count();
}

/// Runs one case without a break, for a profiler to look at.
pub fn run_in_a_loop(case: &Case, length: Duration) {
    let mut running = Running::start(case, Core::First);
    let (start, mut times) = (Instant::now(), Vec::new());
    while times.is_empty() || start.elapsed() < length {
        times.push(running.round().caller);
    }
    let (name, nanos) = (&case.name, crate::figures::median(times));
    let spans = running.calls * case.shape.spans_per_call;
    running.check_count();
    println!("{name}: {spans} spans, of {nanos:.1} ns each with the shape's own work");
}

struct Running<'a> {
    case: &'a Case,
    subject: Subject,
    core: Core,
    calls: u64,
}

impl<'a> Running<'a> {
    fn start(case: &'a Case, core: Core) -> Self {
        // The tool starts first, so that its own threads are not tied to the caller's core.
        let mut running = Self { case, subject: (case.start)(), core, calls: 0 };
        core.pin();
        let start = Instant::now();
        while start.elapsed() < WARM_UP {
            running.round();
        }
        running
    }

    fn round(&mut self) -> Round {
        let stride = if self.case.queued { QUEUED_STRIDE } else { 1 };
        self.time(self.case.shape.calls_per_round * stride as u64)
    }

    fn time(&mut self, calls: u64) -> Round {
        let before = os::process_cpu();
        let spent = (self.subject.run)(calls, self.core);
        (self.subject.settle)();
        let cpu = (os::process_cpu() - before).saturating_sub(spent.waiting);
        self.calls += calls;
        let spans = (calls * self.case.shape.spans_per_call) as f64;
        let per_span = |time: Duration| time.as_nanos() as f64 / spans;
        Round { caller: per_span(spent.calling), cpu: per_span(cpu) }
    }

    fn check_count(self) {
        let Self { case: Case { name, shape, .. }, subject, calls, .. } = self;
        if let Some(counted) = subject.counted {
            let made = shape.spans_at_start + calls * shape.spans_per_call;
            assert_eq!(counted(), made, "{name} did not count every span of {calls} calls");
        }
    }
}
