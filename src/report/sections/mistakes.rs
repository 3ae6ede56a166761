//! Spans that are used in a way that spoils their figures, and how to mend that.

use super::source::Source;
use crate::analysis::kept_spans;
use crate::number::{counted, listed};
use crate::report::document::Block;
use crate::snapshot::Name;

const MOST_NAMES: usize = 3;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let kept = kept_spans::find(source.snapshot);
    let across_await = places(source, |name| name.held_across_await).map(|spans| {
        format!(
            "the guard of {spans} seems to be held across an .await: it is dropped out of turn, or on \
             another thread. Busy time then includes the waits, and other tasks' spans become its \
             children. Use .instrument(span) or #[instrument] in place of span.enter()"
        )
    });
    let is_kept = |name: &Name| kept.iter().any(|it| it.key() == name.key());
    let entered_later = places(source, |name| name.entered_later && !is_kept(name)).map(|spans| {
        format!(
            "spans of {spans} are entered again elsewhere after a long pause, as when one is sent with a \
             message, and their wall time runs to that last entry. If the call had ended before, wrap \
             its future in tracing_latency::timed"
        )
    });
    [across_await, entered_later, left_behind(source)]
        .into_iter()
        .flatten()
        .map(Block::Warning)
        .collect()
}

/// As `load (src/db.rs:12)`. `None` if no name is `wanted`.
fn places(source: &Source<'_>, wanted: impl Fn(&Name) -> bool) -> Option<String> {
    let all = source.snapshot.names.iter().filter(|name| wanted(name)).map(|name| {
        let site = name.sites.first().map(|site| format!(" ({site})"));
        source.titles.get(name.key()) + &site.unwrap_or_default()
    });
    Some(Vec::from_iter(all)).filter(|all| !all.is_empty()).map(|all| listed(&all, MOST_NAMES))
}

fn left_behind(source: &Source<'_>) -> Option<String> {
    let all =
        source.snapshot.names.iter().filter_map(|it| Some((it, source.snapshot.left_behind(it)?)));
    // Of a request and its handler, the request is first.
    let (name, kept) = all.rev().max_by_key(|(_, kept)| kept.calls)?;
    Some(format!(
        "{} keeps {} of {} open, which may have returned long ago. Such a call is counted only when \
         that child ends. If nothing waits for the child, make its span with parent: None",
        source.titles.of(&kept.by),
        counted(kept.calls, "call"),
        source.titles.get(name.key()),
    ))
}
