//! Self times as folded stacks, in nanoseconds, for flame graphs.

use std::io::{self, Write};

use super::text;
use super::titles::Titles;
use crate::Snapshot;
use crate::snapshot::Place;
use crate::sorting::Sorting;

pub(super) fn write(snapshot: &Snapshot, out: &mut dyn Write) -> io::Result<()> {
    let titles = Titles::new(snapshot);
    let frames: Vec<_> = snapshot.names.iter().map(|name| frame(&titles.get(name.key()))).collect();
    let mut lines = Vec::new();
    for path in snapshot.paths.iter().filter(|path| path.self_ns > 0) {
        let mut stack = Vec::new();
        for step in
            std::iter::successors(Some(path), |at| Some(&snapshot.paths[at.place.parent()?]))
        {
            stack.push(frames[step.name].as_str());
            if step.place == Place::Overflow {
                stack.push("(overflow)");
            }
        }
        stack.reverse();
        lines.push(format!("{} {}\n", stack.join(";"), path.self_ns));
    }
    lines.order();
    out.write_all(lines.concat().as_bytes())
}

/// Flame graph tools split at `;`, trim lines, skip those that start with `#`, read a last word
/// that is a number as a second count, and drop endings such as `_[k]`.
fn frame(name: &str) -> String {
    let last_word = name.rsplit(char::is_whitespace).next().unwrap_or_default();
    let spaces_matter = name.starts_with(char::is_whitespace)
        || last_word.chars().all(|c| c.is_ascii_digit() || c == '.');
    text::escape(name, |c| match c {
        ';' => true,
        '#' => name.starts_with('#'),
        '[' => name.ends_with(']') && name.contains("_["),
        _ => text::is_hidden(c) || (spaces_matter && c.is_whitespace()),
    })
}
