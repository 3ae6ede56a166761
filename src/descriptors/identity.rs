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
        let identity = Self::of(descriptor).unwrap_or(Self(u64::MAX));
        replace(0, identity.0);
        identity
    }

    pub(super) fn unregister(self) {
        replace(self.0, 0);
    }

    pub(super) fn is_unchanged(self) -> bool {
        Self::of(self.descriptor()) == Some(self)
    }

    fn descriptor(self) -> RawFd {
        self.0 as u32 as RawFd
    }

    fn of(descriptor: RawFd) -> Option<Self> {
        let mut status = MaybeUninit::<libc::stat>::uninit();
        // SAFETY: the pointer is to a local, which the call fills in if it succeeds.
        let status = unsafe {
            (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
        };
        let Some(status) = status else {
            // Where a sandbox refuses the call, the number is all that we know.
            let is_closed = io::Error::last_os_error().raw_os_error() == Some(libc::EBADF);
            return (!is_closed).then_some(Self(1 << 32 | u64::from(descriptor as u32)));
        };
        let mut hasher = DefaultHasher::new();
        (status.st_dev, status.st_ino).hash(&mut hasher);
        // Unlike Linux, a system may give its TCP sockets no inode.
        if status.st_ino == 0 {
            local_address(descriptor).hash(&mut hasher);
        }
        Some(Self(hasher.finish() << 32 | u64::from(descriptor as u32)))
    }
}

/// Its first bytes, which hold the port. Zeros for what is no socket.
fn local_address(descriptor: RawFd) -> [u32; 2] {
    let mut address = [0; 2];
    let mut size = size_of_val(&address) as libc::socklen_t;
    // SAFETY: the pointers are to locals, and the call writes no more than `size` bytes.
    unsafe { libc::getsockname(descriptor, address.as_mut_ptr().cast(), &mut size) };
    address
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
