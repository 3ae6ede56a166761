use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};

use crate::report::{self, Options};
use crate::{Format, Snapshot};

#[derive(Debug, Clone, Copy)]
pub(super) enum Stream {
    Stderr,
    Stdout,
}

impl Stream {
    /// The stream without std's lock on it, which a thread that is exiting may hold for good.
    fn open(self) -> io::Result<File> {
        #[cfg(not(windows))]
        fn duplicate(stream: impl std::os::fd::AsFd) -> io::Result<File> {
            stream.as_fd().try_clone_to_owned().map(File::from)
        }
        #[cfg(windows)]
        fn duplicate(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
            stream.as_handle().try_clone_to_owned().map(File::from)
        }
        match self {
            Self::Stderr => duplicate(io::stderr()),
            Self::Stdout => duplicate(io::stdout()),
        }
    }

    pub(super) fn report(
        self,
        snapshot: &Snapshot,
        format: Format,
        options: &Options,
    ) -> io::Result<()> {
        let stream = self.open()?;
        let colour = io::IsTerminal::is_terminal(&stream)
            && AutoStream::choice(&stream) != ColorChoice::Never;
        let options = Options { colour, ..options.clone() };
        in_one_piece(stream, |out| report::write(snapshot, format, &options, out))
    }

    pub(super) fn write(
        self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        in_one_piece(self.open()?, write)
    }
}

/// So that the program's own lines do not land in the middle.
fn in_one_piece(
    mut stream: File,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    write(&mut bytes)?;
    stream.write_all(&bytes)
}

/// Puts one line on stderr. If that fails there is nowhere left to say so.
pub(crate) fn warn(message: impl Display) {
    let _ = Stream::Stderr.write(|out| writeln!(out, "tracing-latency: {message}"));
}
