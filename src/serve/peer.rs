//! Who is at the other end of a local socket, and whether they may come in.

#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::{fmt, fs, io};

use rustix::process::{DumpableBehavior, dumpable_behavior, geteuid};

/// As seen from our own namespaces. A process that we cannot see has pid 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Peer {
    pub(super) pid: u32,
    pub(super) uid: u32,
}

/// What decides who may reach this process.
#[derive(Debug, Clone, Copy)]
pub(super) struct Door {
    uid: u32,
    /// The kernel's mark on a process whose memory its own user may read.
    is_dumpable: bool,
    /// In a user namespace, the uid that stands for every user who has none there.
    stranger: Option<u32>,
}

impl Peer {
    pub(super) fn of(stream: &UnixStream) -> io::Result<Self> {
        // rustix's version of this call cannot give a pid of 0.
        let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
        let mut size = size_of_val(&peer) as libc::socklen_t;
        let (socket, to) = (stream.as_raw_fd(), (&raw mut peer).cast());
        // SAFETY: the pointers are to locals, and `size` is that of the first.
        match unsafe {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, to, &mut size)
        } {
            0 => Ok(Self { pid: peer.pid as u32, uid: peer.uid }),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pid {
            0 => write!(f, "uid {} from outside the container", self.uid),
            pid => write!(f, "pid {pid} (uid {})", self.uid),
        }
    }
}

pub(super) fn own_uid() -> u32 {
    geteuid().as_raw()
}

impl Door {
    /// It is read for each client, since a program may give up its rights at any time.
    pub(super) fn now() -> Self {
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let has_every_user =
            read("/proc/self/uid_map").split_whitespace().eq(["0", "0", "4294967295"]);
        let stranger = || read("/proc/sys/kernel/overflowuid").trim().parse().unwrap_or(65534);
        Self {
            uid: own_uid(),
            is_dumpable: dumpable_behavior() == Ok(DumpableBehavior::Dumpable),
            stranger: (!has_every_user).then(stranger),
        }
    }

    pub(super) fn admit(self, peer: Peer) -> Result<(), &'static str> {
        match peer.uid {
            0 => Ok(()),
            uid if Some(uid) == self.stranger => {
                Err("it cannot tell who you are; run the tool in its user namespace")
            }
            uid if uid != self.uid => {
                Err("it belongs to another user; run the tool as that user or as root")
            }
            _ if !self.is_dumpable => {
                Err("it is not dumpable, as after setuid, so only root may reach it")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_root_and_the_same_user_of_a_dumpable_process_get_in() {
        let admitted = |uid, is_dumpable, stranger| {
            let door = Door { uid, is_dumpable, stranger };
            let gets_in = |&uid: &u32| door.admit(Peer { pid: 7, uid }).is_ok();
            Vec::from_iter([0, 1000, 1001, 65534].into_iter().filter(gets_in))
        };
        assert_eq!(admitted(1000, true, None), [0, 1000]);
        assert_eq!(admitted(1000, false, None), [0]);
        assert_eq!(admitted(0, true, None), [0]);
        assert_eq!(admitted(65534, true, None), [0, 65534]);
        assert_eq!(admitted(65534, true, Some(65534)), [0]);
    }
}
