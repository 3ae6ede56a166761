//! The report as GitHub-flavoured Markdown.

use std::io::{self, Write};

use super::document::{Block, Detail, Section, Table, Value};
use super::{Options, sections, text};
use crate::Snapshot;

pub(super) fn write(snapshot: &Snapshot, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    lay_out(&sections::all(snapshot, options, Detail::Full), out)
}

pub(super) fn lay_out(sections: &[Section], out: &mut dyn Write) -> io::Result<()> {
    for (index, section) in sections.iter().enumerate() {
        writeln!(out, "{} {}", if index == 0 { "#" } else { "\n##" }, section.title)?;
        for block in &section.blocks {
            writeln!(out)?;
            match block {
                Block::Table(table) => write_table(table, out)?,
                Block::Note(note) | Block::Footnote(note) => writeln!(out, "{}", escape(note))?,
                Block::Warning(note) => writeln!(out, "> {}", escape(note))?,
                Block::Finding(claim) => writeln!(out, "> {}", escape(&claim.text))?,
            }
        }
    }
    Ok(())
}

fn write_table(table: &Table, out: &mut dyn Write) -> io::Result<()> {
    let mut line = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
    line(table.headings.iter().map(|heading| escape(heading)).collect())?;
    let left = |heading: usize| heading.checked_sub(1).is_none_or(|column| table.is_text(column));
    let rule = |heading| if left(heading) { ":--" } else { "--:" }.to_owned();
    line((0..table.headings.len()).map(rule).collect())?;
    for (row, guide) in table.rows.iter().zip(table.guides()) {
        // No-break spaces, since a run of ordinary ones is drawn as one.
        let name = guide.replace(' ', "\u{a0}") + &escape(&row.name);
        let values = row.values.iter().map(|value| match value {
            Value::Text(text) => escape(text),
            // Only as code are all its characters equally wide.
            Value::Bar { .. } => format!("`{}`", value.to_string().replace(' ', "·")),
            number => number.to_string(),
        });
        line(std::iter::once(name).chain(values).collect())?;
    }
    Ok(())
}

/// Makes text show as it is. Paragraphs start with our own words, so only inline markup matters.
fn escape(text: &str) -> String {
    let text = text::plain(text);
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
        let in_word =
            || before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
        let starts_link =
            (c == ':' && after.starts_with("//")) || (c == '.' && before.ends_with("www"));
        match c {
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            ' ' if before.is_empty() || after.is_empty() => escaped.push_str("&#32;"),
            '_' if in_word() => escaped.push(c),
            _ if starts_link || "\\`*_[]|~$".contains(c) => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
