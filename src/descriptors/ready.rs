//! Waits for sockets that do not block, with no descriptor of its own.

#![allow(unsafe_code)]

use std::io;
#[cfg(unix)]
pub(crate) use std::os::fd::AsRawFd as Socket;
#[cfg(windows)]
pub(crate) use std::os::windows::io::AsRawSocket as Socket;
use std::time::Duration;

#[cfg(unix)]
use libc::{POLLIN, POLLOUT, poll, pollfd};

#[cfg(windows)]
use self::winsock::{POLLIN, POLLOUT, pollfd};
use super::Ours;

/// Nothing wakes a thread whose socket the program has closed, so it looks this often.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub(crate) enum To {
    Read,
    Write,
}

/// A socket, and what we want to do with it.
#[repr(transparent)]
pub(crate) struct Interest(pollfd);

impl<S: Socket> Ours<S> {
    pub(crate) fn interest(&self, to: To) -> io::Result<Interest> {
        #[cfg(unix)]
        let fd = self.get()?.as_raw_fd();
        #[cfg(windows)]
        let fd = self.get()?.as_raw_socket() as usize;
        let events = match to {
            To::Read => POLLIN,
            To::Write => POLLOUT,
        };
        Ok(Interest(pollfd { fd, events, revents: 0 }))
    }
}

/// Gives whether a socket is ready or has failed. It may give up sooner than `patience`.
pub(crate) fn wait(sockets: &mut [Interest], patience: Duration) -> bool {
    let patience = patience.min(LONGEST_WAIT);
    let ms = patience.as_micros().div_ceil(1000) as _;
    // SAFETY: the pointer and the length are those of `sockets`, each of which is a `pollfd`.
    let ready = unsafe { poll(sockets.as_mut_ptr().cast::<pollfd>(), sockets.len() as _, ms) };
    if ready < 0 {
        // The caller will try again, and must not spin.
        std::thread::sleep(patience.min(Duration::from_millis(100)));
    }
    ready > 0
}

/// Whether an operation is to be tried again once its socket is ready.
pub(crate) fn is_not_ready(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted)
}

#[cfg(windows)]
mod winsock {
    pub(super) const POLLIN: i16 = 0x100;
    pub(super) const POLLOUT: i16 = 0x10;

    #[repr(C)]
    #[allow(non_camel_case_types)]
    pub(super) struct pollfd {
        pub(super) fd: usize,
        pub(super) events: i16,
        pub(super) revents: i16,
    }
}

#[cfg(windows)]
#[link(name = "ws2_32")]
unsafe extern "system" {
    #[link_name = "WSAPoll"]
    fn poll(sockets: *mut pollfd, count: u32, ms: i32) -> i32;
}
