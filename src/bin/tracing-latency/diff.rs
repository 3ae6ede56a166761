use std::path::PathBuf;
use std::process::ExitCode;

use tracing_latency::__cli::{self as library, DIFF_FORMATS, Limit, Style};
use tracing_latency::{Format, Snapshot};

use crate::bad_input::BadInput;
use crate::input;
use crate::output::{self, Output};

const LIMITS: &str = "\
Limits:
  p99=10%          every span's p99 may rise by 10%
  handle:p99=50ms  a budget for one span; * in a name is any text
  db_*:mean=5%     also pNN, max (budgets only)
  busy.p99=10%     another measure than wall time: also scheduled., entry. and gpu.
  throughput=5%    declared work per second may fall by 5%; or a floor, such as 2GB/s
  retry:p99=off    exempts a span

A change fails if it is past its limit and larger than noise.
Exit status: 0 for a pass, 1 for a regression, 2 for bad input.";

/// Compare two sets of runs, and fail on a regression
#[derive(clap::Args)]
#[command(after_help = LIMITS)]
#[command(override_usage = "tracing-latency diff [OPTIONS] <BEFORE> <AFTER>\n       \
                            tracing-latency diff [OPTIONS] --before <FILE>... --after <FILE>...")]
pub struct Diff {
    /// The baseline: a snapshot, or a folder with one for each run
    #[arg(value_name = "BEFORE", required_unless_present = "before", requires = "second")]
    first: Option<PathBuf>,

    /// What is judged against it: a snapshot, or a folder with one for each run
    #[arg(value_name = "AFTER")]
    second: Option<PathBuf>,

    /// The baseline as several runs, whose scatter then counts as noise
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after", conflicts_with = "first")]
    before: Vec<PathBuf>,

    /// The runs to judge
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before", conflicts_with = "first")]
    after: Vec<PathBuf>,

    /// Fail past these limits, each [NAME:]METRIC=LIMIT; a comma list, and may be repeated
    #[arg(long, value_name = "LIMITS")]
    fail_over: Vec<String>,

    /// Also write here, in the format of the extension; may be repeated
    #[arg(short, long, value_name = "OUT")]
    output: Vec<PathBuf>,

    /// txt, md, json or html: for OUT whatever its extension, or else for standard output
    #[arg(short, long, value_parser = |word: &str| output::parse_format(word, DIFF_FORMATS))]
    format: Option<Format>,
}

impl Diff {
    pub fn run(mut self) -> Result<ExitCode, BadInput> {
        let bad_limit = |why| BadInput(format!("--fail-over {why}"));
        let limits = self.fail_over.iter().map(|list| Limit::parse_list(list).map_err(bad_limit));
        let limits = limits.collect::<Result<Vec<_>, _>>()?.concat();
        self.before.extend(self.first.take());
        self.after.extend(self.second.take());
        let (before, after) = (input::files(&self.before)?, input::files(&self.after)?);
        let outputs = self.outputs()?;
        for output in &outputs {
            output.spare(&before).and(output.spare(&after))?;
        }

        let diff =
            library::Diff::new(&runs(&before)?, &runs(&after)?, &limits).map_err(bad_limit)?;
        for output in &outputs {
            output.write(|colour, out| {
                Style { colour, ..Style::default() }.diff(&diff, output.format, out)
            })?;
        }
        Ok(if diff.passed() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Standard output always gets one, so that a CI log says why its step failed.
    fn outputs(&self) -> Result<Vec<Output>, BadInput> {
        let output = |path: &PathBuf| Output::new(path, self.format, DIFF_FORMATS);
        let mut outputs: Vec<_> = self.output.iter().map(output).collect::<Result<_, _>>()?;
        if !outputs.iter().any(Output::is_stdout) {
            let format = self.format.filter(|_| outputs.is_empty());
            outputs.push(Output::stdout(format.unwrap_or(Format::Text)));
        }
        Ok(outputs)
    }
}

fn runs(files: &[PathBuf]) -> Result<Vec<Snapshot>, BadInput> {
    let mut runs = Vec::new();
    input::read_each(files, None, |run| runs.push(run)).map(|()| runs)
}
