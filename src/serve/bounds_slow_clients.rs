//! The server, with a service whose answers are as long as asked and that has one short time limit.

use std::fmt;
use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::Host;
use super::protocol::Status;
use super::server::Server;
use super::service::{Limits, Parsed, Service};
use crate::snapshot::Capture;
use crate::{Change, Error, Snapshot};

/// Which limit is short. The others never pass.
const NONE: u8 = 0;
const TO_ASK: u8 = 1;
const TO_READ: u8 = 2;
const TO_STALL: u8 = 3;
const TO_HOLD_OTHERS_UP: u8 = 4;

const ENDLESS: usize = usize::MAX;
/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

const fn limit(is_short: bool) -> Duration {
    if is_short { Duration::from_millis(50) } else { Duration::from_secs(3600) }
}

/// It answers with so many numbered KiB, and then says how many it got to write.
struct Counter<const SHORT: u8>(SocketAddr, Sender<usize>);

impl<const SHORT: u8> fmt::Display for Counter<SHORT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_abstract_name().map_or(Ok(()), |name| name.escape_ascii().fmt(f))
    }
}

impl<const SHORT: u8> Service for Counter<SHORT> {
    type Listener = UnixListener;
    type Stream = UnixStream;
    type Peer = ();
    type Ask = usize;

    const LIMITS: Limits = Limits {
        to_ask: limit(SHORT == TO_ASK),
        to_read: limit(SHORT == TO_READ),
        to_stall: limit(SHORT == TO_STALL),
        to_hold_others_up: limit(SHORT == TO_HOLD_OTHERS_UP),
        ..Limits::new(16, 100, (Duration::ZERO, 0))
    };

    fn listen(&self) -> io::Result<UnixListener> {
        let listener = UnixListener::bind_addr(&self.0)?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    fn accept(listener: &UnixListener) -> io::Result<(UnixStream, ())> {
        let (stream, _) = listener.accept()?;
        stream.set_nonblocking(true).map(|()| (stream, ()))
    }

    fn parse(&self, text: &[u8], (): ()) -> Parsed<usize> {
        str::from_utf8(text).unwrap().trim().parse().map_or(Parsed::Partly, Parsed::Ask)
    }

    fn refuse_trace(&self, _: &usize, why: String) -> Vec<u8> {
        why.into()
    }

    fn answer(&self, kib: usize, _: Option<&Capture>, out: &mut dyn Write) -> io::Result<()> {
        assert_ne!(kib, 0, "as planned");
        let written = (0..kib).take_while(|&it| out.write_all(&[it as u8; 1024]).is_ok()).count();
        let _ = self.1.send(written);
        if written == kib { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    }
}

pub(super) struct NoRecorder;

impl Host for NoRecorder {
    fn snapshot(&self, _: Option<Duration>, _: bool) -> Snapshot {
        Snapshot::default()
    }

    fn status(&self) -> Status {
        Status::default()
    }

    fn change(&self, _: &Change, _: bool, _: &str) -> Result<(), Error> {
        Ok(())
    }

    fn start_capture(&self) -> Result<(), Error> {
        Ok(())
    }

    fn is_capture_full(&self) -> bool {
        false
    }

    fn end_capture(&self) -> Capture {
        Capture::default()
    }

    fn warn(&self, _: String) {}
}

struct Running(SocketAddr, Receiver<usize>);

impl Running {
    fn with_short<const SHORT: u8>() -> Self {
        let address = SocketAddr::from_abstract_name(uuid::Uuid::new_v4().to_string()).unwrap();
        let (say, written) = channel();
        let service = Counter::<SHORT>(address.clone(), say);
        let listener = service.listen().unwrap();
        let server = Server::new(service, listener, Arc::new(NoRecorder));
        std::thread::spawn(|| server.run());
        Self(address, written)
    }

    fn connect(&self) -> UnixStream {
        let stream = UnixStream::connect_addr(&self.0).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).map(|()| stream).unwrap()
    }

    fn ask(&self, kib: usize) -> UnixStream {
        let mut stream = self.connect();
        stream.write_all(format!("{kib}\n").as_bytes()).map(|()| stream).unwrap()
    }

    /// A client that has read the first byte of its answer.
    fn begin(&self, kib: usize) -> UnixStream {
        let mut stream = self.ask(kib);
        stream.read_exact(&mut [0]).map(|()| stream).unwrap()
    }

    fn kib_written(&self) -> usize {
        self.1.recv_timeout(PATIENCE).unwrap()
    }
}

fn rest_of(mut stream: UnixStream) -> Vec<u8> {
    let mut rest = Vec::new();
    stream.read_to_end(&mut rest).map(|_| rest).unwrap()
}

#[test]
fn a_client_that_does_not_ask_is_dropped() {
    assert_eq!(rest_of(Running::with_short::<TO_ASK>().connect()), b"");
}

#[test]
fn a_client_that_does_not_read_is_dropped_and_little_was_kept_for_it() {
    let server = Running::with_short::<TO_READ>();
    let stuck = server.begin(ENDLESS);
    let kib_kept = server.kib_written() - rest_of(stuck).len() / 1024;
    assert!((2000..2200).contains(&kib_kept), "{kib_kept}");
}

#[test]
fn a_slow_client_gets_all_of_a_long_answer_while_nobody_else_waits() {
    let server = Running::with_short::<TO_STALL>();
    let slow = server.begin(8000);
    std::thread::sleep(4 * limit(true));
    let all = (0..8000).map(|it| [it as u8; 1024]).collect::<Vec<_>>().concat();
    assert!(rest_of(slow) == all[1..]);
}

#[test]
fn a_client_that_stalls_makes_way() {
    let server = Running::with_short::<TO_STALL>();
    let _stuck = server.begin(ENDLESS);
    assert_eq!(rest_of(server.ask(1)).len(), 1024);
}

#[test]
fn a_client_that_keeps_reading_slowly_makes_way() {
    let server = Running::with_short::<TO_HOLD_OTHERS_UP>();
    let mut slow = server.begin(ENDLESS);
    std::thread::spawn(move || {
        while slow.read_exact(&mut [0; 32 << 10]).is_ok() {
            std::thread::sleep(Duration::from_millis(10));
        }
    });
    assert_eq!(rest_of(server.ask(1)).len(), 1024);
}

#[test]
fn four_short_answers_may_wait_to_be_read_and_then_the_oldest_goes() {
    let server = Running::with_short::<TO_STALL>();
    let clients = [(); 5].map(|()| (server.begin(1500), server.kib_written()).0);
    let is_whole = clients.map(|client| rest_of(client).len() == 1500 * 1024 - 1);
    assert_eq!(is_whole, [false, true, true, true, true]);
}

#[test]
fn a_client_that_goes_on_talking_is_dropped() {
    let server = Running::with_short::<NONE>();
    let _in_front = server.begin(ENDLESS);
    let mut talker = server.ask(1);
    talker.set_write_timeout(Some(PATIENCE)).unwrap();
    let error = io::copy(&mut io::repeat(b' '), &mut talker).unwrap_err();
    assert_ne!(error.kind(), io::ErrorKind::WouldBlock);
}

#[test]
fn an_answer_that_panics_ends_only_its_own_connection() {
    let server = Running::with_short::<NONE>();
    assert_eq!([0, 1].map(|kib| rest_of(server.ask(kib)).len()), [0, 1024]);
}
