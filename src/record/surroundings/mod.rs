//! What goes on around calls: stalls, waits for a CPU, and long calls of other trees.
//!
//! Threads report whatever lasts a millisecond or more as an event. Events wait in one of several
//! inboxes, so that threads seldom compete for a lock, and are then filed in a short journal.

mod event;
mod journal;
mod time_ranges;
mod traffic;

use std::sync::{Mutex, MutexGuard};

use hashbrown::HashSet;

pub(crate) use self::event::{EVERY_THREAD, Event, Follower, HeldThread, LONG_NS};
pub(super) use self::journal::{Journal, KnownStall};
pub(crate) use self::time_ranges::{intersection, length};
use super::SeriesId;
use crate::clock::TickClock;
use crate::sync::lock_std;

const INBOXES: usize = 16;
/// The thread that puts so many events in an inbox files all inboxes, unless the journal is in use.
const FILE_AT: usize = 64;

#[derive(Debug)]
pub(super) struct Surroundings {
    /// The first is for the watcher, so that a stall is filed before the spans that explain it.
    inboxes: [Inbox; INBOXES],
    max_events: usize,
    filed: Mutex<Filed>,
}

#[derive(Debug, Default)]
#[repr(align(128))]
struct Inbox(Mutex<Vec<Event>>);

#[derive(Debug)]
pub(super) struct Filed {
    pub(super) journal: Journal,
    /// The paths that have calls to describe.
    pub(super) undescribed: HashSet<SeriesId>,
    pub(super) charged: usize,
    /// An empty list that is swapped for a full inbox, so that the inbox is locked only for a moment.
    spare: Vec<Event>,
}

impl Surroundings {
    pub(super) fn new(max_memory: usize, now: u64) -> Self {
        let (journal, (undescribed, charged, spare)) =
            (Journal::new(max_memory, now), Default::default());
        let max_bytes = (max_memory / 8 / INBOXES).min(1 << 19);
        Self {
            inboxes: Default::default(),
            max_events: (max_bytes / size_of::<Event>()).max(2 * FILE_AT),
            filed: Mutex::new(Filed { journal, undescribed, charged, spare }),
        }
    }

    /// `from` is the number of the calling thread. False if the event was dropped, because the
    /// journal has been in use for long.
    pub(super) fn tell(&self, from: u32, event: Event, clock: &TickClock) -> bool {
        let at = if from == EVERY_THREAD { 0 } else { 1 + from as usize % (INBOXES - 1) };
        let mut events = lock_std(&self.inboxes[at].0);
        let has_room = events.len() < self.max_events;
        events.extend(has_room.then_some(event));
        let is_due = events.len() >= FILE_AT;
        drop(events);
        if is_due && let Ok(mut filed) = self.filed.try_lock() {
            self.file_all(&mut filed, clock);
        }
        has_room
    }

    pub(super) fn filed(&self) -> MutexGuard<'_, Filed> {
        lock_std(&self.filed)
    }

    pub(super) fn file_all(&self, filed: &mut Filed, clock: &TickClock) {
        self.inboxes.iter().for_each(|inbox| filed.add(inbox, clock));
        filed.journal.count_long_lists();
    }
}

impl Filed {
    fn add(&mut self, inbox: &Inbox, clock: &TickClock) {
        let Self { journal, undescribed, spare, .. } = self;
        match &mut *lock_std(&inbox.0) {
            events if events.is_empty() => return,
            events => std::mem::swap(events, spare),
        }
        for event in spare.drain(..) {
            match event {
                Event::Closed { path, name, during, is_top, is_long_handler } => {
                    journal.add_to_concurrency((name, path), during.clone());
                    if is_top {
                        journal.add_arrivals(path, during.start, 1, clock);
                    }
                    if is_top || is_long_handler {
                        journal.add_open((path, false), during, clock);
                    }
                }
                Event::Arrived { path, tick, calls } => {
                    journal.add_arrivals(path, tick, calls, clock)
                }
                Event::Follower(follower) => journal.add_follower(follower),
                Event::Held(held) => journal.add_held(held, clock),
                Event::Starved { thread, during } => journal.add_starved(thread, during),
                Event::Paused(during) => journal.add_paused(during),
                Event::Stalled(stalled) => journal.add_stall(stalled),
                Event::Sampled(sample) => journal.add_sample(*sample),
                Event::Throttled(during) => journal.add_throttled(during),
                Event::Kept(path) => _ = undescribed.insert(path),
            }
        }
        spare.shrink_to(FILE_AT);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_close_on_many_threads_are_all_counted_as_open() {
        let clock = TickClock::start(&crate::ManualClock::new().into());
        let surroundings = Surroundings::new(64 << 20, 0);
        for round in 0..500 {
            for thread in 0..8 {
                let during = round * 100..(round + 1) * 100;
                let (is_top, is_long_handler) = (false, false);
                let closed = Event::Closed { path: 0, name: 0, during, is_top, is_long_handler };
                assert!(surroundings.tell(thread, closed, &clock));
            }
        }
        let filed = &mut *surroundings.filed();
        surroundings.file_all(filed, &clock);
        let counted = filed.journal.count_open_calls().next().unwrap();
        assert_eq!(counted.time_by_open, [0, 0, 0, 0, 0, 0, 0, 0, 49_900]);
    }
}
