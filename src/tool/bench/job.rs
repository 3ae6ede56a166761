//! A running command with all the processes that it starts, which end together.

#![allow(unsafe_code)]

use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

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
            // SAFETY: this request takes no pointers.
            unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
        }
    }

    pub fn start(prepared: &mut Command) -> io::Result<Self> {
        prepared.spawn().map(Self)
    }

    /// How the command's own process ended. `None` if `give_up` held before it did.
    pub fn wait(&mut self, give_up: impl Fn() -> bool) -> io::Result<Option<ExitStatus>> {
        wait_until(|| !matches!(self.0.try_wait(), Ok(None)) || give_up());
        self.0.try_wait()
    }

    /// Reaps those that have ended.
    #[cfg(unix)]
    fn is_gone(&mut self) -> bool {
        let group = -(self.0.id() as libc::pid_t);
        // SAFETY: `waitpid` takes a null status, and signal 0 is sent to nobody.
        !matches!(self.0.try_wait(), Ok(None))
            && unsafe {
                while libc::waitpid(group, std::ptr::null_mut(), libc::WNOHANG) > 0 {}
                libc::kill(group, 0) != 0
            }
    }
}

impl Drop for Job {
    #[cfg(unix)]
    fn drop(&mut self) {
        /// As long as a process takes over its final report, at the most.
        const GRACE: Duration = Duration::from_secs(5);
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if self.is_gone() {
                return;
            }
            // SAFETY: it takes no pointers. A group's id goes to no other while it has a member.
            unsafe { libc::kill(-(self.0.id() as libc::pid_t), signal) };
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
