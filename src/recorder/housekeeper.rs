//! The one thread that does the periodic work of all recorders: each one's [`Watcher`] and [`Ticker`].
//!
//! It starts with the first recorder and ends soon after the last. It is not a recorder's worker,
//! which a blocked output may hold up.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::snapshotter::Snapshotter;
use super::spawning::{spawn_untimed, spawn_with_heap};
use super::ticker::Ticker;
use super::watcher::Watcher;
use crate::config::Settings;
use crate::export::warn;
use crate::stacks::{Lookout, SamplerHandle};
use crate::sync::lock_std;

/// With no recorder left, the thread waits this long for another, so that a program which makes one
/// after another does not start a thread for each.
const LINGER: Duration = Duration::from_millis(250);

/// A recorder's way to have its ticker run now.
#[derive(Clone)]
pub(super) struct Alarm {
    /// Relaxed: unparking the thread orders it.
    rung: Arc<AtomicBool>,
    shared: &'static Mutex<Shared>,
}

struct Chores {
    watcher: Watcher,
    ticker: Ticker,
    snapshotter: Weak<Snapshotter>,
    rung: Arc<AtomicBool>,
    /// Has the recorder's own threads look whether anything is left for them to do.
    wake_threads: Box<dyn Fn() + Send>,
}

#[derive(Default)]
struct Shared {
    is_running: bool,
    /// `None` until the thread has begun.
    thread: Option<Thread>,
    /// The recorders that it has yet to take over.
    arrivals: Vec<Chores>,
    /// The thread that samples stacks. It ends with the last recorder that has it.
    sampler: Weak<SamplerHandle>,
}

/// A forked child has no such thread, and may have copied the lock while it was held. So each process
/// has its own, by its number of forks from the first.
fn shared() -> &'static Mutex<Shared> {
    static ALL: boxcar::Vec<(u32, Mutex<Shared>)> = boxcar::Vec::new();
    let forks = crate::track::forks_from_first_process();
    let known = ALL.iter().find(|(_, (made_in, _))| *made_in == forks).map(|(at, _)| at);
    // If two threads both add one, the recorder of the second has a housekeeper to itself.
    &ALL[known.unwrap_or_else(|| ALL.push((forks, Mutex::default())))].1
}

/// `None` with a test's clock, which does not move by itself: its results must not depend on when we look.
pub(super) fn take_on(
    snapshotter: &Arc<Snapshotter>,
    settings: &Settings,
    wake_threads: impl Fn() + Send + 'static,
) -> Option<Alarm> {
    if snapshotter.tracker.store.clock.is_manual() {
        return None;
    }
    let alarm = Alarm { rung: Arc::default(), shared: shared() };
    let sampler = lock_std(alarm.shared).sampler();
    if let Err(error) = sampler.start(settings, spawn_untimed) {
        warn(format!("cannot start the thread that samples stacks: {error}"));
    }
    let lookout = Lookout::new(sampler, snapshotter.sampling.clone());
    let chores = Chores {
        watcher: Watcher::new(&snapshotter.tracker, settings, lookout),
        ticker: Ticker::new(settings),
        snapshotter: Arc::downgrade(snapshotter),
        rung: alarm.rung.clone(),
        wake_threads: Box::new(wake_threads),
    };
    let failed = |error| warn(format!("cannot start the thread that keeps the history: {error}"));
    hand_over(chores, alarm.shared).map_err(failed).ok().map(|()| alarm)
}

fn hand_over(chores: Chores, shared: &'static Mutex<Shared>) -> io::Result<()> {
    let mut state = lock_std(shared);
    state.arrivals.push(chores);
    state.thread.iter().for_each(Thread::unpark);
    if std::mem::replace(&mut state.is_running, true) {
        return Ok(());
    }
    drop(state);
    let started = spawn_with_heap("latency-history", move || run(shared));
    started.inspect_err(|_| *lock_std(shared) = Shared::default())
}

fn run(shared: &Mutex<Shared>) {
    lock_std(shared).thread = Some(std::thread::current());
    let (mut all, mut late) = (Vec::new(), Duration::ZERO);
    loop {
        let mut state = lock_std(shared);
        all.append(&mut state.arrivals);
        if all.is_empty() {
            return *state = Shared::default();
        }
        drop(state);

        let mut due = Instant::now() + LINGER;
        all.retain_mut(|chores| {
            // One recorder's trouble, as in a destructor of the program's, must not stop the others.
            let next = catch_unwind(AssertUnwindSafe(|| chores.step(late))).ok().flatten();
            match next {
                Some(next) => due = due.min(next),
                None => _ = catch_unwind(AssertUnwindSafe(|| chores.watcher.stop())),
            }
            next.is_some()
        });
        let now = Instant::now();
        std::thread::park_timeout(due.saturating_duration_since(now));
        late = due.max(now).elapsed();
    }
}

impl Shared {
    fn sampler(&mut self) -> Arc<SamplerHandle> {
        let sampler = self.sampler.upgrade().unwrap_or_default();
        self.sampler = Arc::downgrade(&sampler);
        sampler
    }
}

impl Chores {
    /// Gives when to come again, or `None` if never. The thread woke `late` by so much.
    fn step(&mut self, late: Duration) -> Option<Instant> {
        let snapshotter = self.snapshotter.upgrade();
        if snapshotter.as_ref().is_some_and(|it| it.is_orphaned()) {
            // They would otherwise stay until their next report, which may be an hour away.
            (self.wake_threads)();
            self.watcher.stop();
            return Some(Instant::now() + LINGER);
        }
        let next_look = self.watcher.step(late)?;
        let next_tick = snapshotter.map(|it| self.ticker.step(&it, self.rung.swap(false, Relaxed)));
        Some(next_tick.map_or(next_look, |tick| tick.min(next_look)))
    }
}

impl Alarm {
    pub(super) fn ring(&self) {
        self.rung.store(true, Relaxed);
        lock_std(self.shared).thread.iter().for_each(Thread::unpark);
    }
}
