//! The sampler's thread, which all recorders of a process share.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::allowance::Allowance;
use super::sampler::{Round, Sampler};
use crate::config::Settings;
use crate::kernel::thread_cpu_ns;
use crate::stacks::Spawn;
use crate::sync::lock_std;

/// Of so many recorders, the latest round waits for the thread.
const MAX_ROUNDS: usize = 16;
/// If no round comes, the thread looks at its timers after this long.
const TIMERS_AFTER: Duration = Duration::from_millis(14);
/// Symbols and line tables are slow to read at first, and the first incident would get no more samples
/// if that came out of the allowance. So this much in all does not, apart from a step's usual cost.
const SET_ASIDE_FOR_SYMBOLS_NS: u64 = 1_000_000_000;
const USUAL_STEP_NS: u64 = 100_000;

/// The thread ends when this is dropped.
#[derive(Debug, Default)]
pub(crate) struct SamplerHandle(Arc<Mailbox>);

#[derive(Debug, Default)]
struct Mailbox {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Debug, Default)]
struct State {
    is_started: bool,
    is_closed: bool,
    rounds: Vec<Round>,
    /// Until then its allowance is used up: for all threads, and for those of the blocking pool.
    rests_until: [Option<Instant>; 2],
}

impl SamplerHandle {
    /// Starts the thread, unless it runs or these settings can never need it.
    pub(crate) fn start(&self, settings: &Settings, spawn: Spawn) -> io::Result<()> {
        if !settings.thread_times
            || std::mem::replace(&mut lock_std(&self.0.state).is_started, true)
        {
            return Ok(());
        }
        let mailbox = self.0.clone();
        spawn("latency-stacks", Box::new(move || run(&mailbox)))
    }

    pub(super) fn may_look_at_the_pool(&self) -> bool {
        lock_std(&self.0.state).rests_until[1].is_none_or(|it| it <= Instant::now())
    }

    pub(super) fn send(&self, round: Round) {
        let state = &mut *lock_std(&self.0.state);
        if !round.is_empty() && state.rests_until[0].is_none_or(|it| it <= Instant::now()) {
            state.rounds.retain(|it| !it.tracker.ptr_eq(&round.tracker));
            state.rounds.truncate(MAX_ROUNDS - 1);
            state.rounds.push(round);
            self.0.changed.notify_one();
        }
    }
}

impl Drop for SamplerHandle {
    fn drop(&mut self) {
        lock_std(&self.0.state).is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Mailbox {
    /// `None` once it is closed. It allocates nothing, so a thread that only waits gets no heap.
    fn wait(&self, has_timers: bool) -> Option<Vec<Round>> {
        let (state, is_quiet) =
            (lock_std(&self.state), |it: &mut State| it.rounds.is_empty() && !it.is_closed);
        let mut state = match has_timers {
            true => {
                self.changed
                    .wait_timeout_while(state, TIMERS_AFTER, is_quiet)
                    .unwrap_or_else(PoisonError::into_inner)
                    .0
            }
            false => {
                self.changed.wait_while(state, is_quiet).unwrap_or_else(PoisonError::into_inner)
            }
        };
        (!state.is_closed).then(|| std::mem::take(&mut state.rounds))
    }
}

fn run(mailbox: &Mailbox) {
    let (mut sampler, mut allowance) = (None::<Sampler>, Allowance::new());
    let (mut settled_at, mut cpu_before_ns) = (Instant::now(), 0);
    let mut for_symbols_ns = SET_ASIDE_FOR_SYMBOLS_NS;
    while let Some(rounds) = mailbox.wait(sampler.as_ref().is_some_and(Sampler::has_timers)) {
        let step = || sampler.get_or_insert_with(Sampler::new).step(rounds);
        let cost = catch_unwind(AssertUnwindSafe(step))
            .inspect_err(|_| sampler = None)
            .unwrap_or_default();

        let (now, cpu_ns) = (Instant::now(), thread_cpu_ns().unwrap_or(cpu_before_ns));
        let own_ns = cpu_ns.saturating_sub(std::mem::replace(&mut cpu_before_ns, cpu_ns));
        let beyond_ns =
            if cost.has_read_symbols { own_ns.saturating_sub(USUAL_STEP_NS) } else { 0 };
        let own_ns = own_ns - beyond_ns.min(for_symbols_ns);
        for_symbols_ns = for_symbols_ns.saturating_sub(beyond_ns);
        let elapsed = now - std::mem::replace(&mut settled_at, now);
        allowance.settle(own_ns + cost.on_other_threads_ns, elapsed.as_nanos() as u64);
        let rests_ns = [allowance.rest_ns(), allowance.rest_of_the_pool_ns()];
        lock_std(&mailbox.state).rests_until =
            rests_ns.map(|ns| Some(now + Duration::from_nanos(ns)));
    }
}
