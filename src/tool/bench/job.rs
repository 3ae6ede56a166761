//! A running command with all the processes that it starts, which end together.

#![allow(unsafe_code)]

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

#[cfg(unix)]
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

/// Dropping it ends whatever is left of it.
pub struct Job(Child);

impl Job {
    /// Call it once for a command, however often that is then started.
    #[cfg_attr(not(unix), expect(unused_variables))]
    pub fn prepare(command: &mut Command) {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        #[cfg(target_os = "linux")]
        {
            crate::tool::signals::end_with_us(command);
            // Orphans become our children. Otherwise, in a container whose first process reaps
            // none, they would stay in their group for ever.
            _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
        }
    }

    pub fn start(prepared: &mut Command) -> io::Result<Self> {
        prepared.spawn().map(Self)
    }

    /// How the command's own process ended. `None` if `give_up` held before it did.
    pub fn wait(&mut self, give_up: impl Fn() -> bool) -> io::Result<Option<ExitStatus>> {
        wait_until(|| self.has_ended() || give_up());
        self.0.try_wait()
    }

    /// Whether the command's own process has. It also reaps the orphans that have ended.
    fn has_ended(&mut self) -> bool {
        let has_ended = !matches!(self.0.try_wait(), Ok(None));
        #[cfg(target_os = "linux")]
        reap_all_but((!has_ended).then(|| self.0.id() as libc::pid_t));
        has_ended
    }

    #[cfg(unix)]
    fn is_gone(&mut self) -> bool {
        self.has_ended() && test_kill_process_group(Pid::from_child(&self.0)).is_err()
    }
}

/// Until an orphan is reaped it seems alive, and the command may be waiting for it to go.
#[cfg(target_os = "linux")]
fn reap_all_but(spared: Option<libc::pid_t>) {
    loop {
        // SAFETY: zeros are a valid `siginfo_t`, and its pid stays 0 unless a child has ended.
        let ended = unsafe {
            let mut info = std::mem::zeroed::<libc::siginfo_t>();
            libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid()
        };
        if ended == 0 || Some(ended) == spared {
            return;
        }
        // SAFETY: it takes a null status.
        unsafe { libc::waitpid(ended, std::ptr::null_mut(), libc::WNOHANG) };
    }
}

impl Drop for Job {
    #[cfg(unix)]
    fn drop(&mut self) {
        /// As long as a process takes over its final report, at the most.
        const GRACE: Duration = Duration::from_secs(5);
        for signal in [Signal::TERM, Signal::KILL] {
            if self.is_gone() {
                return;
            }
            // A group's id goes to no other while it has a member.
            _ = kill_process_group(Pid::from_child(&self.0), signal);
            let sent = Instant::now();
            wait_until(|| self.is_gone() || sent.elapsed() >= GRACE);
        }
    }

    #[cfg(not(unix))]
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// It looks less and less often, so as neither to hold up a short run nor to disturb a long one.
fn wait_until(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        let pause = began.elapsed() / 10;
        std::thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(100)));
    }
}
