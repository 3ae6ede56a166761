//! The findings alone, for a terminal or as JSON.

use std::io::{self, Write};

use super::{Options, sections, terminal};
use crate::analysis::select::Pattern;
use crate::{Format, Snapshot};

pub(crate) const FORMATS: &[Format] = &[Format::Text, Format::Json];

/// With `names`, only what is about those spans.
pub(crate) fn write(
    snapshot: &Snapshot,
    names: &[Pattern],
    format: Format,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    if format == Format::Json {
        return super::write_findings(
            &snapshot.findings_in(&sections::answer(snapshot, options, names).main),
            out,
        );
    }
    for (at, section) in sections::why(snapshot, options, names).chunks(1).enumerate() {
        out.write_all(if at == 0 { b"" } else { b"\n" })?;
        terminal::lay_out(section, options, out)?;
    }
    Ok(())
}
