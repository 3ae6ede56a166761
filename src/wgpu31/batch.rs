//! The timed passes of one encoder, from their queries to their times, which are never waited for.

use std::collections::HashMap;
use std::mem::take;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::pool::{self, BLOCK_BYTES, Block, Buffers, PASSES_IN_A_BLOCK, Pair};
use crate::DeviceTime;
use crate::sync::lock_std;
use crate::track::Handle;

pub(super) type Pool = pool::Pool<Passes>;

/// Passes, and the pool that they go back to. If it is dropped before they have run, they count as lost.
#[derive(Debug)]
pub(super) struct Batch {
    pool: Arc<Pool>,
    passes: Passes,
    /// Whether they have run, and not been read. If it is dropped then, a later encoder reads them.
    awaits_reading: bool,
}

#[derive(Debug, Default)]
pub(super) struct Passes {
    /// What reports call the device.
    number: u32,
    blocks: Vec<Block>,
    /// Each one's own row, and the call whose sum it belongs to.
    each: Vec<(DeviceTime, Option<Handle>)>,
    sums: HashMap<NonZeroU64, Sum>,
}

/// The time of one call's passes.
#[derive(Debug)]
struct Sum {
    promise: DeviceTime,
    /// From its first pass to its last.
    places: Range<u64>,
    time: Duration,
}

impl Batch {
    pub(super) fn new(number: u32, pool: Arc<Pool>) -> Self {
        Self { pool, passes: Passes { number, ..Passes::default() }, awaits_reading: false }
    }

    /// Starts a sum for `call`, unless it has one. `None` if no time is wanted for it.
    pub(super) fn sum_of(
        &mut self,
        call: Handle,
        promise: impl FnOnce() -> Option<DeviceTime>,
    ) -> Option<Handle> {
        if !self.passes.sums.contains_key(&call.0) {
            let at = self.passes.each.len() as u64;
            let sum = Sum { promise: promise()?, places: at..at, time: Duration::ZERO };
            self.passes.sums.insert(call.0, sum);
        }
        Some(call)
    }

    /// Adds a pass, whose time goes to its `row` and to the sum of `call`. Gives the set and the first
    /// of two queries in it. If the pass is refused or finds no queries, the sum is lost with it.
    pub(super) fn add(
        &mut self,
        row: DeviceTime,
        call: Option<Handle>,
        refusal: Option<&str>,
    ) -> Option<(&wgpu::QuerySet, u32)> {
        let Passes { blocks, each, sums, .. } = &mut self.passes;
        let (sum, at) = (call.and_then(|call| sums.get_mut(&call.0)), each.len());
        let is_full = at == blocks.len() * PASSES_IN_A_BLOCK;
        if refusal.is_some() || is_full && self.pool.lend(blocks).is_none() {
            let lost = [row].into_iter().chain(sum.map(|sum| take(&mut sum.promise)));
            lost.for_each(|it| {
                if let Some(why) = refusal {
                    it.fail(why)
                }
            });
            return None;
        }
        sum.into_iter().for_each(|sum| sum.places.end = at as u64 + 1);
        each.push((row, call));
        blocks.last().map(|block| (block.set(), block.first + 2 * (at % PASSES_IN_A_BLOCK) as u32))
    }

    /// Adds the commands that read timestamps back. Its passes can start no sooner than the tick `now`.
    pub(super) fn finish(mut self, encoder: &mut wgpu::CommandEncoder, now: u64) {
        let completed = take(&mut *lock_std(&self.pool.completed));
        for passes in completed {
            Self { pool: self.pool.clone(), passes, awaits_reading: true }.read_after(encoder);
        }
        if self.passes.each.is_empty() {
            return;
        }
        // A tick for each pass keeps their order, and puts a sum around its passes.
        (self.passes.each.iter_mut().zip(now..)).for_each(|((row, _), at)| row.queue(at..at + 1));
        for Sum { promise, places, .. } in self.passes.sums.values_mut() {
            promise.queue(now + places.start..now + places.end);
        }
        if !self.pool.rules.resolves_later {
            return self.read_after(encoder);
        }
        // A submission of our own would poll the device, so they wait for one of the program's.
        // On WebAssembly, where nothing is recorded, wgpu's types cannot go into this callback.
        #[cfg(not(target_family = "wasm"))]
        encoder.on_submitted_work_done(move || {
            self.awaits_reading = true;
            drop(self);
        });
    }

    fn read_after(self, encoder: &mut wgpu::CommandEncoder) {
        let Passes { blocks, each, .. } = &self.passes;
        let buffers = self.pool.buffers(blocks.len());
        for ((block, passes), at) in blocks.iter().zip(each.chunks(PASSES_IN_A_BLOCK)).zip(0..) {
            let queries = block.first..block.first + 2 * passes.len() as u32;
            encoder.resolve_query_set(block.set(), queries, &buffers.resolved, at * BLOCK_BYTES);
        }
        let (readable, bytes) = (buffers.readable.clone(), (each.len() * size_of::<Pair>()) as u64);
        encoder.copy_buffer_to_buffer(&buffers.resolved, 0, &readable, 0, bytes);
        encoder.map_buffer_on_submit(&readable, wgpu::MapMode::Read, ..bytes, move |mapped| {
            self.read(buffers, mapped.is_ok(), bytes)
        });
    }

    fn read(mut self, mut buffers: Buffers, is_mapped: bool, bytes: u64) {
        self.awaits_reading = false;
        let Some(Ok(view)) = is_mapped.then(|| buffers.readable.get_mapped_range(..bytes)) else {
            return self.passes.settle(|_, _| Err("wgpu could not read the timestamps back"));
        };
        let pairs = view.as_chunks::<8>().0.as_chunks::<2>().0;
        self.passes.settle(|at, in_queries| {
            let pair = pairs.get(at).map_or([0; 2], |pair| pair.map(u64::from_le_bytes));
            let has_moved = has_moved(pair, in_queries, &mut buffers.last[at]);
            let time = elapsed(pair, self.pool.period)
                .ok_or("the wgpu device gave timestamps that are missing or out of order")?;
            has_moved
                .then_some(time)
                .ok_or("the wgpu device gave the timestamps of an earlier pass")
        });
        drop(view);
        buffers.readable.unmap();
        self.pool.take_back(&mut self.passes.blocks, Some(buffers));
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if self.awaits_reading {
            lock_std(&self.pool.completed).push(take(&mut self.passes));
        } else if !self.passes.blocks.is_empty() {
            self.pool.take_back(&mut self.passes.blocks, None);
        }
    }
}

impl Passes {
    /// `time_of` is given a pass's place, and what its queries held at their last use.
    fn settle(
        &mut self,
        mut time_of: impl FnMut(usize, &mut Pair) -> Result<Duration, &'static str>,
    ) {
        let last = self.blocks.iter_mut().flat_map(|block| &mut block.last);
        for (at, ((row, call), last)) in self.each.drain(..).zip(last).enumerate() {
            let sum = call.and_then(|call| self.sums.get_mut(&call.0));
            match time_of(at, last) {
                Ok(time) => {
                    row.record(self.number, time);
                    sum.into_iter().for_each(|sum| sum.time = sum.time.saturating_add(time));
                }
                Err(why) => {
                    row.fail(why);
                    sum.into_iter().for_each(|sum| take(&mut sum.promise).fail(why));
                }
            }
        }
        self.sums.drain().for_each(|(_, sum)| sum.promise.record(self.number, sum.time));
    }
}

/// Whether both stamps are new. Metal leaves the old ones in queries that it did not write, and a
/// submission that is refused leaves them in the buffer. Notes what each holds now.
fn has_moved(pair: Pair, in_queries: &mut Pair, in_buffer: &mut Pair) -> bool {
    let differs = |old: Pair| pair[0] != old[0] && pair[1] != old[1];
    let has_moved = differs(*in_queries) && differs(*in_buffer);
    if pair != std::mem::replace(in_buffer, pair) {
        *in_queries = pair;
    }
    has_moved
}

/// A stamp that was not taken reads as all zeros, or on Metal as all ones.
fn elapsed(stamps @ [start, end]: Pair, period_ns: f32) -> Option<Duration> {
    let ticks =
        end.checked_sub(start).filter(|_| stamps.iter().all(|it| ![0, u64::MAX].contains(it)))?;
    Duration::try_from_secs_f64(ticks as f64 * f64::from(period_ns) / 1e9).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_are_scaled_by_the_period_and_bad_stamps_give_no_time() {
        let late = 1 << 60;
        assert_eq!(
            elapsed([late, late + 19_200], 52.083_332).map(|it| it.as_nanos()),
            Some(1_000_000)
        );
        assert_eq!([[0, 5], [9, 5], [5, u64::MAX]].map(|it| elapsed(it, 1.0)), [None; 3]);
        assert_eq!(elapsed([1, 2], f32::NAN), None);
    }

    #[test]
    fn a_pair_is_refused_if_either_stamp_is_left_from_the_last_use() {
        let mut in_queries = Pair::default();
        let read = [[10, 20], [10, 20], [10, 40], [50, 60], [55, 60], [5, 6]];
        let moved = read.map(|pair| has_moved(pair, &mut in_queries, &mut Pair::default()));
        assert_eq!(moved, [true, false, false, true, false, true]);

        // What is left in a buffer says nothing of the queries.
        assert!(!has_moved([70, 80], &mut in_queries, &mut [70, 80]));
        assert_eq!(in_queries, [5, 6]);
    }
}
