//! Catches what a recorder writes to stdout. A stream is the only output that gets each interval's
//! own snapshot.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;

/// What `write` puts on stdout. Nothing reaches the real stdout after the first call.
pub fn capture(write: impl FnOnce()) -> String {
    let mut file: File = tempfile::tempfile().unwrap();
    // SAFETY: this takes no pointer, and stdout stays an open descriptor.
    assert!(unsafe { libc::dup2(file.as_raw_fd(), libc::STDOUT_FILENO) } >= 0);
    write();
    let mut text = String::new();
    file.rewind().unwrap();
    file.read_to_string(&mut text).unwrap();
    text
}
