//! Writes the calls over `SLOW` to the program's log, or to stderr if no subscriber takes them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracing::Level;

use super::slow_line::SlowLine;
use super::terminal::Stream;
use crate::record::SlowCall;

const TARGET: &str = "tracing_latency";
const LEFT_OUT: &str = "slow calls were left out of the log, which takes only so many";

/// `has_logger` says whether this thread's subscriber is one that may take log events.
pub(crate) fn write_slow_calls((calls, left_out): (Vec<SlowCall>, u64), has_logger: bool) {
    let is_taken = || has_logger && tracing::event_enabled!(target: TARGET, Level::WARN);
    for call in calls {
        let line = || SlowLine::from(call);
        // The log runs the program's code, whose panic must not end all later reports.
        _ = catch_unwind(AssertUnwindSafe(|| match (line(), is_taken()) {
            (line, true) => log(&line),
            (line, false) => to_stderr(line),
        }));
    }
    if left_out > 0 {
        _ = catch_unwind(|| match is_taken() {
            true => tracing::warn!(target: TARGET, parent: None, left_out, "{LEFT_OUT}"),
            false => to_stderr(format_args!("{LEFT_OUT} left_out={left_out}")),
        });
    }
}

fn log(line: &SlowLine) {
    tracing::warn!(
        target: TARGET,
        parent: None,
        name = line.name,
        target = line.target,
        labels = line.labels,
        wall_ns = line.wall_ns,
        ended = %line.ended,
        outcome = %line.outcome,
        critical_path = line.critical_path,
        fields = line.fields,
        trace_id = line.trace_id,
        "{}",
        line.message(),
    );
}

/// If that fails there is nowhere left to say so.
fn to_stderr(line: impl std::fmt::Display) {
    _ = Stream::Stderr.write(|out| writeln!(out, "{TARGET}: {line}"));
}
