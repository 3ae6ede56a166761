//! What a descriptor's number leads to, and the list of ours that a forked child closes.

#![allow(unsafe_code)]

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Each is 0, or an [`Identity`]. There is room for both listeners, all their clients, and the outputs
/// of some 25 recorders. Relaxed: each word stands alone.
static OURS: [AtomicU64; 128] = [const { AtomicU64::new(0) }; 128];

/// A descriptor's number, and in the upper half a hash of what it leads to.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Identity(u64);

impl Identity {
    /// One that is closed already gets an identity that nothing has.
    pub(super) fn register(descriptor: RawFd) -> Self {
        let identity = match Self::of(descriptor) {
            Ok(identity) => identity,
            Err(error) if is_closed(&error) => Self(u64::MAX),
            // Where a sandbox refuses the call, the number is all that we know.
            Err(_) => Self(1 << 32 | u64::from(descriptor as u32)),
        };
        replace(0, identity.0);
        identity
    }

    pub(super) fn unregister(self) {
        replace(self.0, 0);
    }

    /// A sandbox may begin to refuse the call at any time, which says nothing of the descriptor.
    pub(super) fn is_unchanged(self) -> bool {
        Self::of(self.descriptor()).map_or_else(|error| !is_closed(&error), |now| now == self)
    }

    fn descriptor(self) -> RawFd {
        self.0 as u32 as RawFd
    }

    fn of(descriptor: RawFd) -> io::Result<Self> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the pointer is to a local, which the call fills in if it succeeds.
        let status = unsafe {
            (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
        };
        let status = status.ok_or_else(io::Error::last_os_error)?;
        let mut hasher = DefaultHasher::new();
        (status.st_dev, status.st_ino).hash(&mut hasher);
        // Unlike Linux, a system may give its TCP sockets no inode.
        if status.st_ino == 0 {
            local_address(descriptor)?.hash(&mut hasher);
        }
        Ok(Self(hasher.finish() << 32 | u64::from(descriptor as u32)))
    }
}

fn is_closed(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EBADF)
}

/// Its first bytes, which hold the port. Zeros for what is no socket.
fn local_address(descriptor: RawFd) -> io::Result<[u32; 2]> {
    let mut address = [0; 2];
    let mut size = size_of_val(&address) as libc::socklen_t;
    // SAFETY: the pointers are to locals, and the call writes no more than `size` bytes.
    let result = unsafe { libc::getsockname(descriptor, address.as_mut_ptr().cast(), &mut size) };
    match (result != 0).then(io::Error::last_os_error) {
        Some(error) if error.raw_os_error() != Some(libc::ENOTSOCK) => Err(error),
        _ => Ok(address),
    }
}

fn replace(old: u64, new: u64) {
    OURS.iter().any(|slot| slot.compare_exchange(old, new, Relaxed, Relaxed).is_ok());
}

/// For a fork's handler, so it takes no lock and allocates nothing.
pub(crate) fn close_all_in_child() {
    for slot in &OURS {
        let known = Identity(slot.swap(0, Relaxed));
        if known.0 != 0 && known.is_unchanged() {
            // SAFETY: its owner is on a thread that the child does not have, and so never uses it again.
            unsafe { libc::close(known.descriptor()) };
        }
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use std::os::fd::AsRawFd;

    use super::Identity;

    /// On the calling thread alone.
    fn refuse_fstat() {
        use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};

        let rule = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
        let mut rules = vec![rule(BPF_LD | BPF_W | BPF_ABS, 0, 0)];
        for call in [libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx] {
            rules.push(rule(BPF_JMP | BPF_JEQ | BPF_K, call as u32, 1));
            rules.push(rule(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0));
        }
        rules.push(rule(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0));
        let filter = libc::sock_fprog { len: rules.len() as u16, filter: rules.as_mut_ptr() };
        // SAFETY: the pointers are to locals that outlive the calls.
        unsafe {
            assert_eq!(libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
            assert_eq!(
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, 0, &filter),
                0
            );
        }
    }

    #[test]
    fn a_sandbox_that_refuses_fstat_changes_no_identity() {
        let file = tempfile::tempfile().unwrap();
        let identity = Identity::of(file.as_raw_fd()).unwrap();
        let in_sandbox = std::thread::spawn(move || {
            refuse_fstat();
            (Identity::of(identity.descriptor()).is_err(), identity.is_unchanged())
        });
        assert_eq!(in_sandbox.join().unwrap(), (true, true));
    }
}
