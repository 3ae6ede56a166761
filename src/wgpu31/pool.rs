//! The queries and buffers of one device, which all its timers share, and lend to their encoders.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use wgpu::BufferUsages as Usage;

use crate::sync::lock_std;

/// The queries of a block take 256 bytes, which is the alignment that resolving them needs.
pub(super) const PASSES_IN_A_BLOCK: usize = 16;
pub(super) const BLOCK_BYTES: u64 = 2 * PASSES_IN_A_BLOCK as u64 * wgpu::QUERY_SIZE as u64;
/// The most encoders that are being filled, or wait to be read.
const MOST_BORROWERS: usize = 256;
const LABEL: wgpu::Label<'static> = Some("tracing-latency");

/// The timestamps of a pass's start and end.
pub(super) type Pair = [u64; 2];

/// What a platform's drivers need of us.
#[derive(Debug)]
pub(super) struct Rules {
    /// Whether queries are resolved only after the submission that wrote them has completed.
    pub(super) resolves_later: bool,
    blocks_in_a_set: usize,
    most_sets_of_a_device: usize,
    most_sets_in_all: usize,
    /// How many the process has. It guards no other data, so any ordering will do.
    pub(super) sets: AtomicUsize,
}

/// Metal lies under every backend on Apple's devices. It can resolve a query before it is written
/// (gfx-rs/wgpu#9414). It gives a process 32 sets of up to 4,096 queries, and wgpu takes the refusal of
/// another for the loss of the device.
pub(super) static METAL: Rules = Rules {
    resolves_later: true,
    blocks_in_a_set: 128,
    most_sets_of_a_device: 2,
    most_sets_in_all: 8,
    sets: AtomicUsize::new(0),
};

/// Sets are small here, since wgpu looks at each query of a set for each render pass that uses it.
pub(super) static ELSEWHERE: Rules = Rules {
    resolves_later: false,
    blocks_in_a_set: 4,
    most_sets_of_a_device: 256,
    most_sets_in_all: usize::MAX,
    sets: AtomicUsize::new(0),
};

/// `T` is what waits for a later encoder to resolve its queries.
#[derive(Debug)]
pub(super) struct Pool<T> {
    pub(super) has_timestamps: bool,
    /// In nanoseconds.
    pub(super) period: f32,
    pub(super) rules: &'static Rules,
    pub(super) device: wgpu::Device,
    pub(super) completed: Mutex<Vec<T>>,
    stock: Mutex<Stock>,
}

#[derive(Debug, Default)]
struct Stock {
    blocks: Vec<Block>,
    buffers: Vec<Buffers>,
    sets: usize,
    borrowers: usize,
}

#[derive(Debug)]
struct Set {
    queries: wgpu::QuerySet,
    rules: &'static Rules,
}

/// Some queries of a set.
#[derive(Debug)]
pub(super) struct Block {
    set: Arc<Set>,
    pub(super) first: u32,
    /// What they held when they were last read.
    pub(super) last: [Pair; PASSES_IN_A_BLOCK],
}

/// The way from some blocks to the host.
#[derive(Debug)]
pub(super) struct Buffers {
    pub(super) resolved: wgpu::Buffer,
    pub(super) readable: wgpu::Buffer,
    /// What `readable` held when it was last read.
    pub(super) last: Vec<Pair>,
}

impl Block {
    pub(super) fn set(&self) -> &wgpu::QuerySet {
        &self.set.queries
    }
}

impl Drop for Set {
    fn drop(&mut self) {
        self.rules.sets.fetch_sub(1, Relaxed);
    }
}

impl<T> Pool<T> {
    pub(super) fn new(device: &wgpu::Device, queue: &wgpu::Queue, rules: &'static Rules) -> Self {
        Self {
            has_timestamps: device.features().contains(wgpu::Features::TIMESTAMP_QUERY),
            period: queue.get_timestamp_period(),
            rules,
            device: device.clone(),
            completed: Mutex::default(),
            stock: Mutex::default(),
        }
    }

    /// Adds a block to those of one encoder. `None` if too many are in use.
    pub(super) fn lend(&self, blocks: &mut Vec<Block>) -> Option<()> {
        let mut stock = lock_std(&self.stock);
        let is_new = blocks.is_empty();
        (!is_new || stock.borrowers < MOST_BORROWERS).then_some(())?;
        if stock.blocks.is_empty() {
            let Rules { most_sets_of_a_device, most_sets_in_all, sets, .. } = self.rules;
            (stock.sets < *most_sets_of_a_device).then_some(())?;
            let one_more = |sets| (sets < *most_sets_in_all).then_some(sets + 1);
            sets.fetch_update(Relaxed, Relaxed, one_more).ok()?;
            stock.sets += 1;
            // On an error wgpu calls the program's handlers, which may come back here.
            drop(stock);
            let new = self.new_set();
            stock = lock_std(&self.stock);
            stock.blocks.extend(new);
        }
        blocks.push(stock.blocks.pop()?);
        stock.borrowers += usize::from(is_new);
        Some(())
    }

    pub(super) fn take_back(&self, blocks: &mut Vec<Block>, buffers: Option<Buffers>) {
        let mut stock = lock_std(&self.stock);
        stock.borrowers -= usize::from(!blocks.is_empty());
        stock.blocks.append(blocks);
        stock.buffers.extend(buffers);
    }

    /// With room for so many blocks.
    pub(super) fn buffers(&self, blocks: usize) -> Buffers {
        let size = blocks.next_power_of_two() as u64 * BLOCK_BYTES;
        let mut stock = lock_std(&self.stock);
        // Any that is too small goes, so there are never more of these than there were borrowers.
        let free = stock.buffers.pop();
        drop(stock);
        let buffer = |usage| {
            let descriptor =
                wgpu::BufferDescriptor { label: LABEL, size, usage, mapped_at_creation: false };
            self.device.create_buffer(&descriptor)
        };
        free.filter(|it| it.readable.size() >= size).unwrap_or_else(|| Buffers {
            resolved: buffer(Usage::QUERY_RESOLVE | Usage::COPY_SRC),
            readable: buffer(Usage::COPY_DST | Usage::MAP_READ),
            last: vec![Pair::default(); blocks.next_power_of_two() * PASSES_IN_A_BLOCK],
        })
    }

    fn new_set(&self) -> impl Iterator<Item = Block> + use<T> {
        let count = (2 * PASSES_IN_A_BLOCK * self.rules.blocks_in_a_set) as u32;
        let descriptor =
            wgpu::QuerySetDescriptor { label: LABEL, ty: wgpu::QueryType::Timestamp, count };
        let set =
            Arc::new(Set { queries: self.device.create_query_set(&descriptor), rules: self.rules });
        let block = move |first| Block { set: set.clone(), first, last: Default::default() };
        (0..count).step_by(2 * PASSES_IN_A_BLOCK).map(block)
    }
}
