//! A file per format: a snapshot goes in, bytes come out.

mod format;

use std::io::{self, Write};

pub use format::Format;

use crate::Snapshot;

/// The percentiles in files, unless others are asked for.
pub(crate) const FILE_PERCENTILES: &[f64] = &[50.0, 90.0, 99.0, 99.9, 99.99, 99.999, 99.9999];

/// The choices that shape a report.
#[derive(Debug, Clone, Default)]
pub(crate) struct Options {
    /// `None` leaves each format its own default.
    pub(crate) percentiles: Option<Vec<f64>>,
    /// Whether the table may use ANSI colours.
    pub(crate) colour: bool,
    /// Whether this report is added to a log that already has its heading.
    pub(crate) continued: bool,
}

pub(crate) fn write(
    snapshot: &Snapshot,
    format: Format,
    _options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Json => {
            serde_json::to_writer(&mut *out, snapshot)?;
            writeln!(out)
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

impl Snapshot {
    /// Writes this snapshot as a report.
    ///
    /// # Errors
    ///
    /// Any error of `out`.
    pub fn write(&self, format: Format, mut out: impl Write) -> io::Result<()> {
        write(self, format, &Options::default(), &mut out)
    }
}
