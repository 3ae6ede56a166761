//! The server keeps a new listener that cannot be told from the one that the program closed.

#![allow(unsafe_code)]

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::bounds_slow_clients::NoRecorder;
use super::server::Server;
use super::service::{Limits, Parsed, Service};
use crate::snapshot::Capture;

/// It listens again once, with the very socket that it had, at the number that it had.
struct Same(Mutex<Option<UnixListener>>, RawFd);

fn put_at(number: RawFd, open: &impl AsRawFd) {
    // SAFETY: it takes no pointers, and the number is the test's own.
    assert_eq!(unsafe { libc::dup3(open.as_raw_fd(), number, libc::O_CLOEXEC) }, number);
}

impl fmt::Display for Same {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {}", self.1)
    }
}

impl Service for Same {
    type Listener = UnixListener;
    type Stream = UnixStream;
    type Peer = ();
    type Ask = ();

    const LIMITS: Limits = Limits::new(16, 100, (Duration::ZERO, 0));

    fn listen(&self) -> io::Result<UnixListener> {
        put_at(self.1, &self.0.lock().unwrap().take().ok_or(io::ErrorKind::AddrInUse)?);
        // SAFETY: it is open, and its earlier owner has found that it lost it.
        Ok(unsafe { UnixListener::from_raw_fd(self.1) })
    }

    fn accept(listener: &UnixListener) -> io::Result<(UnixStream, ())> {
        let (stream, _) = listener.accept()?;
        stream.set_nonblocking(true).map(|()| (stream, ()))
    }

    fn parse(&self, _: &[u8], (): ()) -> Parsed<()> {
        Parsed::Ask(())
    }

    fn refuse_trace(&self, (): &(), why: String) -> Vec<u8> {
        why.into()
    }

    fn answer(&self, (): (), _: Option<&Capture>, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(b"yes")
    }
}

#[test]
fn a_new_listener_with_the_identity_of_the_old_stays_open() {
    let folder = tempfile::tempdir().unwrap();
    let listener = UnixListener::bind(folder.path().join("socket")).unwrap();
    listener.set_nonblocking(true).unwrap();
    let mut client = UnixStream::connect(folder.path().join("socket")).unwrap();
    client.write_all(b"?\n").unwrap();

    let number = listener.as_raw_fd();
    let service = Same(Mutex::new(Some(listener.try_clone().unwrap())), number);
    let server = Server::new(service, listener, Arc::new(NoRecorder));
    put_at(number, &File::open("/dev/null").unwrap());
    std::thread::spawn(|| server.run());

    let mut answer = [0; 3];
    client.read_exact(&mut answer).unwrap();
    assert_eq!(&answer, b"yes");
}
