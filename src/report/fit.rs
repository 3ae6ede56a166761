//! Fitting text into a terminal's columns.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

use super::titles::Distinct;

/// The most characters in one cut. Each further one has the whole cut measured again, and some
/// characters have no width, so columns alone set no bound on that.
const MOST_CHARS: usize = 400;

/// The longest start of `text` that is at most `width` columns wide.
fn head(text: &str, width: usize) -> &str {
    let ends = text.char_indices().map(|(at, c)| at + c.len_utf8()).take(MOST_CHARS);
    &text[..ends.take_while(|&end| text[..end].width() <= width).last().unwrap_or(0)]
}

/// The longest end of `text` that is at most `width` columns wide.
fn tail(text: &str, width: usize) -> &str {
    let starts = text.char_indices().rev().map(|(at, _)| at).take(MOST_CHARS);
    &text[starts.take_while(|&at| text[at..].width() <= width).last().unwrap_or(text.len())..]
}

/// `text` in at most `width` columns, without its middle if it is longer.
pub(crate) fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let start = head(text, width.saturating_sub(1) / 2);
    format!("{start}…{}", tail(text, width.saturating_sub(start.width() + 1)))
}

/// Shortens each name to its width, so that names which differ still do.
pub(super) fn shorten_apart(names: &[(String, usize)]) -> Vec<String> {
    let mut taken = Distinct::default();
    let mut done = HashMap::new();
    // Names that fit go first, so that they are never the ones to be numbered.
    let (short, long): (Vec<_>, Vec<_>) =
        names.iter().partition(|(name, room)| name.width() <= *room);
    for (name, _) in short {
        done.entry((name, usize::MAX))
            .or_insert_with(|| taken.claim(|s| format!("{name}{s}"), " #"));
    }
    let mut owners = HashMap::new();
    for (name, room) in long {
        let middle_cut = shorten(name, *room);
        let twins = (names.iter().map(|(other, _)| other))
            .filter(|other| *other != name && shorten(other, *room) == middle_cut);
        let fork = twins.map(|twin| shared_start(name, twin)).max();
        let cut = |suffix: &str| {
            let room = room.saturating_sub(suffix.width());
            fork.map_or_else(|| shorten(name, room), |fork| around(name, fork, room)) + suffix
        };
        let text = owners.entry((name, cut(""))).or_insert_with(|| taken.claim(cut, " #"));
        done.insert((name, *room), text.clone());
    }
    let fitted = |(name, room): &(String, usize)| done.get(&(name, *room)).unwrap_or(name).clone();
    names.iter().map(fitted).collect()
}

/// How many bytes two texts have in common at their start.
fn shared_start(a: &str, b: &str) -> usize {
    a.chars().zip(b.chars()).take_while(|(a, b)| a == b).map(|(c, _)| c.len_utf8()).sum()
}

/// The start of `text` and the part around byte `at`, in at most `width` columns.
fn around(text: &str, at: usize, width: usize) -> String {
    let start = head(text, width / 4);
    let before = tail(&text[..at], width / 4);
    let after = head(&text[at..], width.saturating_sub(start.width() + before.width() + 2));
    format!("{start}…{before}{after}…")
}

/// Breaks `text` into lines of at most `width` columns, at spaces where it can. Lines after the
/// first are indented.
pub(super) fn wrap(mut text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let indent = if lines.is_empty() { "" } else { "  " };
        let mut line = head(text, width - indent.len());
        if line.len() < text.len() && !text[line.len()..].starts_with(' ') {
            line = line.rsplit_once(' ').filter(|cut| !cut.0.is_empty()).map_or(line, |cut| cut.0);
        }
        lines.push(format!("{indent}{line}"));
        text = text[line.len()..].trim_start_matches(' ');
    }
    lines
}
