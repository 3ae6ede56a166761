//! What the `tracing-latency` binary needs of the library. It is not part of the public API, and
//! any release may change it.

use std::io::{self, Write};
use std::path::Path;

pub use crate::analysis::Hidden;
pub use crate::analysis::diff::{Diff, Limit};
pub use crate::analysis::merger::Merger;
pub use crate::analysis::select::{Order, Pattern, select};
use crate::report::{self, Options, number};
use crate::{Error, Format, Peak, Roof, Snapshot, config, export};

/// The choices that shape a report.
#[derive(Debug, Clone, Default)]
pub struct Style {
    pub percentiles: Option<Vec<f64>>,
    pub order: Option<Order>,
    pub hidden: Hidden,
    pub colour: bool,
}

impl Style {
    fn options(&self) -> Options {
        let Self { percentiles, order, hidden, colour } = self.clone();
        Options { percentiles, order, hidden, colour, ..Options::default() }
    }

    pub fn report(&self, of: &Snapshot, format: Format, out: &mut dyn Write) -> io::Result<()> {
        report::write(of, format, &self.options(), out)
    }

    pub fn diff(&self, diff: &Diff, format: Format, out: &mut dyn Write) -> io::Result<()> {
        report::diff::write(diff, format, &self.options(), out)
    }

    pub fn why(
        &self,
        (of, names): (&Snapshot, &[Pattern]),
        format: Format,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        report::why::write(of, names, format, &self.options(), out)
    }
}

pub const RECEIPT_PREFIX: &str = export::other_writers::RECEIPT_PREFIX;

pub const DIFF_FORMATS: &[Format] = report::diff::FORMATS;

pub const WHY_FORMATS: &[Format] = report::why::FORMATS;

/// Each format's word, which is also its file extension.
pub const FORMAT_WORDS: &[(&str, Format)] = Format::WORDS;

pub fn format_of(word: &str) -> Option<Format> {
    Format::from_word(word.trim())
}

pub fn shows_losses(format: Format) -> bool {
    format.shows_losses()
}

pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    export::file::replace(path, |out| out.write_all(content))
}

pub fn parse_percentiles(text: &str) -> Result<Vec<f64>, String> {
    config::values::parse_percentiles(text).map_err(problem)
}

pub fn percentiles_warning(percentiles: &[f64]) -> Option<String> {
    config::values::percentiles_warning(percentiles)
}

pub fn parse_peak(text: &str) -> Result<Peak, String> {
    text.parse().map_err(problem)
}

/// The peaks that were measured on one core, and on all `cores` at once.
pub fn cpu_peak(one_core: Roof, all_cores: Roof, cores: usize) -> Peak {
    Peak::cpu(one_core, all_cores, cores)
}

/// Has a snapshot's work judged against `peak`, in place of any that it was recorded with.
pub fn set_peak(snapshot: &mut Snapshot, peak: Peak) {
    snapshot.set_peak(peak);
}

/// Says what is wrong with a variable's value. What depends on the features that the program was
/// built with is left for the program to judge.
pub fn check_setting(variable: &str, value: &str) -> Result<(), String> {
    let value = match variable.trim_start_matches("TRACING_LATENCY_") {
        "SPANS" | "OTLP_METRICS" | "GPU" => return Ok(()),
        "OUTPUT" => {
            let others =
                config::text::list(value).filter(|entry| !entry.eq_ignore_ascii_case("otlp"));
            others.collect::<Vec<_>>().join(",")
        }
        _ => value.to_owned(),
    };
    let (_, errors) = config::env::read(&|name| match name {
        config::variable::SWITCH => Some("1".into()),
        _ => (name == variable).then(|| value.clone().into()),
    });
    errors.into_iter().next().map(problem).map_or(Ok(()), Err)
}

/// An error's text, without the name of a variable that the user did not type.
fn problem(error: Error) -> String {
    match error {
        Error::Setting { problem, .. } => problem,
        other => other.to_string(),
    }
}

/// Whose samples a snapshot holds, and from when to when, in Unix microseconds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub processes: Vec<Process>,
    pub time: std::ops::Range<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Process {
    pub id: String,
    pub program: String,
    pub host: String,
    pub pid: u32,
}

impl Origin {
    pub fn of(snapshot: &Snapshot) -> Self {
        let processes = snapshot.processes.iter().cloned();
        let processes =
            processes.map(|p| Process { id: p.id, program: p.program, host: p.host, pid: p.pid });
        Self { processes: processes.collect(), time: snapshot.start_unix_us..snapshot.end_unix_us }
    }
}

/// What was lost, in one line. `None` if nothing was.
pub fn loss_line(snapshot: &Snapshot) -> Option<String> {
    report::loss_line(snapshot)
}

/// What was lost, is pending or is still open, in one line. `None` if nothing is.
pub fn status_if_notable(snapshot: &Snapshot) -> Option<String> {
    report::status_if_notable(snapshot, &Options::default())
}

/// Text and numbers as the reports show them.
pub mod show {
    use std::time::Duration;

    use super::{number, report};

    pub const SCHEDULED: &str = report::SCHEDULED;

    pub fn plain(text: &str) -> String {
        report::text::plain(text)
    }

    /// `text` in at most `width` columns, without its middle if it is longer.
    pub fn shortened(text: &str, width: usize) -> String {
        report::fit::shorten(text, width)
    }

    pub fn count(count: u64) -> String {
        number::grouped(count, ',')
    }

    pub fn counted(count: u64, noun: &str) -> String {
        number::counted(count, noun)
    }

    pub fn time(time: Duration) -> String {
        number::time(time.as_nanos())
    }

    pub fn age(age: Duration) -> String {
        number::age(age.as_nanos())
    }
}
