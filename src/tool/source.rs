//! What a command reads: files or running processes, and which stretch of their time.

use std::path::PathBuf;
use std::time::Duration;

use crate::Snapshot;
use crate::analysis::merger::Merger;
use crate::histogram::Geometry;
use crate::snapshot::Fleet;
use crate::tool::values::parse_time;

use crate::tool::bad_input::BadInput;
use crate::tool::input;
use crate::tool::output::Output;
use crate::tool::process::Process;

#[derive(clap::Args)]
pub struct Source {
    /// Snapshots, folders of them, or the URL where a process listens; - is standard input
    #[arg(required_unless_present = "pid", value_name = "FILE")]
    files: Vec<PathBuf>,

    /// A running process, in place of files; may be repeated
    #[arg(long, conflicts_with = "files")]
    pid: Vec<u32>,

    /// Only this much of a running process's time, up to an hour, such as 5m
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "since")]
    last: Option<Duration>,

    /// Only what was added since this snapshot of the same process
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,

    /// The unstripped file of a stripped program, to name the functions of its stacks; may be repeated
    #[arg(long, value_name = "FILE")]
    symbols: Vec<PathBuf>,
}

impl Source {
    /// None of `outputs` may replace a file that it reads.
    pub fn read(&self, outputs: &[Output]) -> Result<Snapshot, BadInput> {
        let processes = self.processes()?;
        if let Some(file) = self
            .since
            .as_ref()
            .filter(|it| !it.exists() && parse_time(&it.to_string_lossy()).is_ok())
        {
            return Err(BadInput::in_file(file, "no such file; for a time, use --last"));
        }
        let files = if processes.is_empty() { input::files(&self.files)? } else { Vec::new() };
        let inputs = Vec::from_iter(files.iter().chain(&self.since).chain(&self.symbols).cloned());
        outputs.iter().try_for_each(|output| output.spare(&inputs))?;
        if processes.is_empty() && self.last.is_some() {
            let why =
                "--last needs a running process, as --pid or a URL; between two files, use --since";
            return Err(BadInput(why.into()));
        }
        let earlier =
            self.since.as_deref().map(|file| Ok((file, input::read(file)?))).transpose()?;

        let (mut merger, mut fleet) = (Merger::default(), Fleet::new());
        let mut add = |snapshot: Snapshot| {
            join(&mut fleet, &snapshot);
            merger.add(snapshot);
        };
        input::read_each(&files, None, &mut add)?;
        for (process, last) in processes {
            add(process.snapshot(last, true)?);
        }
        let mut snapshot = Snapshot {
            fleet: if fleet.len() > 1 { fleet } else { Fleet::new() },
            ..merger.finish()
        };
        self.symbols.iter().try_for_each(|file| super::symbols::apply(file, &mut snapshot))?;
        let Some((file, earlier)) = earlier else { return Ok(snapshot) };
        snapshot.since(&earlier).map_err(|_| {
            let [then, now] = [&earlier, &snapshot];
            BadInput::in_file(file, match () {
                () if then.processes != now.processes => "--since needs a snapshot of the same process, and this is another's",
                () if then.end_unix_us > now.end_unix_us => "--since needs the earlier snapshot, and this is the later",
                () => "--since needs totals with no reset since, and not a stretch saved with --last",
            })
        })
    }

    /// The running processes, each with how far to look back. Empty if it reads files.
    pub fn processes(&self) -> Result<Vec<(Process, Option<Duration>)>, BadInput> {
        let pids = std::collections::BTreeSet::from_iter(&self.pid).into_iter();
        let mut all = Vec::from_iter(pids.map(|&pid| (Process::Pid(pid), self.last)));
        for url in self.files.iter().filter_map(|path| Process::at_url(path)) {
            let (process, last) = url?;
            let last = last.map(parse_time).transpose().map_err(|why| process.failed(why))?;
            all.push((process, self.last.or(last)));
        }
        for file in self.files.iter().filter(|it| all.is_empty() && !it.exists()) {
            let text = file.to_string_lossy();
            let meant = match text.rsplit_once(':') {
                None if text.parse::<u32>().is_ok() => format!("--pid {text}"),
                Some((_, port)) if port.parse::<u16>().is_ok() => format!("http://{text}"),
                _ => continue,
            };
            return Err(BadInput::in_file(
                file,
                format!("no such file; for a running process, use {meant}"),
            ));
        }
        match (1..self.files.len()).contains(&all.len()) {
            true => Err(BadInput("give either files or running processes, and not both".into())),
            false => Ok(all),
        }
    }

    pub fn only_pid(&self) -> Option<u32> {
        self.pid.first().copied().filter(|_| self.pid.len() == 1)
    }

    /// Whether it is all of a running process's time.
    pub fn is_whole_process(&self) -> bool {
        let is_whole = |all: Vec<(_, Option<_>)>| all.iter().any(|(_, last)| last.is_none());
        self.since.is_none() && self.processes().is_ok_and(is_whole)
    }
}

/// Notes whose calls a snapshot has, unless it is a merge already.
fn join(fleet: &mut Fleet, snapshot: &Snapshot) {
    let [process] = &snapshot.processes[..] else { return };
    let (member, is_top) = (fleet.entry(process.id.clone()).or_default(), snapshot.top_paths());
    member.process = process.clone();
    for (at, path) in snapshot.paths.iter().enumerate().filter(|&(at, _)| is_top[at]) {
        let bands = member.walls.entry(snapshot.spans_down_to(at)).or_default();
        bands.extend(path.wall().coarse_counts(Geometry::BANDS));
    }
}
