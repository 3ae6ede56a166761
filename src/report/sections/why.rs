//! What `tracing-latency why` prints: the findings about each root, and a call that shows them.

use super::source::{Source, left_out};
use super::{empty, tail};
use crate::Snapshot;
use crate::analysis::select::Pattern;
use crate::analysis::tail::Verdict;
use crate::analysis::why::{Explanation, Reason};
use crate::report::document::{Block, Section};
use crate::report::findings::{self, Wording, slow_call, untried_fields};
use crate::report::number::{counted, time};
use crate::report::waterfall;
use crate::snapshot::Name;

const MOST_ROOTS: usize = 10;

/// With `names`, only those about these spans.
pub(in crate::report) fn explanations(snapshot: &Snapshot, names: &[Pattern]) -> Vec<Explanation> {
    match names {
        [] => snapshot.explanations(),
        _ => snapshot.explanations_of(|key| names.iter().any(|name| name.matches(key))),
    }
}

/// With `names`, only those spans, each with all its slowest calls.
pub(super) fn sections(source: &Source<'_>, names: &[Pattern]) -> Vec<Section> {
    let snapshot = source.snapshot;
    let explanations = explanations(snapshot, names);
    let is_named = |name: &Name| names.iter().any(|pattern| pattern.matches(name.key()));
    let (too_few, mut roots): (Vec<_>, Vec<_>) = (explanations.iter())
        .partition(|it| it.tail.verdict == Verdict::TooFewCalls && it.reasons.is_empty());
    let more = left_out(roots.len().saturating_sub(MOST_ROOTS), "root");
    roots.truncate(MOST_ROOTS);

    let mut all = Vec::new();
    for root in &roots {
        let mut blocks = account(source, root);
        if names.is_empty() && !root.reasons.is_empty() {
            let reason = root.reasons.first();
            blocks.extend(slow_call(snapshot, (root, reason), &source.titles, source.detail));
        }
        all.push(blocks);
    }
    for name in snapshot.names.iter().filter(|name| is_named(name)) {
        all.extend(name.slowest.iter().map(|call| {
            let caption =
                format!("{}: {}", source.titles.get(name.key()), waterfall::caption(call));
            let table = waterfall::table(call, &source.titles, source.detail);
            std::iter::once(Block::Note(caption)).chain(table).collect()
        }));
    }
    let too_few = Vec::from_iter(too_few.into_iter().map(|it| &it.tail));
    if !too_few.is_empty() && roots.is_empty() {
        all.push(vec![tail::too_few_calls(source, &too_few)]);
    }
    all.extend(more.map(|note| vec![note]));
    if all.is_empty() {
        all.push(vec![Block::Note(match empty::timed_nothing(snapshot) {
            true => "nothing was timed; tracing-latency report says why".into(),
            false => "no span or scope has completed, so there is no tail to explain".into(),
        })]);
    }
    all.into_iter().map(|blocks| Section { title: "Why", blocks }).collect()
}

fn account(source: &Source<'_>, root: &Explanation) -> Vec<Block> {
    let mut blocks = vec![Block::Note(heading(source, root))];
    let claim = |reason: &Reason| {
        let (share, text) = Wording::new(root, reason, &source.titles).in_columns();
        let words = (Some(share.unwrap_or_default()), text);
        findings::block((source.snapshot, &source.titles), (root, reason), words)
    };
    blocks.extend(root.reasons.iter().map(claim));
    if root.reasons.is_empty() {
        blocks.push(Block::Note("no cause stands out".into()));
        blocks.extend(tail::lines(source, &root.tail));
    }
    blocks.extend(untried_fields(root).map(Block::Footnote));
    blocks
}

fn heading(source: &Source<'_>, Explanation { tail, fair, .. }: &Explanation) -> String {
    let (name, calls) = (tail::name(source, tail), counted(tail.calls, "call"));
    if tail.verdict == Verdict::TooFewCalls {
        return format!("{name}: {calls}");
    }
    let p99 = source.snapshot.paths[tail.index].wall().percentile_ns(99.0).unwrap_or(0);
    let (extra, usual) = (time(fair.extra_ns()), time(fair.typical_ns));
    let usual = match usual == time(tail.typical_ns) {
        true => format!("the usual {usual}"),
        false => format!("the {usual} that is usual for the same handlers"),
    };
    format!(
        "{name}: p99 is {} over {calls}. The slowest 1% take {extra} more than {usual}.",
        time(p99)
    )
}
