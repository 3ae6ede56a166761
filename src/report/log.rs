//! The CSV's rows and the findings as `key=value` lines, for the `log` output when no subscriber can take events.

use std::io::{self, Write};

use super::{Options, rows, status_if_notable};
use crate::Snapshot;

pub(crate) fn log_lines(
    snapshot: &Snapshot,
    options: &Options,
    out: &mut dyn Write,
) -> io::Result<()> {
    let headings = rows::number_headings(options);
    for row in rows::rows(snapshot, options) {
        // Debug quotes text, and escapes all that a terminal would act on.
        let mut line = format!(
            "tracing_latency: name={:?} target={:?} labels={:?} measure={}",
            row.name, row.target, row.labels, row.measure
        );
        line.extend(
            headings.iter().zip(row.numbers()).map(|(key, value)| format!(" {key}={value}")),
        );
        line.push('\n');
        out.write_all(line.as_bytes())?;
    }
    for finding in snapshot.findings() {
        let subject = finding.subject().map(|it| format!(" subject={it:?}")).unwrap_or_default();
        let share = finding.share().map(|it| format!(" share={it}")).unwrap_or_default();
        let (kind, span, text) = (finding.kind().as_str(), finding.span(), finding.text());
        writeln!(out, "tracing_latency: kind={kind} span={span:?}{subject}{share} text={text:?}")?;
    }
    status_if_notable(snapshot, options)
        .map_or(Ok(()), |line| writeln!(out, "tracing_latency: {line}"))
}
