//! Passing signals on, so that the program gets each exactly once.
//!
//! Ctrl-C, `timeout` and service managers signal a whole group, the program included. To relay such
//! a signal would be to send a second one, which ends the program before its report is out.

#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use libc::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int, pid_t};
use signal_hook::iterator::Signals;

/// Those that ask a program to end.
pub const STOPPING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// How long a sender gets to signal the rest of the group after us.
const GRACE: Duration = Duration::from_millis(50);

/// Gives how the program ended, and whether we were asked to end meanwhile.
pub fn run_and_relay(command: &mut Command) -> io::Result<(ExitStatus, bool)> {
    let caught = not_ignored(STOPPING.into_iter().chain([SIGUSR1, SIGUSR2]));
    let mut signals = Signals::new(caught.chain([SIGCHLD]))?;
    #[cfg(target_os = "linux")]
    end_with_us(command);
    let mut witness = Witness::start();
    let mut program = command.spawn()?;
    let pid = program.id() as pid_t;
    let mut was_stopped = false;
    loop {
        if let Some(status) = program.try_wait()? {
            witness.map(Witness::was_signalled);
            return Ok((status, was_stopped || signals.pending().any(|it| STOPPING.contains(&it))));
        }
        let mut taken: BTreeSet<_> = signals.wait().filter(|&s| s != SIGCHLD).collect();
        if taken.is_empty() {
            continue;
        }
        std::thread::sleep(GRACE);
        taken.extend(signals.pending().filter(|&signal| signal != SIGCHLD));
        was_stopped |= STOPPING.iter().any(|signal| taken.contains(signal));
        let group_got_it =
            std::mem::replace(&mut witness, Witness::start()).is_some_and(Witness::was_signalled);
        // SAFETY: these calls take no pointers. The program has not been waited for, so its id
        // cannot have gone to another process.
        unsafe {
            if !group_got_it || libc::getpgid(pid) != libc::getpgrp() {
                taken.into_iter().for_each(|signal| _ = libc::kill(pid, signal));
            }
        }
    }
}

/// An idle process in our group. Nobody aims a signal at it, so one that ends it was for the group.
struct Witness(Child);

impl Witness {
    fn start() -> Option<Self> {
        let mut shell = Command::new("/bin/sh");
        // The trap saves a core dump.
        shell.args(["-c", "trap 'exit 1' QUIT; read line"]).env_clear();
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().ok().map(Self)
    }

    /// Ends it. A signal that is pending reaches it before our line does.
    fn was_signalled(mut self) -> bool {
        let _ = self.0.stdin.take().map(|mut input| input.write_all(b"\n"));
        self.0.wait().is_ok_and(|status| !status.success())
    }
}

/// A signal that is ignored, as under `nohup`, is inherited as ignored only if we leave it so.
pub fn not_ignored(signals: impl IntoIterator<Item = c_int>) -> impl Iterator<Item = c_int> {
    signals.into_iter().filter(|&signal| !is_ignored(signal))
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: a zeroed `sigaction` is valid, and with no new action this only fills it in.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}

/// SIGKILL cannot be caught, but the kernel can pass it on.
#[cfg(target_os = "linux")]
pub fn end_with_us(command: &mut Command) {
    let ask = || {
        _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
        Ok(())
    };
    // SAFETY: `ask` makes one system call, and neither locks nor allocates.
    unsafe { std::os::unix::process::CommandExt::pre_exec(command, ask) };
}

/// If a signal ended the program, ends this process with the same one.
pub fn die_as(status: ExitStatus) {
    let Some(signal) = status.signal() else { return };
    // SAFETY: the one pointer is to a local, and the default action is valid for any signal.
    unsafe {
        // Our core dump would take the place of the program's.
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    // As PID 1, we survive that.
    std::process::exit(128 + signal);
}
