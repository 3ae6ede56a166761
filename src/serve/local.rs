//! The local socket, through which the tool reaches a process by its pid.
//!
//! Its name is abstract, so it needs no file system and goes with the process.

use std::fmt;
use std::io::{self, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::IgnoredAny;

use super::host::{Host, Spawn};
use super::peer::{Door, Peer};
use super::protocol::{
    Ask, LONGEST_REQUEST, RELEASE, Reply, Request, SOCKET_PREFIX, THREAD_PREFIX,
};
use super::server::Server;
use super::service::{Limits, Parsed, Service};
use crate::Change;
use crate::snapshot::Capture;

pub(crate) fn start(host: Arc<dyn Host>, spawn: Spawn) -> io::Result<()> {
    // A thread's name has 15 bytes.
    let key = random()[..15 - THREAD_PREFIX.len()].to_owned();
    let (thread, local) = (format!("{THREAD_PREFIX}{key}"), Local { host: host.clone(), key });
    let listener = local.listen()?;
    let server = Server::new(local, listener, host);
    spawn(&thread, Box::new(|| server.run()))
}

fn random() -> String {
    URL_SAFE_NO_PAD.encode(uuid::Uuid::new_v4().as_bytes())
}

struct Local {
    host: Arc<dyn Host>,
    key: String,
}

impl fmt::Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("for --pid")
    }
}

impl Service for Local {
    type Listener = UnixListener;
    type Stream = UnixStream;
    type Peer = Peer;
    type Ask = (Ask, Peer);

    const LIMITS: Limits = Limits::new(16, LONGEST_REQUEST, (Duration::ZERO, 1));

    fn listen(&self) -> io::Result<UnixListener> {
        let name = format!("{SOCKET_PREFIX}{}/{}", std::process::id(), random());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
        listener.set_nonblocking(true).map(|()| listener)
    }

    fn accept(listener: &UnixListener) -> io::Result<(UnixStream, Peer)> {
        let (stream, _) = listener.accept()?;
        stream.set_nonblocking(true)?;
        Peer::of(&stream).map(|peer| (stream, peer))
    }

    fn admit(&self, peer: Peer) -> Result<(), Vec<u8>> {
        Door::now().admit(peer).map_err(|why| refusal(why.into()))
    }

    fn parse(&self, text: &[u8], from: Peer) -> Parsed<Self::Ask> {
        match parse(text, &self.key) {
            Ok(ask @ Ask::Trace { length }) => Parsed::Trace((ask, from), length),
            Ok(ask) => Parsed::Ask((ask, from)),
            Err(why) => Parsed::Reply(refusal(why)),
        }
    }

    fn refuse_trace(&self, _: &Self::Ask, why: String) -> Vec<u8> {
        refusal(why)
    }

    fn answer(
        &self,
        (ask, peer): Self::Ask,
        trace: Option<&Capture>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let host = &self.host;
        match ask {
            Ask::Status {} => reply(&host.status(), out),
            Ask::Snapshot { last, with_past } => reply(&host.snapshot(last, with_past), out),
            Ask::Set { .. } if host.status().read_only => {
                out.write_all(&refusal("it was started with TRACING_LATENCY_ATTACH=read".into()))
            }
            Ask::Set { values, lasting, reset } => {
                match host.change(&Change { values, lasting }, reset, &peer.to_string()) {
                    Ok(()) => reply(&host.status(), out),
                    Err(error) => out.write_all(&refusal(error.to_string())),
                }
            }
            Ask::Trace { .. } => reply(&trace, out),
        }
    }
}

/// The length comes first, so the answer is written twice rather than kept in memory.
fn reply(answer: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let mut length = Length(0);
    // As `dyn Write`, so that the code which writes a snapshot is compiled once.
    if let Err(error) = serde_json::to_writer(&mut length as &mut dyn Write, answer) {
        return out.write_all(&refusal(error.to_string()));
    }
    out.write_all(&first_line(None, length.0))?;
    Ok(serde_json::to_writer(out, answer)?)
}

fn refusal(why: String) -> Vec<u8> {
    first_line(Some(why), 0)
}

fn first_line(error: Option<String>, bytes: u64) -> Vec<u8> {
    let reply = Reply { release: RELEASE.into(), error, bytes };
    let mut line = serde_json::to_vec(&reply).unwrap_or_default();
    line.push(b'\n');
    line
}

/// Counts the bytes that are written to it.
struct Length(u64);

impl Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn parse(text: &[u8], key: &str) -> Result<Ask, String> {
    if text.len() > LONGEST_REQUEST {
        return Err(format!("a request can have at most {LONGEST_REQUEST} bytes"));
    }
    let request: Request<IgnoredAny> =
        serde_json::from_slice(text).map_err(|error| format!("that is no request: {error}"))?;
    if request.key != key {
        return Err("only a process that can see it in /proc may reach it".into());
    }
    serde_json::from_slice(text).map(|request: Request<Ask>| request.ask).map_err(|error| {
        format!("it has tracing-latency {RELEASE}, which does not know this request: {error}")
    })
}
