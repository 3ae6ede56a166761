//! What Linux tells a process of its other threads.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read};

/// Whether a thread sleeps, and where.
#[derive(Debug, PartialEq)]
pub(super) enum State {
    /// It has a CPU, or waits for one.
    Running,
    Blocked {
        /// Its number and its first argument. `None` in a page fault.
        system_call: Option<(i64, u64)>,
        stack_pointer: u64,
        instruction: u64,
    },
}

#[derive(Debug, PartialEq)]
pub(super) struct Status {
    pub(super) is_running: bool,
    pub(super) page_faults: u64,
    /// A bit for each of the first 31 signals.
    pub(super) blocked_signals: u64,
}

/// The id of a thread's CPU clock, as the kernel's `MAKE_THREAD_CPUCLOCK` makes it.
pub(super) fn cpu_clock(thread: u32) -> libc::clockid_t {
    const PER_THREAD_AND_EXACT: libc::clockid_t = 4 | 2;
    !(thread as libc::clockid_t) << 3 | PER_THREAD_AND_EXACT
}

/// `None` if the thread has ended. It changes whenever the thread runs, however briefly.
pub(super) fn cpu_ns(thread: u32) -> Option<u64> {
    crate::kernel::read_clock(cpu_clock(thread))
}

fn with_text<T>(thread: u32, file: &str, parse: fn(&str) -> Option<T>) -> io::Result<T> {
    let mut bytes = [0; 1024];
    let len = File::open(format!("/proc/self/task/{thread}/{file}"))?.read(&mut bytes)?;
    parse(&String::from_utf8_lossy(&bytes[..len])).ok_or(io::ErrorKind::InvalidData.into())
}

/// A process that is not dumpable may not read this, unless it is root's.
pub(super) fn state(thread: u32) -> io::Result<State> {
    with_text(thread, "syscall", parse_state)
}

fn parse_state(text: &str) -> Option<State> {
    let mut words = text.split_ascii_whitespace();
    let first = words.next()?;
    if first == "running" {
        return Some(State::Running);
    }
    let mut values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (instruction, stack_pointer) = (values.next_back()??, values.next_back()??);
    let system_call = first.parse().ok().filter(|&number| number >= 0).zip(values.next().flatten());
    Some(State::Blocked { system_call, stack_pointer, instruction })
}

pub(super) fn status(thread: u32) -> Option<Status> {
    with_text(thread, "stat", parse_status).ok()
}

fn parse_status(text: &str) -> Option<Status> {
    // The second field is the thread's name, which may have any character.
    let after_name = text.rsplit_once(')')?.1;
    let field = |number: usize| after_name.split_ascii_whitespace().nth(number - 3);
    let figure = |number| field(number)?.parse::<u64>().ok();
    Some(Status {
        is_running: field(3)? == "R",
        page_faults: figure(10)?.saturating_add(figure(12)?),
        blocked_signals: figure(32)?,
    })
}

pub(super) fn name(thread: u32) -> Option<String> {
    with_text(thread, "comm", |text| Some(text.trim_end().to_owned())).ok()
}

/// A line for each of the process's mappings of memory.
pub(super) fn mappings() -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read("/proc/thread-self/maps").ok()?).into_owned())
}

pub(super) fn all_threads() -> impl Iterator<Item = u32> {
    let folders = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    folders.filter_map(|folder| folder.file_name().to_str()?.parse().ok())
}

/// Whether the kernel's release is this one or later.
pub(super) fn is_at_least(version: [u32; 2]) -> bool {
    // SAFETY: the structure is valid when zeroed, and `uname` ends each of its texts with a zero.
    let release = unsafe {
        let mut names = std::mem::zeroed();
        libc::uname(&mut names);
        std::ffi::CStr::from_ptr(names.release.as_ptr()).to_string_lossy().into_owned()
    };
    version_in(&release) >= version
}

fn version_in(release: &str) -> [u32; 2] {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    [(); 2].map(|()| numbers.next().and_then(|it| it.parse().ok()).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_the_syscall_file_is_read() {
        let blocked =
            |system_call| State::Blocked { system_call, stack_pointer: 32, instruction: 48 };
        assert_eq!(parse_state("running\n"), Some(State::Running));
        assert_eq!(parse_state("-1 0x20 0x30\n"), Some(blocked(None)));
        let in_fsync = "74 0x9 0x1 0x2 0x3 0x4 0x5 0x20 0x30\n";
        assert_eq!(parse_state(in_fsync), Some(blocked(Some((74, 9)))));
        assert_eq!([parse_state(""), parse_state("74 0x9")], [None, None]);
    }

    #[test]
    fn a_name_cannot_shift_the_fields_of_a_status() {
        let numbers = Vec::from_iter((4..53).map(|field| field.to_string())).join(" ");
        let status = parse_status(&format!("7 (a) S (b c) R {numbers}\n"));
        assert_eq!(status, Some(Status { is_running: true, page_faults: 22, blocked_signals: 32 }));
    }

    #[test]
    fn releases_are_compared_as_numbers() {
        let all = ["5.4.0-216-generic", "5.10-rc1", "6.18.44", "odd"].map(version_in);
        assert_eq!(all, [[5, 4], [5, 10], [6, 18], [0, 0]]);
    }
}
