use std::path::PathBuf;
use std::process::ExitCode;

use crate::Format;

use crate::tool::bad_input::BadInput;
use crate::tool::input;
use crate::tool::output::{self, Output};

/// Add up snapshots of several runs, processes or hosts, losing nothing
#[derive(clap::Args)]
pub struct Merge {
    /// Snapshots, or folders of them; - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The snapshot to write, which may be one of the inputs; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
}

impl Merge {
    pub fn run(self) -> Result<ExitCode, BadInput> {
        if output::by_extension(&self.output).is_some_and(|format| format != Format::Json) {
            let cause = "merge writes a JSON snapshot; for other formats, give the files to report";
            return Err(BadInput::in_file(&self.output, cause));
        }
        let output = Output::new(&self.output, Some(Format::Json), &[Format::Json])?;
        let all = input::merged(&input::files(&self.files)?, Some(&output))?;
        output.write_from(&all, |_, out| all.write(Format::Json, out))?;
        Ok(ExitCode::SUCCESS)
    }
}
