use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sample::{Sample, SeriesId, Words};
use crate::clock::TickClock;
use crate::sync::{AtomicU32, Mutex, RelaxedU32, RelaxedU64, lock};

/// Room for about 128 spans.
const WORDS: usize = if cfg!(tracing_latency_loom) { 16 } else { 1024 };
/// The most words that are set aside: those of about 4,000 futures that are dropped together.
const MAX_ASIDE: usize = 32 * WORDS;

/// The samples that one thread has yet to add up. Only that thread appends, and with no lock.
#[derive(Debug)]
pub(crate) struct Buffer {
    len: AtomicU32,
    /// Where [`Self::cancel_since_mark`] begins, and the tick by which that should have come. Only
    /// the owner writes these, before it appends the samples that they concern.
    mark: RelaxedU32,
    in_doubt_until: RelaxedU64,
    /// Boxed, since making an array would leave its size in use on the thread's stack too.
    words: Box<[RelaxedU64; WORDS + Sample::MAX_WORDS]>,
    /// Whoever takes samples holds this.
    rest: Mutex<Rest>,
}

#[derive(Debug, Default)]
struct Rest {
    /// How many of the words a snapshot has taken already.
    taken: usize,
    /// Samples that a drain has kept, because they may yet be cancelled.
    aside: Vec<RelaxedU64>,
}

fn copies(words: &[RelaxedU64]) -> impl Iterator<Item = RelaxedU64> {
    words.iter().map(|word| RelaxedU64(word.get().into()))
}

impl Buffer {
    pub(super) fn new() -> Self {
        let words = Box::from_iter((0..WORDS + Sample::MAX_WORDS).map(|_| RelaxedU64::default()));
        let words = words.try_into().unwrap_or_else(|_| unreachable!("it has that length"));
        let (mark, in_doubt_until, rest) = Default::default();
        Self { len: AtomicU32::new(0), mark, in_doubt_until, words, rest }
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

    pub(crate) fn mark(&self, in_doubt_until: u64) {
        self.mark.set(self.len() as u32);
        self.in_doubt_until.set(in_doubt_until);
    }

    /// Of the calls since the mark that are still here, cancels those that lasted over these ticks.
    pub(crate) fn cancel_since_mark(&self, over: (u64, u64), clock: &TickClock) {
        let Rest { taken, aside } = &*lock(&self.rest);
        let since = (*taken).max(self.mark.get() as usize);
        for words in [aside, &self.words[since..self.len()]] {
            Words(words).cancel_those_over(over, clock);
        }
    }

    /// Empties it, for its owner. A snapshot waits until `add` has had every sample. While those
    /// since the mark are `in_doubt`, they are set aside instead.
    #[inline(always)]
    pub(super) fn drain(&self, in_doubt: bool, mut add: impl FnMut(Words<'_>)) {
        let Rest { taken, aside } = &mut *lock(&self.rest);
        let mut end = self.len();
        if in_doubt && aside.len() < MAX_ASIDE {
            end = (*taken).max(self.mark.get() as usize);
            aside.extend(copies(&self.words[end..self.len()]));
        } else if !aside.is_empty() {
            add(Words(&std::mem::take(aside)));
        }
        add(Words(&self.words[*taken..end]));
        *taken = 0;
        self.mark.set(0);
        // Relaxed: the lock orders this for `take`.
        self.len.store(0, Relaxed);
    }

    /// The samples so far, for any other thread, but for those that are still in doubt at the tick
    /// `now`. The owner waits only while they are copied.
    pub(super) fn take(&self, now: u64) -> Vec<RelaxedU64> {
        let Rest { taken, aside } = &mut *lock(&self.rest);
        // Acquire: pairs with `push`.
        let len = self.len.load(Acquire) as usize;
        let (mut words, end) = match now < self.in_doubt_until.get() {
            true => (Vec::new(), (self.mark.get() as usize).clamp(*taken, len)),
            false => (std::mem::take(aside), len),
        };
        words.extend(copies(&self.words[std::mem::replace(taken, end)..end]));
        words
    }
}
