//! Notices that an output file is not ours alone.
//!
//! The other writer may be another process or another copy of this crate, so only the file can tell.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::file;
use super::gathering::is_receipt;

#[derive(Debug)]
pub(super) struct OtherWriters {
    path: PathBuf,
    /// When the recorder started. Looking at the file then would be I/O on the program's thread.
    started: SystemTime,
    /// The file as our last write left it.
    ours: Option<Version>,
    warned: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Version {
    modified: SystemTime,
    bytes: u64,
}

impl OtherWriters {
    pub(super) fn of(path: &Path, started: SystemTime) -> Option<Self> {
        (!is_receipt(path)).then(|| Self {
            path: path.to_owned(),
            started,
            ours: None,
            warned: false,
        })
    }

    /// Call it before each write. It gives a warning the first time that someone else has written.
    pub(super) fn warning(&mut self) -> Option<String> {
        let found = self.version().filter(|_| !self.warned)?;
        self.warned = match self.ours {
            Some(ours) => found != ours,
            None => (self.started..=SystemTime::now()).contains(&found.modified),
        };
        self.warned.then(|| {
            format!(
                "TRACING_LATENCY_OUTPUT: something else also writes {:?}, so reports there replace \
                 or mix with each other; give each writer its own path: with {{pid}} in it for \
                 processes, or with Builder::output for recorders or copies of this crate in one \
                 process",
                self.path
            )
        })
    }

    pub(super) fn is_as_we_left_it(&self) -> bool {
        self.ours.is_some() && self.ours == self.version()
    }

    /// Call it after each write, even one that failed, which may have touched the file.
    pub(super) fn note_our_write(&mut self) {
        self.ours = self.version();
    }

    /// An empty file, such as log rotation leaves, is nobody's report.
    fn version(&self) -> Option<Version> {
        let found = file::metadata(&self.path).filter(|found| found.len() > 0)?;
        Some(Version { modified: found.modified().ok()?, bytes: found.len() })
    }
}
