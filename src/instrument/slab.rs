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

impl Slab {
    pub(super) fn new() -> Self {
        Self { pages: boxed(), spare: Box::default() }
    }

    #[inline(always)]
    fn at(&self, handle: Handle) -> Option<&Slot> {
        let index = handle.index();
        Some(&self.pages[index / SLOTS_PER_PAGE % PAGES].get()?[index % SLOTS_PER_PAGE])
    }

    /// The slot of a span, unless that span has closed.
    #[inline(always)]
    pub(super) fn get(&self, handle: Handle) -> Option<&Slot> {
        self.at(handle).filter(|slot| slot.handle.get() == handle.0.get())
    }

    /// Takes a free slot, has `fill` set it up, and only then shows it to readers.
    #[inline(always)]
    pub(super) fn occupy(
        &self,
        free: &mut Vec<Handle>,
        fill: impl FnOnce(&Slot),
    ) -> Option<Handle> {
        let handle = free.pop().or_else(|| self.refill(free))?;
        let slot = self.at(handle)?;
        fill(slot);
        slot.publish(handle);
        Some(handle)
    }

    #[inline(always)]
    pub(super) fn vacate(&self, free: &mut Vec<Handle>, handle: Handle, slot: &Slot) {
        slot.handle.set(0);
        free.push(handle.next());
        if free.len() > 2 * SLOTS_PER_PAGE {
            self.give_back(free);
        }
    }

    /// The slot that [`Self::occupy`] would take, if it is at hand.
    #[inline(always)]
    pub(super) fn next_free(&self, free: &[Handle]) -> Option<(Handle, &Slot)> {
        let &handle = free.last()?;
        Some((handle, self.at(handle)?))
    }

    /// [`Self::vacate`], if that needs neither an allocation nor a lock.
    #[inline(always)]
    pub(super) fn try_vacate(&self, free: &mut Vec<Handle>, handle: Handle, slot: &Slot) -> bool {
        let has_room = free.len() != free.capacity() && free.len() < 2 * SLOTS_PER_PAGE;
        if has_room {
            free.push(handle.next());
            slot.handle.set(0);
        }
        has_room
    }

    #[cold]
    fn refill(&self, free: &mut Vec<Handle>) -> Option<Handle> {
        let mut spare = lock(&self.spare);
        if spare.free.is_empty() {
            let first = spare.pages_used * SLOTS_PER_PAGE;
            self.pages.get(spare.pages_used)?.get_or_init(boxed);
            spare.pages_used += 1;
            let indexes = (first..first + SLOTS_PER_PAGE).rev();
            free.extend(indexes.filter_map(|index| Handle::from_bits(index as u64)));
        } else {
            let keep = spare.free.len().saturating_sub(SLOTS_PER_PAGE);
            free.extend(spare.free.drain(keep..));
        }
        free.pop()
    }

    #[cold]
    fn give_back(&self, free: &mut Vec<Handle>) {
        lock(&self.spare).free.extend(free.drain(..SLOTS_PER_PAGE));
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
