//! Fitting text into a terminal's columns.

use std::collections::HashMap;

use unicode_width::UnicodeWidthStr;

use super::titles::Distinct;

/// The most characters in one cut. Each further one has the whole cut measured again, and some
/// characters have no width, so columns alone set no bound on that.
const MOST_CHARS: usize = 400;
/// A label's value says nothing in fewer columns.
const LEAST_VALUE: usize = 8;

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
    cut_apart(&shorten_labels(names))
}

/// If some row's labels do not fit, all rows keep only their values, which tell them apart.
fn shorten_labels(names: &[(String, usize)]) -> Vec<(String, usize)> {
    let rows = Vec::from_iter(names.iter().map(|(name, room)| (name, *room, split_labels(name))));
    if rows.iter().all(|(name, room, labels)| labels.is_none() || name.width() <= *room) {
        return names.to_vec();
    }
    let mut owners: HashMap<_, _> = names.iter().map(|(name, _)| (name.clone(), name)).collect();
    let shortened = rows.into_iter().map(|(name, room, labels)| {
        // Rows can differ in only their fields, or in the part of a value that is cut.
        let forms = labels.into_iter().flat_map(|(title, values)| {
            [room, usize::MAX].map(|room| with_values(title, &values, room))
        });
        let is_free = |form: &String| *owners.entry(form.clone()).or_insert(name) == name;
        (forms.into_iter().find(is_free).unwrap_or_else(|| name.clone()), room)
    });
    shortened.collect()
}

/// What comes before the labels in `query {route=/a;status=200}`, and their values.
fn split_labels(name: &str) -> Option<(&str, Vec<&str>)> {
    let start = if name.starts_with('{') { 0 } else { name[..name.find('=')?].rfind(" {")? + 1 };
    let mut quoted = false;
    let labels = name[start + 1..].strip_suffix('}')?.split(|c| {
        quoted ^= c == '"';
        c == ';' && !quoted
    });
    let values = labels.map(|label| Some(label.split_once('=')?.1));
    Some((&name[..start], values.collect::<Option<_>>()?))
}

/// As `query {/a;200}`. The longest value gives up its middle for that to fit.
fn with_values(title: &str, values: &[&str], room: usize) -> String {
    let whole = title.width() + values.iter().map(|value| value.width() + 1).sum::<usize>() + 1;
    let mut values = Vec::from_iter(values.iter().map(ToString::to_string));
    if let Some(longest) = values.iter_mut().max_by_key(|value| value.width()) {
        let left = longest.width().saturating_sub(whole.saturating_sub(room));
        *longest = shorten(longest, left.max(LEAST_VALUE));
    }
    format!("{title}{{{}}}", values.join(";"))
}

fn cut_apart(names: &[(String, usize)]) -> Vec<String> {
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
