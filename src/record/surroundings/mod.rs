//! What went on around a call: stalls, waits for a CPU, and long calls of other trees.
//!
//! Threads [tell](Store::tell) of whatever lasts a millisecond or more. A *digest* files that in a
//! short history, and describes by it the calls that were chosen as evidence. It comes a little after
//! their end, since what held a call up may still be going on then.

mod describe;
mod history;
mod stretches;

use std::ops::Range;
use std::sync::{Mutex, Weak};

pub(crate) use self::describe::ClosedCall;
use self::history::History;
use super::evidence::Place;
use super::{OpenCalls, SeriesId, Store, Use};
use crate::runtimes::{RuntimeId, Stalled};
use crate::snapshot::Split;
use crate::sync::lock_std;

/// Shorter calls, entries and waits are no part of anything's surroundings.
pub(crate) const LONG_NS: u64 = 1_000_000;
/// In place of a thread's number.
pub(crate) const EVERY_THREAD: u32 = u32::MAX;
/// How long after its end a call is described, unless a snapshot wants it sooner.
const SETTLE_NS: u64 = 50_000_000;
const INBOXES: usize = 16;

/// Times are in ticks.
#[derive(Debug)]
pub(crate) enum Event {
    /// A call that [has a tail of its own](Store::is_top) was open.
    Open {
        path: SeriesId,
        during: Range<u64>,
    },
    Held(Held),
    /// A thread was ready to run and had no CPU.
    Starved {
        thread: u32,
        during: Range<u64>,
    },
    Stalled(Stalled),
    /// At some time in this stretch, the cgroup's quota ran out.
    Throttled(Range<u64>),
    Closed(Box<Pending>),
}

/// A thread stayed inside one call.
#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) path: SeriesId,
    pub(crate) runtime: Option<RuntimeId>,
    pub(crate) during: Range<u64>,
    /// When the thread was last outside every call.
    pub(crate) busy_since: u64,
    pub(crate) split: Split,
}

/// A call that has a place in its path's evidence, unless a better one has taken that meanwhile.
#[derive(Debug)]
pub(crate) struct Pending {
    pub(super) call: ClosedCall,
    pub(super) as_example: Option<(u32, Weak<Place>)>,
    pub(super) as_slowest: Option<Weak<Place>>,
}

#[derive(Debug)]
pub(super) struct Surroundings {
    inboxes: [Inbox; INBOXES],
    /// With this much in an inbox, a thread does not wait for the next digest.
    most_bytes: usize,
    digested: Mutex<Digested>,
}

/// Events and their bytes.
#[derive(Debug, Default)]
#[repr(align(128))]
struct Inbox(Mutex<(Vec<Event>, usize)>);

#[derive(Debug)]
struct Digested {
    history: History,
    too_recent: Vec<Pending>,
    charged: usize,
}

impl Surroundings {
    pub(super) fn new(max_memory: usize, now: u64) -> Self {
        let history = History::new(max_memory, now);
        Self {
            inboxes: Default::default(),
            most_bytes: (max_memory / 16 / INBOXES).min(1 << 18),
            digested: Mutex::new(Digested { history, too_recent: Vec::new(), charged: 0 }),
        }
    }
}

impl Store {
    /// `from` is the number of the calling thread.
    pub(crate) fn tell(&self, from: u32, event: Event) {
        let Surroundings { inboxes, most_bytes, digested } = &*self.surroundings;
        let mut inbox = lock_std(&inboxes[from as usize % INBOXES].0);
        let (events, bytes) = &mut *inbox;
        match (events.last_mut(), event) {
            (Some(Event::Open { path: same, during: last }), Event::Open { path, during })
                if path == *same && during.start <= last.end && last.start <= during.end =>
            {
                *last = last.start.min(during.start)..last.end.max(during.end);
            }
            // A digest is under way, and has been for long.
            _ if *bytes > 2 * most_bytes => self.lose(crate::Loss::DetailDropped),
            (_, event) => {
                let call = if let Event::Closed(it) = &event { it.call.bytes() } else { 0 };
                *bytes += size_of::<Event>() + call;
                events.push(event);
            }
        }
        let is_full = *bytes > *most_bytes;
        drop(inbox);
        if is_full && let Ok(mut digested) = digested.try_lock() {
            self.digest(&mut digested, u64::MAX, &OpenCalls::new);
        }
    }

    pub(crate) fn digest_older_calls(&self, open: &dyn Fn() -> OpenCalls) {
        let ended_by = self.clock.now().saturating_sub(self.clock.ticks(SETTLE_NS));
        self.digest(&mut lock_std(&self.surroundings.digested), ended_by, open);
    }

    pub(crate) fn digest_all_calls(&self, open: &dyn Fn() -> OpenCalls) {
        self.digest(&mut lock_std(&self.surroundings.digested), u64::MAX, open);
    }

    fn digest(&self, digested: &mut Digested, ended_by: u64, open: &dyn Fn() -> OpenCalls) {
        let Digested { history, too_recent: calls, charged } = digested;
        self.empty_inboxes(history, calls);
        if !calls.is_empty() {
            let now = self.clock.now();
            for (path, (_, since)) in open() {
                if self.clock.ns(now.saturating_sub(since)) >= LONG_NS && self.is_top(path) {
                    history.add_open((path, false), since..now, &self.clock);
                }
            }
            // A call that closed during the search is in an inbox by now.
            self.empty_inboxes(history, calls);
        }
        // A clock that has gone back would never catch up with a call.
        let is_due = |it: &mut Pending| !(ended_by..=self.clock.now()).contains(&it.call.end());
        calls.extract_if(.., is_due).for_each(|pending| pending.describe(history, self));
        calls.shrink_to_fit();
        self.budget.recharge(Use::Evidence, charged, history.bytes());
    }

    fn empty_inboxes(&self, history: &mut History, calls: &mut Vec<Pending>) {
        let inboxes = self.surroundings.inboxes.iter();
        let events = inboxes.flat_map(|inbox| std::mem::take(&mut *lock_std(&inbox.0)).0);
        let mut holds = Vec::new();
        for event in events {
            match event {
                Event::Open { path, during } => {
                    history.add_open((path, false), during, &self.clock)
                }
                Event::Held(held) => holds.push(held),
                Event::Starved { thread, during } => history.add_starved(thread, during),
                Event::Stalled(stalled) => history.add_stall(stalled),
                Event::Throttled(during) => history.add_throttled(during),
                Event::Closed(pending) => calls.push(*pending),
            }
        }
        // After the stalls that they may explain.
        holds.into_iter().for_each(|held| history.add_held(held, &self.clock));
    }
}
