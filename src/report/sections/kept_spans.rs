//! Spans that are made once and entered at each use, and the setting that times them properly.

use super::source::Source;
use crate::analysis::kept_spans;
use crate::number::listed;
use crate::report::document::Block;

const MOST_NAMES: usize = 3;

pub(super) fn blocks(source: &Source<'_>) -> Vec<Block> {
    let kept = kept_spans::find(source.snapshot);
    if kept.is_empty() {
        return Vec::new();
    }
    let titles: Vec<_> = kept.iter().map(|name| source.titles.get(name.key())).collect();
    let advice = match kept_spans::per_entry(source.snapshot, &kept) {
        Some(value) => format!("set TRACING_LATENCY_PER_ENTRY={}", shell_word(&value)),
        None => "name them in TRACING_LATENCY_PER_ENTRY".to_owned(),
    };
    vec![Block::Warning(format!(
        "spans of {} are kept and entered again for other callers, so the table has their \
         lifetimes, under where they were made. If one is given to .instrument(), make a span for \
         each use instead, since PER_ENTRY would make each poll a call. Otherwise, to time each \
         use under its caller, {advice}",
        listed(&titles, MOST_NAMES),
    ))]
}

/// Quoted if a shell would act on it after a variable's `=`. It holds no quote itself.
fn shell_word(value: &str) -> String {
    let is_plain = value.chars().all(|c| c.is_alphanumeric() || "_-.:/,=[]".contains(c));
    if is_plain { value.to_owned() } else { format!("'{value}'") }
}
