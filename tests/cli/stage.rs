//! A folder of snapshots, and the binary at work in it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tracing_latency::{Format, Recorder, Snapshot};

pub struct Stage(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Stage {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    /// Replaces a file in one step, as a recorder does.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(".new"), content).unwrap();
        fs::rename(self.path(".new"), self.path(file)).unwrap();
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    /// Reads a web page, and leaves a copy called `name` for `.ci/browser` to open.
    pub fn read_page(&self, file: &str, name: &str) -> String {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("pages");
        fs::create_dir_all(&folder).unwrap();
        fs::copy(self.path(file), folder.join(name).with_extension("html")).unwrap();
        self.read(file)
    }

    pub fn save(&self, file: &str, snapshot: &Snapshot) {
        self.write(file, json(snapshot));
    }

    /// The binary, in this folder, with none of the caller's settings.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tracing-latency"));
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if ["TRACING_LATENCY", "OTEL_", "CLICOLOR"].iter().any(|ours| text.starts_with(ours)) {
                command.env_remove(&name);
            }
        }
        command.args(args).current_dir(self.0.path()).stdin(Stdio::null());
        command
    }

    /// Runs a command line whose words are separated by spaces.
    pub fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(&line.split(' ').collect::<Vec<_>>()))
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Standard output, once the exit status is checked and stderr is known to be empty.
    #[track_caller]
    pub fn exits(self, status: i32) -> String {
        assert!(self.status == Some(status) && self.err.is_empty(), "{self:#?}");
        self.out
    }

    /// Checks for exit status 2 and one line on stderr that has all of `parts`.
    #[track_caller]
    pub fn is_refused(&self, parts: &[&str]) {
        assert!(self.status == Some(2) && self.out.is_empty(), "{self:#?}");
        assert_eq!(self.err.lines().count(), 1, "{self:#?}");
        assert!(parts.iter().all(|part| self.err.contains(part)), "{parts:?} in {self:#?}");
    }
}

pub fn json(snapshot: &Snapshot) -> String {
    let mut json = Vec::new();
    snapshot.write(Format::Json, &mut json).unwrap();
    String::from_utf8(json).unwrap()
}

pub fn recorder() -> Recorder {
    Recorder::builder().build().unwrap()
}

/// Records `count` times that are evenly spread from a half to one and a half of `median_us`.
pub fn spread(recorder: &Recorder, name: &str, count: u64, median_us: u64) {
    for index in 1..=count {
        let ns = median_us * 500 + median_us * 1000 * index / count;
        recorder.record(name, Duration::from_nanos(ns));
    }
}

/// A run of spans, each a name, a count and a median in microseconds.
pub fn run_of(spans: &[(&str, u64, u64)]) -> Snapshot {
    let recorder = recorder();
    spans.iter().for_each(|&(name, count, median_us)| spread(&recorder, name, count, median_us));
    recorder.snapshot()
}
