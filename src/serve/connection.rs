//! One client of the server: its request, and what it has yet to read.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Instant;

use super::host::{Host, Trace};
use super::service::{Parsed, Service};
use crate::descriptors::Ours;
use crate::descriptors::ready::{Interest, To, is_not_ready};

pub(super) struct Connection<S: Service> {
    stream: Ours<S::Stream>,
    peer: S::Peer,
    pub(super) state: State<S::Ask>,
    /// When it got into that state.
    pub(super) since: Instant,
    pub(super) unsent: VecDeque<u8>,
    received_bytes: usize,
}

pub(super) enum State<A> {
    Asking(Vec<u8>),
    Tracing(A, Trace),
    /// For its turn.
    Waiting(A, Option<Trace>),
    Reading,
    Gone,
}

impl<S: Service> Connection<S> {
    pub(super) fn new(stream: S::Stream, peer: S::Peer) -> Self {
        Self {
            stream: Ours::new(stream),
            peer,
            state: State::Asking(Vec::new()),
            since: Instant::now(),
            unsent: VecDeque::new(),
            received_bytes: 0,
        }
    }

    /// Gives the state before.
    pub(super) fn enter(&mut self, state: State<S::Ask>) -> State<S::Ask> {
        self.since = Instant::now();
        std::mem::replace(&mut self.state, state)
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting(..))
    }

    pub(super) fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone)
    }

    pub(super) fn interest(&self) -> io::Result<Interest> {
        self.stream.interest(if matches!(self.state, State::Reading) {
            To::Write
        } else {
            To::Read
        })
    }

    /// Does what can be done without waiting.
    pub(super) fn advance(&mut self, service: &S, host: &Arc<dyn Host>) {
        match &self.state {
            State::Gone => {}
            State::Reading => self.send_the_rest(),
            _ => self.receive(service, host),
        }
        if let State::Tracing(_, trace) = &mut self.state
            && trace.end_if_due()
            && let State::Tracing(ask, trace) = self.enter(State::Gone)
        {
            self.enter(State::Waiting(ask, Some(trace)));
        }
    }

    /// After its request too, to learn whether it hangs up.
    fn receive(&mut self, service: &S, host: &Arc<dyn Host>) {
        let mut more = [0; 4096];
        let more = match self.stream.read(&mut more) {
            Ok(count @ 1..) => &more[..count],
            Err(error) if is_not_ready(&error) => &[],
            _ => return self.cut_off(),
        };
        self.received_bytes += more.len();
        let is_too_long = self.received_bytes > S::LIMITS.request_bytes;
        let State::Asking(text) = &mut self.state else {
            return if is_too_long {
                self.cut_off()
            };
        };
        text.extend(more);
        let may_be_whole = more.contains(&b'\n') || is_too_long;
        match if may_be_whole { service.parse(text, self.peer) } else { Parsed::Partly } {
            Parsed::Partly if is_too_long || self.since.elapsed() >= S::LIMITS.to_ask => {
                self.cut_off()
            }
            Parsed::Partly => {}
            Parsed::Reply(reply) => self.reply(reply),
            Parsed::Ask(ask) => drop(self.enter(State::Waiting(ask, None))),
            Parsed::Trace(ask, length) => match Trace::start(host, length) {
                Ok(trace) => drop(self.enter(State::Tracing(ask, trace))),
                Err(why) => self.reply(service.refuse_trace(&ask, why)),
            },
        }
    }

    /// Sends what fits at once, which for a short reply is all.
    pub(super) fn reply(&mut self, reply: Vec<u8>) {
        self.unsent = reply.into();
        self.enter(State::Reading);
        self.send_the_rest();
    }

    fn send_the_rest(&mut self) {
        match self.send() {
            Ok(_) if self.unsent.is_empty() => self.state = State::Gone,
            Ok(_) if self.since.elapsed() < S::LIMITS.to_read => {}
            _ => self.cut_off(),
        }
    }

    /// Gives how many bytes the socket took.
    pub(super) fn send(&mut self) -> io::Result<usize> {
        let before = self.unsent.len();
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent.as_slices().0) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(error) if is_not_ready(&error) => break,
                Err(error) => return Err(error),
            }
        }
        Ok(before - self.unsent.len())
    }

    pub(super) fn cut_off(&mut self) {
        if let (State::Reading, Ok(stream)) = (self.enter(State::Gone), self.stream.get()) {
            S::cut_off(stream);
        }
    }
}
