//! Where results and complaints go.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::export::file::{self, Readers};
use crate::report::Options;
use crate::tool::show;
use crate::{Format, Snapshot};
use anstream::{AutoStream, ColorChoice};

use crate::tool::bad_input::BadInput;

/// A file or standard output, and the format that it gets.
pub struct Output {
    file: Option<PathBuf>,
    pub format: Format,
}

impl Output {
    pub fn stdout(format: Format) -> Self {
        Self { file: None, format }
    }

    /// `-` is standard output. Without `format`, the extension picks one of `allowed`.
    pub fn new(path: &Path, format: Option<Format>, allowed: &[Format]) -> Result<Self, BadInput> {
        let file = (path != Path::new("-")).then(|| path.to_owned());
        let format =
            format.or(if file.is_some() { by_extension(path) } else { Some(Format::Text) });
        match format.filter(|format| allowed.contains(format)) {
            Some(format) => Ok(Self { file, format }),
            None => Err(BadInput::in_file(
                path,
                format!(
                    "no such format here; end the name in, or set --format to, {}",
                    list(allowed)
                ),
            )),
        }
    }

    pub fn is_stdout(&self) -> bool {
        self.file.is_none()
    }

    /// Whether writing would replace `input`, under this name or another.
    pub fn replaces(&self, input: &Path) -> bool {
        let real = self.file.as_ref().and_then(|file| file.canonicalize().ok());
        real.is_some_and(|real| real.is_file() && input.canonicalize().is_ok_and(|i| i == real))
    }

    /// Refuses to put a report in the place of a snapshot that it is made from.
    pub fn spare(&self, inputs: &[PathBuf]) -> Result<(), BadInput> {
        match self.file.as_ref().filter(|_| inputs.iter().any(|input| self.replaces(input))) {
            Some(file) => {
                Err(BadInput::in_file(file, "this is an input too; write to another file"))
            }
            None => Ok(()),
        }
    }

    /// Writes all that `render` makes or, to a file, nothing. Its options say whether to use colour.
    pub fn write(
        &self,
        render: impl FnOnce(Options, &mut dyn Write) -> io::Result<()>,
    ) -> Result<(), BadInput> {
        self.write_for(Readers::Usual, render)
    }

    /// The same, for what may show the values of `FIELDS` that a snapshot has.
    pub fn write_from(
        &self,
        snapshot: &Snapshot,
        render: impl FnOnce(Options, &mut dyn Write) -> io::Result<()>,
    ) -> Result<(), BadInput> {
        self.write_for(Readers::of(snapshot, self.format), render)
    }

    fn write_for(
        &self,
        readers: Readers,
        render: impl FnOnce(Options, &mut dyn Write) -> io::Result<()>,
    ) -> Result<(), BadInput> {
        let colour = self.is_stdout() && AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        let mut bytes = Vec::new();
        let written =
            render(Options { colour, ..Options::default() }, &mut bytes).and_then(|()| match &self
                .file
            {
                Some(file) => file::replace(file, readers, |out| out.write_all(&bytes)),
                None => io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush()),
            });
        match written {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                let path = self.file.as_deref().unwrap_or(Path::new("standard output"));
                Err(BadInput::in_file(path, format!("cannot write: {error}")))
            }
            _ => Ok(()),
        }
    }
}

pub fn by_extension(path: &Path) -> Option<Format> {
    Format::from_word(path.extension()?.to_str()?)
}

pub fn all_formats() -> Vec<Format> {
    Format::WORDS.iter().map(|&(_, format)| format).collect()
}

/// Reads the value of `--format`.
pub fn parse_format(word: &str, allowed: &[Format]) -> Result<Format, String> {
    let format = Format::from_word(word.trim()).filter(|format| allowed.contains(format));
    format.ok_or_else(|| format!("use {}", list(allowed)))
}

fn list(formats: &[Format]) -> String {
    let words = Format::WORDS.iter().filter(|(_, format)| formats.contains(format));
    format!("one of {}", words.map(|&(word, _)| word).collect::<Vec<_>>().join(", "))
}

/// Puts one line on stderr, whatever `message` holds. If that fails there is nowhere to say so.
pub fn say(message: impl Display) {
    let line = format!("tracing-latency: {}\n", show::plain(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}
