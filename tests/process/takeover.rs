//! Does what a daemon may: closes every descriptor that it does not know, and opens its own.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;

/// Sockets that have the lowest numbers, each with something waiting that we might take by mistake.
pub enum Takeover {
    Listeners(Vec<TcpListener>, Vec<TcpStream>),
    Streams(Vec<UnixStream>),
}

pub fn close_unknown() {
    for descriptor in 3..1024 {
        // SAFETY: the program has none of these open, and the crate's are the thing under test.
        unsafe { libc::close(descriptor) };
    }
}

impl Takeover {
    pub const KINDS: [&str; 2] = ["listeners", "streams"];

    pub fn with(kind: &str) -> Self {
        close_unknown();
        if kind == "listeners" {
            let listeners =
                Vec::from_iter((0..8).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()));
            let connect = |to: &TcpListener| TcpStream::connect(to.local_addr().unwrap()).unwrap();
            let clients = listeners.iter().map(connect).collect();
            return Self::Listeners(listeners, clients);
        }
        let streams =
            Vec::from_iter((0..8).flat_map(|_| <[_; 2]>::from(UnixStream::pair().unwrap())));
        streams.iter().for_each(|mut stream| stream.write_all(b"mine\n").unwrap());
        Self::Streams(streams)
    }

    /// Nothing was accepted, read, written or closed by anybody else.
    pub fn assert_untouched(&self) {
        match self {
            Self::Listeners(listeners, clients) => {
                for (listener, client) in listeners.iter().zip(clients) {
                    listener.set_nonblocking(true).unwrap();
                    assert_eq!(listener.accept().unwrap().1, client.local_addr().unwrap());
                }
            }
            Self::Streams(streams) => {
                for mut stream in streams {
                    let mut text = Vec::new();
                    stream.set_nonblocking(true).unwrap();
                    assert_eq!(
                        stream.read_to_end(&mut text).unwrap_err().kind(),
                        ErrorKind::WouldBlock
                    );
                    assert_eq!(text, b"mine\n");
                }
            }
        }
    }
}
