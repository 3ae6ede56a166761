//! The notes and tables that every report for people has, as markup.

use maud::{Markup, html};

use super::prose::{self, unmarked};
use crate::report::document::{Block, Table, Value};

pub(super) fn all(blocks: &[Block]) -> Markup {
    html! {
        @for block in blocks {
            @match block {
                Block::Table(rows) => (table(rows, &[])),
                Block::Note(note) => p { (prose::markup(note)) },
                Block::Warning(note) => p.warning { (prose::markup(note)) },
                Block::Footnote(note) => p.small { (prose::markup(note)) },
                Block::Finding(claim) => p.warning[claim.is_alarm] { (prose::markup(&claim.text)) },
            }
        }
    }
}

/// `keys` has, for each row, the numbers that its values sort by. It is empty if nothing sorts.
pub(super) fn table(table: &Table, keys: &[Vec<Option<f64>>]) -> Markup {
    let key = |row: usize, column: usize| *keys.get(row)?.get(column)?;
    let is_text: Vec<_> = (0..table.headings.len())
        .map(|heading| heading.checked_sub(1).is_none_or(|column| table.is_text(column)))
        .collect();
    html! {
        .window.fitted tabindex="0" {
            table {
                thead { tr {
                    @for (heading, &is_text) in table.headings.iter().zip(&is_text) {
                        th class=[is_text.then_some("text")] scope="col" { (unmarked(heading)) }
                    }
                } }
                tbody {
                    @for (at, row) in table.rows.iter().enumerate() {
                        tr {
                            th.text scope="row" style=[indent(row.depth)] { (unmarked(&row.name)) }
                            @for (column, value) in row.values.iter().enumerate() {
                                td class=[class(value)] style=[share(value)] data-key=[key(at, column)] {
                                    (content(value))
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn content(value: &Value) -> Markup {
    let Value::Bar { stretches, .. } = value else {
        return html! { (unmarked(&value.to_string())) };
    };
    let percent = |fraction: f64| format!("{:.2}%", 100.0 * fraction);
    html! {
        @for it in stretches {
            span style={ "left:" (percent(it.start)) ";width:" (percent(it.end - it.start)) } {}
        }
    }
}

fn indent(depth: usize) -> Option<String> {
    (depth > 0).then(|| format!("--depth:{depth}"))
}

/// How a cell is styled, if it is not a plain number.
pub(super) fn class(value: &Value) -> Option<&'static str> {
    match value {
        Value::Text(result) if result.starts_with("FAIL") => Some("text fault"),
        Value::Text(_) => Some("text"),
        Value::Faults(1..) => Some("fault"),
        Value::Faults(0) | Value::RoughNanos(_) | Value::ShortNanos { .. } => Some("faint"),
        Value::Share(_) => Some("share"),
        Value::Bar { faint: false, .. } => Some("bar"),
        Value::Bar { faint: true, .. } => Some("bar faint"),
        _ => None,
    }
}

fn share(value: &Value) -> Option<String> {
    let Value::Share(fraction) = value else { return None };
    Some(format!("--share:{:.3}", fraction.clamp(0.0, 1.0)))
}
