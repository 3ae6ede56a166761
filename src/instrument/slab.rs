use std::sync::atomic::Ordering::Acquire;

use super::slot::{Handle, Slot, flag};
use crate::record::NodeId;
use crate::sync::{Mutex, OnceBox, boxed, lock};

const SLOTS_PER_PAGE: usize = if cfg!(tracing_latency_loom) { 2 } else { 64 };
/// Room for about a million open spans.
const PAGES: usize = if cfg!(tracing_latency_loom) { 4 } else { 16_384 };

/// The slots of open spans. Each lease keeps a few free ones, so opening and closing share nothing.
#[derive(Debug)]
pub(super) struct Slab {
    pages: Box<[OnceBox<[Slot; SLOTS_PER_PAGE]>; PAGES]>,
    spare: Box<Mutex<Spare>>,
}

#[derive(Debug, Default)]
struct Spare {
    /// From threads that close more spans than they open.
    free: Vec<Handle>,
    pages_used: usize,
}

/// The handles of the free slots that one lease keeps.
#[derive(Debug)]
pub(super) struct Free {
    count: usize,
    handles: [Handle; 2 * SLOTS_PER_PAGE],
}

impl Default for Free {
    fn default() -> Self {
        Self { count: 0, handles: [Handle::NONE; 2 * SLOTS_PER_PAGE] }
    }
}

impl Free {
    #[inline(always)]
    pub(super) fn last(&self) -> Option<Handle> {
        self.handles.get(self.count.wrapping_sub(1)).copied()
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<Handle> {
        self.last().inspect(|_| self.count -= 1)
    }

    /// Empties a slot and keeps it, unless there is no room.
    #[inline(always)]
    pub(super) fn take_in(&mut self, handle: Handle, slot: &Slot) -> bool {
        self.push(handle.next()).then(|| slot.handle.set(0)).is_some()
    }

    /// False if there is no room.
    #[inline(always)]
    fn push(&mut self, handle: Handle) -> bool {
        let Some(place) = self.handles.get_mut(self.count) else { return false };
        *place = handle;
        self.count += 1;
        true
    }
}

impl Slab {
    pub(super) fn new() -> Self {
        Self { pages: boxed(), spare: Box::default() }
    }

    #[inline(always)]
    pub(super) fn at(&self, handle: Handle) -> Option<&Slot> {
        let index = handle.index();
        Some(&self.pages[index / SLOTS_PER_PAGE % PAGES].get()?[index % SLOTS_PER_PAGE])
    }

    /// The slot of a span, unless that span has closed.
    #[inline(always)]
    pub(super) fn get(&self, handle: Handle) -> Option<&Slot> {
        self.at(handle).filter(|slot| slot.is_of(handle))
    }

    /// Takes a free slot, has `fill` set it up, and only then shows it to readers.
    #[inline(always)]
    pub(super) fn occupy(&self, free: &mut Free, fill: impl FnOnce(&Slot)) -> Option<Handle> {
        let handle = free.pop().or_else(|| self.refill(free))?;
        let slot = self.at(handle)?;
        fill(slot);
        slot.publish(handle);
        Some(handle)
    }

    #[inline(always)]
    pub(super) fn vacate(&self, free: &mut Free, handle: Handle, slot: &Slot) {
        if !free.take_in(handle, slot) {
            self.give_back(free);
            free.take_in(handle, slot);
        }
    }

    #[cold]
    fn refill(&self, free: &mut Free) -> Option<Handle> {
        let mut spare = lock(&self.spare);
        if spare.free.is_empty() {
            let first = spare.pages_used * SLOTS_PER_PAGE;
            self.pages.get(spare.pages_used)?.get_or_init(boxed);
            spare.pages_used += 1;
            let indexes = (first..first + SLOTS_PER_PAGE).rev();
            spare.free.extend(indexes.filter_map(|index| Handle::from_bits(index as u64)));
        }
        let keep = spare.free.len().saturating_sub(SLOTS_PER_PAGE);
        spare.free.drain(keep..).for_each(|handle| _ = free.push(handle));
        free.pop()
    }

    #[cold]
    fn give_back(&self, free: &mut Free) {
        lock(&self.spare).free.extend(std::iter::from_fn(|| free.pop()).take(SLOTS_PER_PAGE));
    }

    /// The node and the first tick of every timed call that is open.
    pub(super) fn open_calls(&self) -> Vec<(NodeId, u64)> {
        let slots = self.pages.iter().map_while(OnceBox::get).flatten();
        let open = slots.filter_map(|slot| {
            // Acquire: pairs with `Slot::publish`, so the fields are this occupant's or a later one's.
            let occupant = slot.handle.0.load(Acquire);
            let call = (slot.node.get(), slot.created.get());
            (occupant != 0 && slot.has(flag::TIMED) && slot.handle.get() == occupant)
                .then_some(call)
        });
        open.collect()
    }
}
