use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::Format;
use crate::ReportOptions;
use crate::analysis::select::Pattern;
use crate::report::why::{FORMATS, write};
use crate::report::{Options, loss_line};
use crate::tool::show;

use crate::tool::bad_input::BadInput;
use crate::tool::output::{self, Output};
use crate::tool::source::Source;

/// Over a longer time, an incident hardly shows in the totals.
const LONG_RUN: Duration = Duration::from_secs(60);

/// Say why the slowest calls are slow, most important first
#[derive(clap::Args)]
pub struct Why {
    #[command(flatten)]
    source: Source,

    /// Write here, in the format of the extension, instead of standard output
    #[arg(short, long, value_name = "OUT", default_value = "-", hide_default_value = true)]
    output: PathBuf,

    /// txt or json, whatever the extension
    #[arg(short, long, value_parser = |word: &str| output::parse_format(word, FORMATS))]
    format: Option<Format>,

    /// Only this span, with the timeline of each of its slowest calls; * is any text; may be repeated
    #[arg(long, visible_alias = "filter", value_name = "NAME")]
    name: Vec<String>,

    /// Every root's findings, also where little time is lost or another root shows the same
    #[arg(long)]
    all: bool,
}

impl Why {
    pub fn run(self) -> Result<ExitCode, BadInput> {
        let output = Output::new(&self.output, self.format, FORMATS)?;
        let snapshot = self.source.read(std::slice::from_ref(&output))?;
        ReportOptions::new()
            .filter(&self.name)
            .apply(&snapshot)
            .map_err(|it| BadInput(it.to_string()))?;
        let names = Vec::from_iter(self.name.iter().map(|name| Pattern::new(name)));
        output.write_from(&snapshot, |options, out| {
            let options =
                Options { pid: self.source.only_pid(), all_findings: self.all, ..options };
            write(&snapshot, &names, output.format, &options, out)
        })?;
        loss_line(&snapshot).into_iter().for_each(output::say);
        if self.source.is_whole_process() && snapshot.elapsed() > LONG_RUN {
            let all = show::length(snapshot.elapsed());
            output::say(format!("this is about all {all}; to see what is slow now, add --last 1m"));
        }
        Ok(ExitCode::SUCCESS)
    }
}
