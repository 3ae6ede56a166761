//! A diff as a report, in each format.

mod json;
pub(crate) mod wording;

use std::io::{self, Write};

use self::wording::section;
use super::document::Detail;
use super::{Options, markdown, terminal};
use crate::Format;
use crate::analysis::diff::Diff;

/// The formats that a diff can be written in.
pub(crate) const FORMATS: &[Format] = &[Format::Text, Format::Markdown, Format::Json, Format::Html];

pub(crate) fn write(
    diff: &Diff,
    format: Format,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Text => terminal::lay_out(&[section(diff, Detail::Brief)], options, out),
        Format::Markdown => markdown::lay_out(&[section(diff, Detail::Full)], out),
        Format::Html => super::html::diff::write(diff, out),
        Format::Json => json::write(diff, out),
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}
