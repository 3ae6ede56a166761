use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sample::{Sample, SeriesId, Words};
use crate::clock::TickClock;
use crate::sync::{AtomicU32, Mutex, RelaxedU32, RelaxedU64, lock};

/// Room for about 128 spans.
const WORDS: usize = if cfg!(tracing_latency_loom) { 16 } else { 1024 };

/// The samples that one thread has yet to add up. Only that thread appends, and with no lock.
#[derive(Debug)]
pub(crate) struct Buffer {
    len: AtomicU32,
    /// Where [`Self::cancel_since_mark`] begins. Only the owner uses it.
    mark: RelaxedU32,
    /// Boxed, since making an array would leave its size in use on the thread's stack too.
    words: Box<[RelaxedU64; WORDS + Sample::MOST_WORDS]>,
    /// How many of the words a snapshot has taken already. Whoever takes samples holds this.
    taken: Mutex<usize>,
}

impl Buffer {
    pub(super) fn new() -> Self {
        let words = Box::from_iter((0..WORDS + Sample::MOST_WORDS).map(|_| RelaxedU64::default()));
        let words = words.try_into().unwrap_or_else(|_| unreachable!("it has that length"));
        Self { len: AtomicU32::new(0), mark: RelaxedU32::default(), words, taken: Mutex::new(0) }
    }

    /// The owner's count of words. Relaxed: nobody else writes it.
    #[inline(always)]
    fn len(&self) -> usize {
        self.len.load(Relaxed) as usize
    }

    /// Appends a sample, for its owner only. If this returns true, that must drain before it appends another.
    #[inline(always)]
    #[must_use]
    pub(crate) fn push(&self, path: SeriesId, sample: Sample) -> bool {
        // It is less than `WORDS` anyway. Saying so spares each word a bounds check.
        let mut len = self.len() % WORDS;
        sample.encode(path, |word| {
            self.words[len].set(word);
            len += 1;
        });
        // Release: pairs with `take`.
        self.len.store(len as u32, Release);
        len >= WORDS
    }

    /// Whether to drain now that a call has ended. A drain adds to the time of the calls around it,
    /// so it comes early if there are none, and otherwise just before it would fall in the next.
    #[inline(always)]
    pub(crate) fn is_time_to_drain(&self, inside_a_call: bool) -> bool {
        self.len() >= WORDS / 16 * if inside_a_call { 15 } else { 8 }
    }

    /// Whether the samples of a few dozen spans fit before the next drain.
    pub(crate) fn has_room_to_spare(&self) -> bool {
        self.len() < WORDS / 4
    }

    pub(crate) fn mark(&self) {
        self.mark.set(self.len() as u32);
    }

    /// Of the calls since the mark that are still here, cancels those that lasted over these ticks.
    pub(crate) fn cancel_since_mark(&self, over: (u64, u64), clock: &TickClock) {
        let taken = lock(&self.taken);
        let since = (*taken).max(self.mark.get() as usize);
        Words(&self.words[since..self.len()]).cancel_those_over(over, clock);
    }

    /// Empties it, for its owner. A snapshot waits until `add` has had every sample.
    #[inline(always)]
    pub(super) fn drain(&self, add: impl FnOnce(Words<'_>)) {
        let mut taken = lock(&self.taken);
        add(Words(&self.words[*taken..self.len()]));
        *taken = 0;
        self.mark.set(0);
        // Relaxed: the lock orders this for `take`.
        self.len.store(0, Relaxed);
    }

    /// The samples so far, for any other thread. The owner waits only while they are copied.
    pub(super) fn take(&self) -> Vec<RelaxedU64> {
        let mut taken = lock(&self.taken);
        // Acquire: pairs with `push`.
        let len = self.len.load(Acquire) as usize;
        let words = &self.words[std::mem::replace(&mut *taken, len)..len];
        words.iter().map(|word| RelaxedU64(word.get().into())).collect()
    }
}
