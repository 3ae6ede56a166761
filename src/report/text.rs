//! Users' text, made safe to show. Different inputs always give different outputs.

use std::borrow::Cow;

use crate::snapshot::Labels;

/// `text` on one line, with nothing in it that a terminal would act on or hide.
pub(crate) fn plain(text: &str) -> String {
    escape(text, is_hidden)
}

/// Control characters, line separators, and the invisible characters that reorder or hide text.
pub(super) fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}')
}

/// Writes each `unwanted` character as Rust would escape it: `\n`, `\r`, `\t` or `\u{1b}`.
///
/// A backslash is doubled only where it could be taken for the start of an escape.
pub(super) fn escape(text: &str, unwanted: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' if chars.peek().is_some_and(|&next| "nrtu\\".contains(next) || unwanted(next)) => {
                escaped.push_str("\\\\");
            }
            _ if !unwanted(c) => escaped.push(c),
            '\n' | '\r' | '\t' => escaped.extend(c.escape_default()),
            _ => escaped.extend(c.escape_unicode()),
        }
    }
    escaped
}

pub(crate) fn labels(labels: &Labels) -> String {
    fields(labels.iter().map(|(field, value)| (field, value)))
}

/// As `route=/a;status=200`. A part that holds a separator is quoted as in CSV.
pub(crate) fn fields<'v>(fields: impl IntoIterator<Item = (&'v String, &'v String)>) -> String {
    fn quoted<'a>(part: &'a str, separators: &[char]) -> Cow<'a, str> {
        match part.contains(separators) || part.starts_with('"') {
            true => format!("\"{}\"", part.replace('"', "\"\"")).into(),
            false => part.into(),
        }
    }
    let pair = |(field, value): (&String, &String)| {
        format!("{}={}", quoted(field, &[';', '=']), quoted(value, &[';']))
    };
    fields.into_iter().map(pair).collect::<Vec<_>>().join(";")
}

/// Puts an apostrophe before a cell that a spreadsheet would run as a formula, and before one that
/// starts with an apostrophe already, so that the two stay distinct.
pub(super) fn inert(mut cell: String) -> String {
    if cell.starts_with(['\'', '\t', '\r', '\n'])
        || cell.trim_start().starts_with(['=', '+', '-', '@'])
    {
        cell.insert(0, '\'');
    }
    cell
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Every string of up to four of these characters.
    fn strings(alphabet: &str) -> Vec<String> {
        let mut all = vec![String::new()];
        let mut next = 0;
        while all[next].chars().count() < 4 {
            let stem = all[next].clone();
            all.extend(alphabet.chars().map(|c| format!("{stem}{c}")));
            next += 1;
        }
        all
    }

    #[test]
    fn escaping_keeps_different_texts_apart() {
        let texts = strings("\\nu\n\u{1b}'=a");
        let escaped: HashSet<_> = texts.iter().map(|text| inert(plain(text))).collect();
        assert_eq!(escaped.len(), texts.len());
        assert!(!escaped.iter().any(|text| text.contains(is_hidden) || text.starts_with('=')));
    }

    #[test]
    fn a_value_cannot_pose_as_two_labels() {
        let label = |field: &str, value: &str| (field.to_owned(), value.to_owned());
        let values = strings("\";=b");
        let one = values.iter().map(|value| Labels::from_iter([label("a", value)]));
        let two = values.iter().flat_map(|value| {
            ["", "\""].map(|other| Labels::from_iter([label("a", value), label("b", other)]))
        });
        let written: HashSet<_> = one.chain(two).map(|set| labels(&set)).collect();
        assert_eq!(written.len(), 3 * values.len());
    }
}
