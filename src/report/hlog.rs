//! An HdrHistogram interval log: a tagged line per series and measure.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::rows::{Row, rows};
use super::{Options, sections, text};
use crate::Snapshot;
use crate::snapshot::time_of_day;

const LEGEND: &str =
    r#""StartTimestamp","Interval_Length","Interval_Max","Interval_Compressed_Histogram""#;

pub(super) fn write(snapshot: &Snapshot, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    // Through a buffer, so that an interval is appended whole or not at all.
    let mut bytes = Vec::new();
    let mut serializer = V2DeflateSerializer::new();
    if !options.continued {
        // With a base time of zero, an interval's line does not depend on when the log began.
        IntervalLogWriterBuilder::new()
            .add_comment("[Histogram log format version 1.3]")
            .add_comment("[Values are nanoseconds. Tags are name|target|labels|measure.]")
            .with_start_time(time_of_day(snapshot.start_unix_us))
            .with_base_time(SystemTime::UNIX_EPOCH)
            .begin_log_with(&mut bytes, &mut serializer)?;
        writeln!(bytes, "{LEGEND}")?;
    }
    let mut log = IntervalLogWriterBuilder::new().begin_log_with(&mut bytes, &mut serializer)?;
    let start = Duration::from_micros(snapshot.start_unix_us);
    let length = Duration::from_micros(snapshot.end_unix_us).saturating_sub(start);
    for row in rows(snapshot, &Options { percentiles: Some(Vec::new()), ..Options::default() }) {
        log.write_histogram(&row.distribution.to_hdr(), start, length, Tag::new(&tag(&row)))
            .map_err(|error| io::Error::other(error.to_string()))?;
    }
    if let Some(status) = sections::losses::status_if_notable(snapshot) {
        log.write_comment(&format!("[{}]", text::plain(&status)))?;
    }
    out.write_all(&bytes)
}

/// Percent-encodes what a tag cannot hold, so that different series have different tags.
fn tag(row: &Row) -> String {
    let mut tag = String::new();
    for part in [&row.name, &row.target, &row.labels] {
        for c in part.chars() {
            if "%,|".contains(c) || c.is_whitespace() || text::is_hidden(c) {
                tag.extend(c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02X}")));
            } else {
                tag.push(c);
            }
        }
        tag.push('|');
    }
    tag + &row.measure.to_string()
}
