//! Why a report has no samples, or lacks a label.

use crate::Snapshot;
use crate::report::document::Block;
use crate::snapshot::Attached;

/// The likely cause, if no call completed and no span was entered and left.
pub(super) fn reason(snapshot: &Snapshot) -> Option<Block> {
    if snapshot.cells().any(|cell| !cell.is_empty())
        || snapshot.names.iter().any(|name| !name.entry.is_empty())
    {
        return None;
    }
    let began_later = snapshot.processes.iter().any(|p| p.start_unix_us < snapshot.start_unix_us);
    if began_later && !snapshot.names.is_empty() {
        return Some(Block::Note("no call ended in this interval".into()));
    }
    if snapshot.names.iter().any(|name| name.in_flight > 0) {
        return Some(Block::Note("no span has closed yet".into()));
    }
    let level = format!(
        "the spans are below the level of TRACING_LATENCY_FILTER, which is \"{}\" (try \"trace\")",
        snapshot.setup.filter
    );
    let cause = match snapshot.setup.attached {
        Attached::Nowhere => "no subscriber sends us spans. Call tracing_latency::init(), or add \
                              tracing_latency::layer() to your subscriber"
            .to_owned(),
        Attached::Layer => format!(
            "a global filter, such as an EnvFilter that reads RUST_LOG, stops spans before they \
             reach us (put it on your log layer with .with_filter), or {level}"
        ),
        Attached::Subscriber => format!("no instrumented code ran, or {level}"),
    };
    Some(Block::Warning(format!("nothing was timed. Likely cause: {cause}")))
}

/// Names the fields of `GROUP_BY` that gave no label, once some call could have had one.
pub(super) fn unseen_labels(snapshot: &Snapshot) -> Option<Block> {
    let fields = snapshot.unseen_labels.join("\" or \"");
    (!fields.is_empty() && snapshot.cells().any(|cell| cell.completed() > 0)).then(|| {
        Block::Warning(format!(
            "no series has the label \"{fields}\": TRACING_LATENCY_GROUP_BY takes the fields of \
             timed spans"
        ))
    })
}
