//! What the local socket and HTTP each add to the server that they share.

use std::fmt::Display;
use std::io::{self, Read, Write};
use std::time::Duration;

use crate::descriptors::ready::Socket;
use crate::snapshot::Capture;

/// Its `Display` completes "listening …".
pub(super) trait Service: Display {
    type Listener: Socket;
    type Stream: Socket + Read + Write;
    type Peer: Copy;
    /// A request that has been understood.
    type Ask;

    const LIMITS: Limits;

    /// The listener must not block.
    fn listen(&self) -> io::Result<Self::Listener>;

    /// The stream must not block.
    fn accept(listener: &Self::Listener) -> io::Result<(Self::Stream, Self::Peer)>;

    /// The error is the whole reply.
    fn admit(&self, _: Self::Peer) -> Result<(), Vec<u8>> {
        Ok(())
    }

    /// It is called at the end of each line, and once the text is longer than a request may be.
    fn parse(&self, text: &[u8], from: Self::Peer) -> Parsed<Self::Ask>;

    /// The whole reply, if no trace can be taken.
    fn refuse_trace(&self, ask: &Self::Ask, why: String) -> Vec<u8>;

    fn answer(
        &self,
        ask: Self::Ask,
        trace: Option<&Capture>,
        out: &mut dyn Write,
    ) -> io::Result<()>;

    /// It is called before a stream is closed in the middle of an answer.
    fn cut_off(_: &Self::Stream) {}
}

pub(super) enum Parsed<A> {
    /// More must come.
    Partly,
    /// A short reply that needs no snapshot, and so no turn.
    Reply(Vec<u8>),
    Ask(A),
    /// It is answered after a trace of this length.
    Trace(A, Duration),
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) clients: usize,
    pub(super) request_bytes: usize,
    /// After an answer the server rests so long, or so many times as long as it worked on that.
    pub(super) rest: (Duration, u32),
    pub(super) to_ask: Duration,
    /// How long we wait for a client to read while its answer is made, and again for the rest.
    pub(super) to_read: Duration,
    /// While another client waits: how long one may read nothing, and how long it may be slow.
    pub(super) to_stall: Duration,
    pub(super) to_hold_others_up: Duration,
}

impl Limits {
    pub(super) const fn new(clients: usize, request_bytes: usize, rest: (Duration, u32)) -> Self {
        Self {
            clients,
            request_bytes,
            rest,
            to_ask: Duration::from_secs(5),
            to_read: Duration::from_secs(60),
            to_stall: Duration::from_secs(1),
            to_hold_others_up: Duration::from_secs(5),
        }
    }
}
