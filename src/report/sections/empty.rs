//! Why a report has no samples.

use crate::Snapshot;
use crate::number::counted;
use crate::report::document::Block;
use crate::snapshot::{Attached, GlobalFilter, Setup};

/// The likely cause, if no call completed and no span was entered and left.
pub(super) fn reason(snapshot: &Snapshot) -> Option<Block> {
    if timed_nothing(snapshot) && snapshot.setup.standby {
        return standby(snapshot);
    }
    if timed_nothing(snapshot) {
        let causes = causes(snapshot).join("; or ");
        return Some(Block::Warning(format!("nothing was timed. Likely cause: {causes}")));
    }
    let note = match is_later_interval(snapshot) {
        true => "no call ended in this interval",
        false => "no span has closed yet",
    };
    is_empty(snapshot).then(|| Block::Note(note.into()))
}

pub(super) fn standby(snapshot: &Snapshot) -> Option<Block> {
    let pid = if let [one] = &snapshot.processes[..] { one.pid.to_string() } else { "PID".into() };
    let note = format!("on standby: nothing is timed until tracing-latency set --pid {pid} --on");
    snapshot.setup.standby.then_some(Block::Note(note))
}

/// Whether it is empty, and not for want of time.
pub(super) fn timed_nothing(snapshot: &Snapshot) -> bool {
    is_empty(snapshot)
        && !is_later_interval(snapshot)
        && snapshot.names.iter().all(|name| name.in_flight == 0)
}

fn is_empty(snapshot: &Snapshot) -> bool {
    snapshot.cells().all(|cell| cell.is_empty())
        && snapshot.names.iter().all(|name| name.entry.is_empty())
}

/// Whether it follows a time in which there were calls.
fn is_later_interval(snapshot: &Snapshot) -> bool {
    !snapshot.names.is_empty()
        && snapshot.processes.iter().any(|process| process.start_unix_us < snapshot.start_unix_us)
}

fn causes(snapshot: &Snapshot) -> Vec<String> {
    let setup = &snapshot.setup;
    if snapshot.processes.is_empty() && setup.forks == 0 {
        return vec!["timing was switched off. Set TRACING_LATENCY=1".into()];
    }
    let mut causes = Vec::from_iter((setup.forks > 0).then(|| {
        format!(
            "the process forked {}, and what a child does is not recorded. Fork before the first \
             use of tracing_latency",
            counted(setup.forks, "time")
        )
    }));
    if snapshot.processes.is_empty() {
        return causes;
    }
    if setup.attached == Attached::Nowhere {
        causes.push(
            "no subscriber sends us spans. Call tracing_latency::init(), or add \
             tracing_latency::layer() to your subscriber"
                .into(),
        );
        return causes;
    }
    causes.extend(obstacles(setup));
    let is_certain = setup.compiled_level.is_some() || setup.global_filter.is_some();
    let by_filter = (setup.filter != "trace" && !is_certain).then(|| {
        let filter = quoted_filter(setup);
        format!("TRACING_LATENCY_FILTER, which is {filter}, leaves the spans out (try \"trace\")")
    });
    let is_off = |entry: &str| entry.rsplit('=').next() == Some("off");
    let takes_none = setup.filter.split(',').all(is_off) && setup.gpu.is_empty();
    let other = match setup.passive {
        _ if takes_none && by_filter.is_some() => None,
        true => Some(
            "TRACING_LATENCY_PASSIVE is on, and no other layer asked for a span that our filter \
             takes. Switch it off, or widen your log's filter",
        ),
        false => causes.is_empty().then_some("no instrumented code ran"),
    };
    let mut guesses = [by_filter, other.map(String::from)];
    // A filter that takes as much as the default is the less likely cause.
    if ["info", "debug"].contains(&&*setup.filter) {
        guesses.reverse();
    }
    causes.extend(guesses.into_iter().flatten());
    causes
}

/// `FILTER`, in quotes. A word that matched nothing may be a misspelt level, so it gets no `=trace`.
pub(super) fn quoted_filter(setup: &Setup) -> String {
    let is_unmatched = |word: &&str| setup.unmatched.iter().any(|other| other.entry == **word);
    let entries = (setup.filter.split(','))
        .map(|entry| entry.strip_suffix("=trace").filter(is_unmatched).unwrap_or(entry));
    format!("{:?}", Vec::from_iter(entries).join(","))
}

/// What is known to keep spans that we ask for from reaching us.
pub(super) fn obstacles(setup: &Setup) -> impl Iterator<Item = String> {
    let compiled = setup.compiled_level.as_ref().map(|level| {
        let spans = match &**level {
            "off" => "all spans".into(),
            level => format!("spans below {}", level.to_uppercase()),
        };
        format!(
            "tracing's max_level_{level} or release_max_level_{level} feature compiles out \
             {spans}; \"cargo tree -e features -i tracing\" shows which crate sets it"
        )
    });
    let global = setup.global_filter.as_ref().map(|GlobalFilter { level, span }| {
        let spans = match span {
            Some(span) => format!("spans such as {span:?}"),
            None => format!("{level} spans, except in targets that it allows"),
        };
        format!(
            "a global filter, such as an EnvFilter that reads RUST_LOG, stops {spans}; put it on \
             your log layer with .with_filter"
        )
    });
    compiled.into_iter().chain(global).filter(|_| setup.attached != Attached::Nowhere)
}
