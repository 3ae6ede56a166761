//! A row per series and measure, in whole nanoseconds.

use std::io::{self, Write};

use super::{Options, rows, text};
use crate::Snapshot;

pub(super) fn write(snapshot: &Snapshot, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let words = ["name", "target", "labels", "measure"].map(String::from);
    let heading = words.into_iter().chain(rows::number_headings(options)).collect();
    let lines = rows::rows(snapshot, options).into_iter().map(|row| {
        let words =
            [cell(&row.name), cell(&row.target), cell(&row.labels), row.measure.to_string()];
        words.into_iter().chain(row.numbers().map(|number| number.to_string())).collect()
    });
    write_records(std::iter::once(heading).chain(lines), out)
}

/// Writes lines of cells, quoted where they need it.
pub(super) fn write_records(
    records: impl Iterator<Item = Vec<String>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Through a buffer, because the csv crate would hide the kind of an error of `out`.
    let mut bytes = Vec::new();
    let mut writer = ::csv::Writer::from_writer(&mut bytes);
    for record in records {
        writer.write_record(record)?;
    }
    writer.flush()?;
    drop(writer);
    out.write_all(&bytes)
}

/// Line breaks and tabs stay, since quoting keeps them in their cell.
fn cell(text: &str) -> String {
    text::inert(text::escape(text, |c| text::is_hidden(c) && !matches!(c, '\n' | '\r' | '\t')))
}
