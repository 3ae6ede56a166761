//! Runs a command once, within a time limit, and leaves nothing of it behind.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use signal_hook::{flag, low_level};

use super::job::Job;
use crate::Snapshot;
use crate::config::variable::OUTPUT;
use crate::tool::bad_input::BadInput;
use crate::tool::roll_call::{self, RollCall};
use crate::tool::{input, output, show};

/// How long one run may take.
#[derive(Clone, Copy)]
pub enum Timeout {
    Given(Duration),
    /// Ten times this, which is `--time` or the longest run so far.
    TenTimes(Duration),
}

impl Timeout {
    fn length(self) -> Duration {
        match self {
            Self::Given(length) => length,
            Self::TenTimes(usual) => usual.max(Duration::from_secs(1)).saturating_mul(10),
        }
    }
}

pub struct Runner {
    timeout: Timeout,
    /// While there is nothing to clear away, a signal ends us at once. These two are `SeqCst`, so
    /// that a signal either finds us idle or is found here afterwards.
    is_idle: Arc<AtomicBool>,
    signal: Arc<AtomicUsize>,
    has_named_missing: bool,
}

impl Runner {
    pub fn new(timeout: Timeout) -> io::Result<Self> {
        let (is_idle, signal) = (Arc::new(AtomicBool::new(true)), Arc::<AtomicUsize>::default());
        #[cfg(unix)]
        let stopping = crate::tool::signals::not_ignored(crate::tool::signals::STOPPING);
        #[cfg(not(unix))]
        let stopping = [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM];
        for number in stopping {
            flag::register_usize(number, signal.clone(), number as usize)?;
            flag::register_conditional_default(number, is_idle.clone())?;
        }
        Ok(Self { timeout, is_idle, signal, has_named_missing: false })
    }

    /// Runs it once, and adds up all the processes that it starts.
    pub fn record(&mut self, command: &mut Command) -> Result<Snapshot, BadInput> {
        self.is_idle.store(false, SeqCst);
        let recorded = self.record_and_clear_away(command);
        self.is_idle.store(true, SeqCst);
        if let signal @ 1.. = self.signal.load(SeqCst) {
            let _ = low_level::emulate_default_handler(signal as _);
        }
        recorded
    }

    fn record_and_clear_away(&mut self, command: &mut Command) -> Result<Snapshot, BadInput> {
        let program = command.get_program().to_string_lossy().into_owned();
        let failed = |error: io::Error| BadInput(format!("cannot run {program}: {error}"));
        let (roll_call, errors) =
            (RollCall::new().map_err(failed)?, tempfile::tempfile().map_err(failed)?);
        let folder = &roll_call.receipt.0;
        roll_call::make_folder(folder, 0o700).map_err(failed)?;
        command.env(OUTPUT, folder.join("{pid}.json")).stdin(Stdio::null()).stdout(Stdio::null());
        command.stderr(errors.try_clone().map_err(failed)?);

        let (began, timeout) = (Instant::now(), self.timeout.length());
        let is_stopped = || self.signal.load(SeqCst) != 0;
        let mut job = Job::start(command).map_err(failed)?;
        let status = job.wait(|| is_stopped() || began.elapsed() >= timeout).map_err(failed)?;
        if let Timeout::TenTimes(usual) = &mut self.timeout {
            *usual = began.elapsed().max(*usual);
        }
        // What the command has left running would disturb the next run. It reports as it ends.
        drop(job);
        if is_stopped() {
            return Err(BadInput("stopped by a signal".into()));
        }
        if !status.is_some_and(|status| status.success()) {
            show_last_lines(errors).map_err(failed)?;
            return Err(BadInput(match status {
                Some(status) => format!("{program} failed, with {status}"),
                None => format!(
                    "gave up on {program}, which had not ended after {}; --timeout gives it longer",
                    show::length(timeout)
                ),
            }));
        }

        let missing = roll_call::names(&roll_call.missing()).map(|names| {
            format!("no final report came from {names}: it was killed, or is still running")
        });
        let files = input::files(std::slice::from_ref(folder)).map_err(|_| {
            BadInput(missing.clone().unwrap_or_else(|| {
                format!("no report came from {program}: it needs a call to tracing_latency::init() or layer()")
            }))
        })?;
        if let Some(missing) = missing.filter(|_| !self.has_named_missing) {
            output::say(format!("warning: {missing}"));
            self.has_named_missing = true;
        }
        let mut snapshot = input::merged(&files, None)?;
        snapshot.drop_single_calls();
        snapshot.past = Default::default();
        Ok(snapshot)
    }
}

fn show_last_lines(mut errors: File) -> io::Result<()> {
    const MOST_LINES: usize = 20;
    const MOST_BYTES: u64 = 64 << 10;
    let mut said = Vec::new();
    errors.seek(SeekFrom::Start(errors.metadata()?.len().saturating_sub(MOST_BYTES)))?;
    errors.take(MOST_BYTES).read_to_end(&mut said)?;
    let said = String::from_utf8_lossy(&said);
    let earlier = said.lines().count().saturating_sub(MOST_LINES);
    said.lines().skip(earlier).for_each(|line| output::say(format!("| {line}")));
    Ok(())
}
