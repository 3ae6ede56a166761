use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::Format;
use crate::report::trace::write_capture;
use crate::serve::protocol::LONGEST_TRACE;
use crate::tool::show;
use crate::tool::values::parse_time;

use crate::tool::bad_input::BadInput;
use crate::tool::output::{self, Output};
use crate::tool::source::Source;

/// Write timelines as Chrome's trace JSON, which ui.perfetto.dev opens
///
/// Without --for, they are those of each name's slowest calls.
#[derive(clap::Args)]
pub struct Trace {
    #[command(flatten)]
    source: Source,

    /// Every span of a running process from now on for this long, such as 2s
    #[arg(long = "for", value_name = "TIME", value_parser = parse_time, conflicts_with_all = ["last", "since"])]
    length: Option<Duration>,

    /// Write here instead of standard output
    #[arg(short, long, value_name = "OUT", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

impl Trace {
    pub fn run(self) -> Result<ExitCode, BadInput> {
        let output = Output::new(&self.output, Some(Format::Trace), &[Format::Trace])?;
        let Some(length) = self.length else {
            let snapshot = self.source.read(std::slice::from_ref(&output))?;
            output.write_from(&snapshot, |_, out| snapshot.write(Format::Trace, out))?;
            return Ok(ExitCode::SUCCESS);
        };
        let [(process, _)] = &self.source.processes()?[..] else {
            return Err(BadInput("--for needs one running process, as --pid or a URL".into()));
        };
        if length > LONGEST_TRACE {
            return Err(BadInput(format!("--for can be at most {}", show::length(LONGEST_TRACE))));
        }
        let capture = process.trace(length)?;
        output.write(|_, out| write_capture(&capture, out))?;
        let cut = match capture.filled_up {
            true => ", which is all that a quarter of TRACING_LATENCY_MAX_MEMORY holds",
            false => "",
        };
        output::say(format!(
            "{} in {}{cut}",
            show::counted(capture.calls.len() as u64, "call"),
            show::length(Duration::from_nanos(capture.ns))
        ));
        Ok(ExitCode::SUCCESS)
    }
}
