//! What `tracing-latency why` prints: the findings about each root, and a call that shows them.

use super::source::Source;
use super::{changes, coverage, empty, mistakes, tail};
use crate::Snapshot;
use crate::analysis::select::Pattern;
use crate::analysis::tail::Verdict;
use crate::analysis::why::{Answer, Explanation, FindingKind, Lead, Rank};
use crate::number::{clock, counted, length, listed, time};
use crate::report::document::{Block, Section};
use crate::report::findings::change::{compared, onset};
use crate::report::findings::{self, Wording, also_hit, slow_call, untried_fields, untried_stacks};
use crate::report::{Options, waterfall};
use crate::snapshot::Name;

const MAX_ROOTS: usize = 10;

/// With `names`, only those about these spans.
pub(in crate::report) fn answer(
    snapshot: &Snapshot,
    options: &Options,
    names: &[Pattern],
) -> Answer {
    match names {
        [] if options.all_findings => snapshot.answer().with_all(),
        [] => snapshot.answer(),
        _ => snapshot.answer_about(|key| names.iter().any(|name| name.matches(key))),
    }
}

/// With `names`, only those spans, each with all its slowest calls.
pub(super) fn sections(source: &Source<'_>, names: &[Pattern]) -> Vec<Section> {
    let snapshot = source.snapshot;
    let Answer { main, minor, .. } = answer(snapshot, source.options, names);
    let is_named = |name: &Name| names.iter().any(|pattern| pattern.matches(name.key()));
    let (too_few, mut roots): (Vec<_>, Vec<_>) =
        main.iter().partition(|it| it.tail.verdict == Verdict::TooFewCalls && it.leads.is_empty());
    let max_roots = if source.options.all_findings { usize::MAX } else { MAX_ROOTS };
    let more = roots.split_off(roots.len().min(max_roots)).into_iter().chain(&minor);
    let more = Vec::from_iter(
        more.filter(|it| it.tail.has_enough_calls()).map(|it| tail::name(source, &it.tail)),
    );

    let mut all = Vec::from_iter(Some(changes::troubles(source)).filter(|it| !it.is_empty()));
    if all.is_empty() && names.is_empty() && roots.first().is_some_and(|it| !it.stands_out) {
        all.push(vec![Block::Note(
            "Nothing stands out. This is where the ordinary tail lies.".into(),
        )]);
    }
    for root in &roots {
        let mut blocks = account(source, root);
        if names.is_empty() && root.stands_out {
            blocks.extend(slow_call(
                snapshot,
                (root, root.leads.first()),
                &source.titles,
                source.detail,
            ));
        }
        all.push(blocks);
    }
    let (shown, pid) = (|| roots.iter().copied(), source.options.pid);
    let to_try = [untried_stacks(shown(), pid), untried_fields(shown(), pid)];
    all.extend(to_try.into_iter().filter(|it| !it.is_empty()));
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
    if !more.is_empty() {
        all.push(vec![Block::Footnote(format!(
            "not shown: {}; --all shows them",
            listed(&more, 8)
        ))]);
    }
    if all.is_empty() {
        all.push(vec![Block::Note(match empty::timed_nothing(snapshot) {
            true => "nothing was timed; tracing-latency report says why".into(),
            false => "no span or scope has completed, so there is no tail to explain".into(),
        })]);
    }
    if snapshot.past.asked_ns.is_some() || snapshot.past.before.is_some() {
        let [start, end] = [snapshot.start_unix_us, snapshot.end_unix_us].map(clock);
        let stretch = Block::Footnote(format!("from {start} to {end}"));
        all.insert(0, std::iter::once(stretch).chain(changes::window(snapshot)).collect());
    }
    let slips = coverage::slips(&snapshot.setup).map(Block::Warning);
    all.push(
        changes::around(source).into_iter().chain(empty::standby(snapshot)).chain(slips).collect(),
    );
    all.push(mistakes::blocks(source));
    all.retain(|blocks| !blocks.is_empty());
    all.into_iter().map(|blocks| Section { title: "Why", blocks }).collect()
}

fn account(source: &Source<'_>, root: &Explanation) -> Vec<Block> {
    let claim = |lead: &Lead| {
        let (share, text) = Wording::new(root, lead, &source.titles).in_columns();
        let words = (Some(share.unwrap_or_default()), text);
        findings::block((source.snapshot, &source.titles), (root, lead), words)
    };
    let (of_usual, of_slowest): (Vec<_>, Vec<_>) =
        root.leads.iter().partition(|it| it.rank == Rank::Change);
    let (heading, slowest) = (heading(source, root), slowest(root));
    let mut blocks = Vec::new();
    if of_usual.is_empty() {
        let both = std::iter::once(heading).chain(slowest);
        blocks.push(Block::Note(Vec::from_iter(both).join(" ")));
    } else {
        blocks.push(Block::Note(heading));
        blocks.extend(of_usual.into_iter().map(claim));
        blocks.extend(slowest.filter(|_| !of_slowest.is_empty()).map(Block::Note));
    }
    blocks.extend(of_slowest.into_iter().map(claim));
    if root.leads.is_empty() {
        blocks.extend(tail::lines(source, &root.tail));
    }
    let began = root.onset.iter().map(|it| onset(it, &tail::name(source, &root.tail)));
    blocks.extend(began.map(Block::Note));
    blocks.extend(also_hit(root, &source.titles).map(Block::Note));
    blocks
}

fn heading(source: &Source<'_>, Explanation { tail, before, .. }: &Explanation) -> String {
    // One name can be at several places in the tree.
    let name = Vec::from_iter(tail.path.iter().map(|span| source.titles.of(span))).join(" > ");
    let calls = counted(tail.calls, "call");
    let against = |shift| {
        let elapsed_ns = before.as_ref().map_or(0, |before| before.elapsed_ns);
        format!(", {} in the {} before", compared(shift), length(elapsed_ns))
    };
    let p99_shift = before.as_ref().and_then(|before| before.p99);
    let usual = before.as_ref().map(|before| before.p50).filter(|p50| p50.is_clear).map(|p50| {
        let then = if p99_shift.is_some() { format!(", {}", compared(p50)) } else { against(p50) };
        format!(". Usual calls take {}{then}", time(p50.now_ns))
    });
    let usual = usual.unwrap_or_default();
    if tail.verdict == Verdict::TooFewCalls {
        return format!("{name}: {calls}{usual}");
    }
    let p99 = time(tail.wall.percentile_ns(99.0).unwrap_or(0));
    format!(
        "{name}: p99 is {p99} over {calls}{}{usual}.",
        p99_shift.map(against).unwrap_or_default()
    )
}

fn slowest(Explanation { tail, fair, leads, .. }: &Explanation) -> Option<String> {
    let (extra, usual) = (time(fair.extra_ns()), time(fair.typical_ns));
    let usual = match usual == time(tail.typical_ns) {
        // Usual calls have taken two different times then.
        true if leads.iter().any(|it| it.kind == FindingKind::Change) => {
            format!("the median of the whole time, {usual}")
        }
        true => format!("the usual {usual}"),
        false => format!("the {usual} that is usual for the same handlers"),
    };
    (tail.verdict != Verdict::TooFewCalls)
        .then(|| format!("The slowest 1% take {extra} more than {usual}."))
}
