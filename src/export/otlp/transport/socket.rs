//! A TCP connection for either protocol, which needs no thread and no second descriptor.
//!
//! The clients' own sockets would go on using a number that the program has closed and reused.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use http::Uri;
use socket2::{Domain, Socket, Type};

use crate::descriptors::Ours;
use crate::descriptors::ready::{self, To, is_not_ready};

/// It does not block.
pub(super) type Stream = Ours<TcpStream>;

/// A look-up cannot be cut short, but only the export thread waits for it.
pub(super) fn resolve(url: &Uri, patience: Duration) -> io::Result<Vec<SocketAddr>> {
    let (host, began) = (url.host().unwrap_or_default().trim_matches(['[', ']']), Instant::now());
    let port = url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let addresses = (host, port).to_socket_addrs()?.collect();
    if began.elapsed() < patience { Ok(addresses) } else { Err(too_late()) }
}

/// Tries the addresses in turn, each for its share of the time that is left.
pub(super) fn connect(addresses: &[SocketAddr], patience: Duration) -> io::Result<Stream> {
    let (began, mut result) = (Instant::now(), Err(io::Error::other("the host has no address")));
    for (tried, &address) in addresses.iter().enumerate() {
        let share = patience.saturating_sub(began.elapsed()) / (addresses.len() - tried) as u32;
        result = result.or_else(|_| connect_to(address, share));
    }
    result
}

fn connect_to(address: SocketAddr, patience: Duration) -> io::Result<Stream> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    socket.set_tcp_nodelay(true)?;
    match socket.connect(&address.into()) {
        Err(error) if !is_in_progress(&error) => return Err(error),
        _ => {}
    }
    let (stream, began) = (Ours::new(TcpStream::from(socket)), Instant::now());
    loop {
        let left = patience.checked_sub(began.elapsed()).ok_or_else(too_late)?;
        let is_settled = ready::wait(&mut [stream.interest(To::Write)?], left);
        match stream.get()?.take_error()? {
            Some(error) => return Err(error),
            None if is_settled => return Ok(stream),
            None => {}
        }
    }
}

fn is_in_progress(error: &io::Error) -> bool {
    #[cfg(unix)]
    if error.raw_os_error() == Some(libc::EINPROGRESS) {
        return true;
    }
    is_not_ready(error)
}

fn too_late() -> io::Error {
    io::Error::new(ErrorKind::TimedOut, "no connection in time")
}
