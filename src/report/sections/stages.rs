//! Where the wall time goes, for a root that spreads over threads.

use super::source::Source;
use crate::analysis::stages::{Stage, Straggler};
use crate::number::time;
use crate::report::document::{Block, Row, Value};
use crate::report::text;

const MOST_ROOTS: usize = 3;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let mut blocks = Vec::new();
    // The work of the spans that a filter hides would be missing.
    if source.options.hidden.names > 0 {
        return blocks;
    }
    let title = |(target, name): &(String, String)| source.titles.get((target, name));
    for stages in source.snapshot.stages().into_iter().take(MOST_ROOTS) {
        let row = |stage: &Stage| {
            let whole_ns = stages[0].critical_ns.unwrap_or(0.0).max(1.0);
            let values = vec![
                stage.critical_ns.map_or(Value::Blank, |ns| Value::Nanos(ns as u128)),
                stage.critical_ns.map_or(Value::Blank, |ns| Value::Share((ns / whole_ns).min(1.0))),
                Value::Figure(format!("{:.1}", stage.threads)),
                Value::Nanos(stage.work_ns as u128),
            ];
            Row { depth: stage.depth, name: title(&stage.span), values }
        };
        let headings = ["stage", "critical path", "share", "threads busy", "work"];
        blocks.extend(source.table(headings, stages.iter().map(row)));
        for (stage, task) in stages.iter().filter_map(|it| Some((it, it.straggler.as_ref()?))) {
            blocks.push(Block::Warning(straggler(task, &title(&task.span), &title(&stage.span))));
        }
    }
    blocks.extend((!blocks.is_empty()).then(|| {
        let key = "only a stage's time on the critical path makes the whole longer. Unlike self, work \
                   leaves out a thread that waits for others. With more threads than CPUs, it is too high";
        Block::Footnote(key.into())
    }));
    blocks.extend(source.snapshot.uncarried().map(|spans| {
        let [stage, task] = spans.each_ref().map(title);
        Block::Note(format!("{task} ran while {stage} waited. If it is the work of {stage}, wrap the closure in tracing_latency::carry"))
    }));
    blocks
}

fn straggler(it: &Straggler, task: &str, stage: &str) -> String {
    let which = if it.values.is_empty() {
        String::new()
    } else {
        format!(" ({})", text::labels(&it.values))
    };
    let [own, whole, next] = [it.wall_ns, it.stage_ns, it.next_longest_ns].map(time);
    format!(
        "one call of {task}{which} sets the length of {stage}: it took {own} of {whole}, and the next \
         longest {next}. Split it, or start it first"
    )
}
