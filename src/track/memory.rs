//! The memory that slots live in. It comes straight from the OS, so that it can go back there while
//! its addresses stay valid.

#![allow(unsafe_code)]

use std::ops::Range;

use super::slot::Slot;

/// `N` slots. Only those that have been written to take memory.
#[cfg(not(tracing_latency_loom))]
#[derive(Debug)]
pub(super) struct SlotMemory<const N: usize>(memmap2::MmapRaw);

#[cfg(not(tracing_latency_loom))]
impl<const N: usize> SlotMemory<N> {
    pub(super) fn new() -> Option<Self> {
        let map = memmap2::MmapMut::map_anon(N * size_of::<Slot>()).ok()?;
        // Huge pages would fill in again what we have given back.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        Some(Self(map.into()))
    }

    #[inline(always)]
    pub(super) fn slots(&self) -> &[Slot; N] {
        // SAFETY: the mapping has this size, starts on a page, and lives as long as `self`. A slot
        // is nothing but atomic integers, so any bytes are valid and it may change while shared.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// How many slots the OS can take back at a time.
    pub(super) fn slots_per_page() -> usize {
        #[cfg(unix)]
        // SAFETY: this takes no pointer.
        return unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize / size_of::<Slot>();
        #[cfg(not(unix))]
        N
    }

    /// Lets the OS have whole pages of free slots, which may read as zeros from then on.
    pub(super) fn give_back(&self, _slots: Range<usize>) {
        #[cfg(unix)]
        {
            let [start, len] = [_slots.start, _slots.len()].map(|slots| slots * size_of::<Slot>());
            let advice = memmap2::UncheckedAdvice::DontNeed;
            // SAFETY: to whoever still reads these slots, this is like a store of 0 to each atomic.
            let _ = unsafe { self.0.unchecked_advise_range(advice, start, len) };
        }
    }
}

/// loom's atomics are not plain bytes, so its slots are on the heap.
#[cfg(tracing_latency_loom)]
#[derive(Debug)]
pub(super) struct SlotMemory<const N: usize>(Box<[Slot; N]>);

#[cfg(tracing_latency_loom)]
impl<const N: usize> SlotMemory<N> {
    pub(super) fn new() -> Option<Self> {
        Box::from_iter((0..N).map(|_| Slot::default())).try_into().ok().map(Self)
    }

    pub(super) fn slots(&self) -> &[Slot; N] {
        &self.0
    }

    pub(super) fn slots_per_page() -> usize {
        1
    }

    pub(super) fn give_back(&self, slots: Range<usize>) {
        self.0[slots].iter().for_each(|slot| slot.children.set(0));
    }
}
