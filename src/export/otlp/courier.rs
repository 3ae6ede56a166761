//! Takes turns between an export thread and those who wait for it.

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::sync::{lock_std, unpoisoned};

/// The meeting point of one export thread. No I/O happens under its lock.
#[derive(Debug, Default)]
pub(super) struct Courier {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    started: u64,
    finished: u64,
    /// The next turn should start now.
    wanted: bool,
    /// Until when somebody waits for the next turn.
    deadline: Option<Instant>,
    closing: bool,
    ended: bool,
    given_up: bool,
    /// Why the latest turn failed.
    failure: Option<String>,
}

/// One round of sending.
#[derive(Debug)]
pub(super) struct Turn<'a> {
    courier: &'a Courier,
    /// Until when somebody waits for it.
    pub(super) deadline: Option<Instant>,
    /// Whatever this turn cannot send is lost.
    pub(super) last: bool,
}

/// The number of a turn that starts after it was asked for.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ticket(u64);

impl Courier {
    /// The export thread's life: a turn each `period` and whenever one is asked for, until
    /// the final report or until the recorder is found `orphaned`.
    pub(super) fn serve(
        &self,
        period: Duration,
        orphaned: impl Fn() -> bool,
        mut send: impl FnMut(&Turn) -> Result<(), String>,
    ) {
        let mut due = Instant::now() + period;
        loop {
            let mut state = self.wait_for(due, |state| state.wanted);
            state.wanted = false;
            state.started += 1;
            let last = state.closing || orphaned();
            let turn = Turn { courier: self, deadline: state.deadline.take(), last };
            drop(state);
            if Instant::now() >= due {
                due = Instant::now() + period;
            }

            let failure = send(&turn).err();

            let mut state = lock_std(&self.state);
            (state.finished, state.failure, state.ended) = (state.started, failure, turn.last);
            self.changed.notify_all();
            if turn.last {
                return;
            }
        }
    }

    /// Asks for a turn that may take its time.
    pub(super) fn nudge(&self) -> Ticket {
        self.request(&mut lock_std(&self.state))
    }

    /// Asks for a turn that is over by `deadline`. `None` if the last one has been and gone.
    pub(super) fn ask(&self, deadline: Instant, last: bool) -> Option<Ticket> {
        let mut state = lock_std(&self.state);
        if state.ended || state.given_up {
            return None;
        }
        state.deadline = Some(deadline);
        state.closing |= last;
        Some(self.request(&mut state))
    }

    /// Nobody will wait for the last turn again, even if it is still stuck.
    pub(super) fn give_up(&self) {
        lock_std(&self.state).given_up = true;
    }

    fn request(&self, state: &mut State) -> Ticket {
        state.wanted = true;
        self.changed.notify_all();
        Ticket(state.started + 1)
    }

    /// How the turn went, or `None` if it is not over by `deadline`.
    pub(super) fn wait(&self, ticket: Ticket, deadline: Instant) -> Option<Result<(), String>> {
        let over = |state: &State| state.finished >= ticket.0 || state.ended;
        let state = self.wait_for(deadline, over);
        over(&state).then(|| state.failure.clone().map_or(Ok(()), Err))
    }

    fn wait_for(&self, until: Instant, done: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let time = until.saturating_duration_since(Instant::now());
        let waited =
            self.changed.wait_timeout_while(lock_std(&self.state), time, |state| !done(state));
        unpoisoned(waited).0
    }
}

impl Turn<'_> {
    pub(super) fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
    }

    /// Sleeps, but returns `false` as soon as this turn should give way to one that is waited for.
    pub(super) fn pause_until(&self, until: Instant) -> bool {
        !self.is_overtaken(&self.courier.wait_for(until, |state| self.is_overtaken(state)))
    }

    fn is_overtaken(&self, state: &State) -> bool {
        !self.last && (state.closing || (self.deadline.is_none() && state.deadline.is_some()))
    }

    /// Whether the final report has been asked for, which will name any failure itself.
    pub(super) fn is_closing(&self) -> bool {
        lock_std(&self.courier.state).closing
    }
}
