//! Our descriptors, among those of a program that does not know of them.
//!
//! A forked child must not keep them. And a program may close every descriptor that it does not know,
//! and get the same number for one of its own, which we must then leave alone. So whatever stays open
//! for more than a moment is wrapped in [`Ours`], which asks the kernel what the number leads to before
//! each use. For the same reason we have no epoll and no eventfd, which the kernel does not tell apart.

#[cfg(unix)]
mod identity;
#[cfg(any(target_os = "linux", feature = "http", feature = "otlp"))]
pub(crate) mod ready;

use std::io::{self, Read, Write};

#[cfg(unix)]
use self::identity::Identity;
#[cfg(unix)]
pub(crate) use self::identity::close_all_in_child;

/// A socket or a file that is used and closed only while its number still leads to it.
#[derive(Debug)]
pub(crate) struct Ours<T> {
    /// `None` once it is abandoned.
    inner: Option<T>,
    #[cfg(unix)]
    identity: Identity,
}

impl<T> Ours<T> {
    #[cfg(unix)]
    pub(crate) fn new(inner: T) -> Self
    where
        T: std::os::fd::AsRawFd,
    {
        Self { identity: Identity::register(inner.as_raw_fd()), inner: Some(inner) }
    }

    #[cfg(not(unix))]
    pub(crate) fn new(inner: T) -> Self {
        Self { inner: Some(inner) }
    }

    fn is_still_ours(&self) -> bool {
        #[cfg(unix)]
        return self.identity.is_unchanged();
        #[cfg(not(unix))]
        true
    }

    /// For one system call, to be made at once.
    pub(crate) fn get(&self) -> io::Result<&T> {
        self.inner.as_ref().filter(|_| self.is_still_ours()).ok_or_else(closed)
    }

    fn get_mut(&mut self) -> io::Result<&mut T> {
        let is_still_ours = self.is_still_ours();
        self.inner.as_mut().filter(|_| is_still_ours).ok_or_else(closed)
    }

    /// Leaves its number alone from now on, whatever that comes to lead to.
    pub(crate) fn abandon(&mut self) {
        std::mem::forget(self.take());
    }

    fn take(&mut self) -> Option<T> {
        let inner = self.inner.take()?;
        #[cfg(unix)]
        self.identity.unregister();
        Some(inner)
    }
}

fn closed() -> io::Error {
    io::Error::other("the program closed our descriptor")
}

impl<T: Read> Read for Ours<T> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.get_mut()?.read(bytes)
    }
}

impl<T: Write> Write for Ours<T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.get_mut()?.write(bytes)
    }

    /// Sockets and files have no buffer.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<T> Drop for Ours<T> {
    fn drop(&mut self) {
        if self.is_still_ours() { drop(self.take()) } else { self.abandon() }
    }
}
