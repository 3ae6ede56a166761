//! One thread that serves all clients of a listener, in bounded memory, connections and time.
//!
//! It makes one answer at a time, and sends it while it is made. Whoever has been slowest makes room
//! for the next.

use std::io::{self, BufWriter, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::connection::{Connection, State};
use super::host::{Host, Trace};
use super::service::Service;
use crate::descriptors::Ours;
use crate::descriptors::ready::{self, Interest, To};

/// How much of an answer is kept for a client that reads slower than we write. Most answers fit, so
/// that their client holds nobody up.
const MOST_UNSENT_BYTES: usize = 2 << 20;
/// While so many answers are being read, a further request waits.
const MOST_ANSWERS: usize = 4;
/// The pieces in which an answer is sent.
const PIECE_BYTES: usize = 32 << 10;
/// The pause after taking new clients, so that a flood of them costs next to nothing.
const AFTER_ACCEPTING: Duration = Duration::from_millis(20);
/// If the program closes the listener: the pause before each try to listen again, and how many there
/// are. The first pause lets the program finish closing, and open what it wants.
const TO_LISTEN_AGAIN: (Duration, usize) = (Duration::from_millis(500), 4);

pub(super) struct Server<S: Service> {
    service: S,
    clients: Clients<S>,
    answer_from: Instant,
    /// The latest to ask and the earliest take turns. So a queue of slow readers does not hold up a
    /// newcomer, and newcomers starve nobody.
    is_turn_of_latest: bool,
}

struct Clients<S: Service> {
    host: Arc<dyn Host>,
    listener: Ours<S::Listener>,
    /// Oldest first, and without the one whose answer is being made.
    all: Vec<Connection<S>>,
    /// Its room is made beforehand, since a thread that uses the heap takes much address space.
    waited_for: Vec<Interest>,
    accept_from: Instant,
}

impl<S: Service> Server<S> {
    pub(super) fn new(service: S, listener: S::Listener, host: Arc<dyn Host>) -> Self {
        let (listener, now) = (Ours::new(listener), Instant::now());
        let (all, waited_for) = (Vec::new(), Vec::with_capacity(1));
        let clients = Clients { host, listener, all, waited_for, accept_from: now };
        Self { service, clients, answer_from: now, is_turn_of_latest: true }
    }

    pub(super) fn run(mut self) {
        loop {
            let may_have_work = self.clients.wait(None);
            if self.clients.listener.get().is_err()
                && let Err(error) = self.listen_again()
            {
                return self.clients.host.warn(format!(
                    "stopped listening {}: the program closed our socket, and a new one failed: \
                     {error}",
                    self.service
                ));
            }
            if may_have_work {
                self.clients.tend(&self.service, S::LIMITS.clients);
                self.answer_one();
            }
        }
    }

    fn listen_again(&mut self) -> io::Result<()> {
        // Where sockets have no inode, the new one may get the old one's number and pass for it.
        self.clients.listener.abandon();
        self.clients.all.drain(..).for_each(|mut client| client.cut_off());
        let try_once = || {
            std::thread::sleep(TO_LISTEN_AGAIN.0);
            self.service.listen()
        };
        let listener =
            (1..TO_LISTEN_AGAIN.1).fold(try_once(), |so_far, _| so_far.or_else(|_| try_once()));
        listener.map(|listener| self.clients.listener = Ours::new(listener))
    }

    fn answer_one(&mut self) {
        if Instant::now() < self.answer_from || !self.clients.make_room_for_an_answer() {
            return;
        }
        let mut waiting = self.clients.all.iter().enumerate().filter(|(_, it)| it.is_waiting());
        let next = if self.is_turn_of_latest { waiting.next_back() } else { waiting.next() };
        let Some((next, _)) = next else { return };
        self.is_turn_of_latest ^= true;

        let mut client = self.clients.all.remove(next);
        let State::Waiting(ask, trace) = client.enter(State::Reading) else { return };
        let (service, began) = (&self.service, Instant::now());
        let mut answer = Answer {
            service,
            others: &mut self.clients,
            client: &mut client,
            tended: began,
            waited: Duration::ZERO,
            held_others_up: Duration::ZERO,
        };
        let write = || {
            let mut out = BufWriter::with_capacity(PIECE_BYTES, &mut answer);
            service.answer(ask, trace.as_ref().and_then(Trace::capture), &mut out)?;
            out.flush()
        };
        // A fault in one page must not end the others.
        let is_whole = matches!(catch_unwind(AssertUnwindSafe(write)), Ok(Ok(())));
        let worked = began.elapsed().saturating_sub(answer.waited);
        let (least, times) = S::LIMITS.rest;
        self.answer_from = Instant::now() + (worked * times).max(least);
        drop(trace);
        if is_whole {
            client.enter(State::Reading);
            client.advance(service, &self.clients.host);
            self.clients.all.extend(Some(client).filter(|it| !it.is_gone()));
        } else {
            client.cut_off();
        }
    }
}

impl<S: Service> Clients<S> {
    /// Until a socket is ready, or something may be due. Gives `false` if there is still no client.
    fn wait(&mut self, answered: Option<&Connection<S>>) -> bool {
        let may_accept = Instant::now() >= self.accept_from;
        let listener = may_accept.then(|| self.listener.interest(To::Read));
        let clients = self.all.iter().chain(answered).map(Connection::interest);
        self.waited_for.clear();
        self.waited_for.extend(listener.into_iter().chain(clients).flatten());
        let is_idle = may_accept && self.all.is_empty() && answered.is_none();
        ready::wait(&mut self.waited_for, if is_idle { Duration::MAX } else { Trace::POLL })
            || !is_idle
    }

    /// Does all that takes no time.
    fn tend(&mut self, service: &S, room: usize) {
        self.accept(service, room);
        self.all.iter_mut().for_each(|client| client.advance(service, &self.host));
        self.all.retain(|client| !client.is_gone());
    }

    fn accept(&mut self, service: &S, room: usize) {
        if Instant::now() < self.accept_from {
            return;
        }
        // Fewer than there is room for, so that each gets its turn to ask.
        for _ in 0..room / 2 {
            let accepted = self.listener.get().and_then(S::accept);
            if accepted.as_ref().is_err_and(ready::is_not_ready) {
                return;
            }
            // Also after an error, such as a lack of descriptors, which leaves the client queued.
            self.accept_from = Instant::now() + AFTER_ACCEPTING;
            let Ok((stream, peer)) = accepted else { return };
            let mut client = Connection::new(stream, peer);
            if let Err(refusal) = service.admit(peer) {
                client.reply(refusal);
                continue;
            }
            if self.all.len() >= room {
                let is_silent = |it: &Connection<S>| matches!(it.state, State::Asking(_));
                let is_not_tracing = |it: &Connection<S>| !matches!(it.state, State::Tracing(..));
                let leaving = self.all.iter().position(is_silent);
                let leaving = leaving.or_else(|| self.all.iter().position(is_not_tracing));
                self.all.remove(leaving.unwrap_or(0)).cut_off();
            }
            self.all.push(client);
        }
    }

    fn is_anybody_waiting(&self) -> bool {
        self.all.iter().any(Connection::is_waiting)
    }

    /// Gives whether there is room.
    fn make_room_for_an_answer(&mut self) -> bool {
        let readers = self.all.iter().enumerate().filter(|it| matches!(it.1.state, State::Reading));
        if readers.clone().count() < MOST_ANSWERS {
            return true;
        }
        let slow = readers.filter(|(_, it)| it.since.elapsed() >= S::LIMITS.to_stall);
        let slowest = slow.min_by_key(|(_, it)| it.since).filter(|_| self.is_anybody_waiting());
        let Some((slowest, _)) = slowest else { return false };
        self.all.remove(slowest).cut_off();
        true
    }
}

/// Where an answer goes while it is made. The other clients are tended meanwhile.
struct Answer<'a, S: Service> {
    service: &'a S,
    others: &'a mut Clients<S>,
    client: &'a mut Connection<S>,
    tended: Instant,
    /// How long we have waited for the client, and for how much of that another was waiting for us.
    waited: Duration,
    held_others_up: Duration,
}

impl<S: Service> Answer<'_, S> {
    fn tend_others(&mut self) {
        self.others.tend(self.service, S::LIMITS.clients - 1);
        self.tended = Instant::now();
    }

    /// Until the client has read enough that `bytes` more can be kept for it.
    fn wait_for_room(&mut self, bytes: usize) -> io::Result<()> {
        let (limits, mut stalled) = (S::LIMITS, Duration::ZERO);
        while self.client.unsent.len() + bytes > MOST_UNSENT_BYTES {
            let is_in_the_way = self.others.is_anybody_waiting()
                && (stalled >= limits.to_stall || self.held_others_up >= limits.to_hold_others_up);
            if is_in_the_way || self.waited >= limits.to_read {
                return Err(io::ErrorKind::TimedOut.into());
            }
            let began = Instant::now();
            self.others.wait(Some(self.client));
            let waited = began.elapsed();
            self.waited += waited;
            if self.others.is_anybody_waiting() {
                self.held_others_up += waited;
            }
            stalled = if self.client.send()? > 0 { Duration::ZERO } else { stalled + waited };
            self.tend_others();
        }
        Ok(())
    }
}

impl<S: Service> Write for Answer<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.client.is_gone() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if self.tended.elapsed() >= Trace::POLL {
            self.tend_others();
        }
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        let sent = self.wait_for_room(piece.len()).and_then(|()| {
            self.client.unsent.extend(piece);
            self.client.send()
        });
        // Buffers write again as they are dropped, and must not wait again.
        sent.map(|_| piece.len()).inspect_err(|_| self.client.cut_off())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
