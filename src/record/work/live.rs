//! The work that one thread has recorded, which it writes with no lock.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::fence;

use hashbrown::HashTable;

use super::{Declared, Times};
use crate::record::{NodeId, Store};
use crate::snapshot::{PACES, PACES_PER_DOUBLING, Paces, Totals, pace};
use crate::sync::{OnceBox, Word, boxed};

type Doubling = [Bucket; PACES_PER_DOUBLING];

/// How often a reader gives way to a writer that is in the middle of a call.
const PATIENCE: usize = 100;

/// The totals of one kind of call, by pace. It has one writer.
#[derive(Debug)]
pub(super) struct LiveWork([OnceBox<Doubling>; PACES as usize / PACES_PER_DOUBLING]);

/// Aligned, so that a call writes one cache line, which no other thread writes.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Bucket {
    /// Twice the calls, and one more while a call is being added.
    turn: Word,
    /// Time, elements, bytes and FLOP.
    sums: [Word; 4],
}

/// One writer's cells, by node and kind of call. The budget bounds them, since each is paid for.
#[derive(Debug, Default)]
pub(crate) struct WorkShard {
    /// The first cells to come, each at the one place that its key gives: quicker than the table.
    first: [Option<(u64, Arc<LiveWork>)>; 32],
    all: HashTable<(u64, Arc<LiveWork>)>,
}

#[inline(always)]
fn place(key: u64) -> usize {
    (key.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 59) as usize
}

#[inline(always)]
fn hash(key: u64) -> u64 {
    let product = u128::from(key) * 0x9E37_79B9_7F4A_7C15;
    product as u64 ^ (product >> 64) as u64
}

impl WorkShard {
    /// Records the work of a call that has only a wall time.
    #[inline(always)]
    pub(crate) fn record(&mut self, store: &Store, node: NodeId, work: Declared, wall_ns: u64) {
        let class = work.size_bits().map_or(0, u32::from);
        let key = u64::from(node) << 32 | u64::from(class << 16 | work.shape.0);
        let first = self.first[place(key)].as_ref().filter(|entry| entry.0 == key);
        let live = first.or_else(|| self.all.find(hash(key), |entry| entry.0 == key));
        if !live.is_some_and(|(_, live)| live.add(store, &work, wall_ns) == Added::Yes) {
            self.record_slowly(store, key, work, wall_ns);
        }
    }

    #[cold]
    #[inline(never)]
    fn record_slowly(&mut self, store: &Store, key: u64, work: Declared, wall_ns: u64) {
        let node = (key >> 32) as NodeId;
        let needs_a_cell = match self.all.find_entry(hash(key), |entry| entry.0 == key) {
            Ok(entry) => match entry.get().1.add(store, &work, wall_ns) {
                Added::Yes => return,
                Added::NoMemory => false,
                // The name keeps the full cell, and goes on reading it.
                Added::Full => {
                    entry.remove();
                    self.first[place(key)].take_if(|entry| entry.0 == key);
                    true
                }
            },
            Err(_) => true,
        };
        let times = Times { wall_ns, ..Times::default() };
        if let Some(live) = store.add_work(node, work, times, needs_a_cell) {
            self.first[place(key)].get_or_insert_with(|| (key, live.clone()));
            self.all.insert_unique(hash(key), (key, live), |entry| hash(entry.0));
        }
    }
}

#[derive(PartialEq)]
enum Added {
    Yes,
    NoMemory,
    /// A sum would pass 64 bits.
    Full,
}

impl LiveWork {
    pub(super) fn new() -> Self {
        Self(std::array::from_fn(|_| OnceBox::new()))
    }

    #[inline(always)]
    fn add(&self, store: &Store, work: &Declared, ns: u64) -> Added {
        let pace = usize::from(pace(ns, work.units_of_work()));
        let doubling = &self.0[pace / PACES_PER_DOUBLING];
        let Some(doubling) = doubling.get().or_else(|| grow(store, doubling)) else {
            return Added::NoMemory;
        };
        let Bucket { turn, sums } = &doubling[pace % PACES_PER_DOUBLING];
        let [elements, bytes, flops] = work.amounts;
        let (mut new, mut full) = ([ns, elements, bytes, flops], false);
        for (new, sum) in new.iter_mut().zip(sums) {
            let carried;
            (*new, carried) = new.overflowing_add(sum.get());
            full |= carried;
        }
        if full {
            return Added::Full;
        }
        let before = turn.get();
        turn.set(before + 1);
        // Release, twice: a reader that sees any new sum sees that the turn has moved, and one that
        // sees the call counted sees all its sums.
        fence(Release);
        sums.iter().zip(new).for_each(|(sum, new)| sum.set(new));
        turn.0.store(before + 2, Release);
        Added::Yes
    }

    pub(super) fn read_into(&self, paces: &mut Paces) {
        let firsts = (0..PACES).step_by(PACES_PER_DOUBLING);
        for (first, doubling) in firsts.zip(&self.0) {
            for (pace, bucket) in (first..).zip(doubling.get().into_iter().flatten()) {
                let totals = bucket.read();
                if totals != Totals::default() {
                    paces.entry(pace).or_default().merge(&totals);
                }
            }
        }
    }
}

#[cold]
fn grow<'a>(store: &Store, doubling: &'a OnceBox<Doubling>) -> Option<&'a Doubling> {
    store.shared.budget.afford_own(size_of::<Doubling>()).then(|| doubling.get_or_init(boxed))
}

impl Bucket {
    /// Whole calls only, unless the writer is stopped halfway through one. The next reading then
    /// has the rest of that call, since every figure only grows.
    fn read(&self) -> Totals {
        let mut tries = 0;
        loop {
            // Acquire, twice: these pair with the writer's two releases.
            let turn = self.turn.0.load(Acquire);
            let [ns, amounts @ ..] = self.sums.each_ref().map(|sum| u128::from(sum.get()));
            fence(Acquire);
            if (turn & 1 == 0 && turn == self.turn.get()) || tries == PATIENCE {
                return Totals { calls: turn / 2, ns, amounts };
            }
            tries += 1;
            std::thread::yield_now();
        }
    }
}
