//! The memory that slots live in. It comes straight from the OS, so that it can go back there while
//! its addresses stay valid.

#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::OnceLock;
#[cfg(not(tracing_latency_loom))]
use std::sync::atomic::AtomicPtr;
#[cfg(not(tracing_latency_loom))]
use std::sync::atomic::Ordering::{Acquire, Release};

use super::slot::{Guests, Slot};
use super::slot_work::SlotWork;

#[derive(Debug)]
#[repr(C)]
pub(super) struct Segment<const N: usize> {
    pub(super) slots: [Slot; N],
    pub(super) guests: [Guests; N],
    pub(super) work: [SlotWork; N],
}

/// The address of a slot, which is quicker to follow than its index. Only a frame has one.
#[derive(Debug, Clone, Copy)]
pub(super) struct SlotAddress(NonNull<Slot>);

// SAFETY: it stands for a `&Slot`, and a slot is nothing but atomic integers.
unsafe impl Send for SlotAddress {}

impl SlotAddress {
    #[inline(always)]
    pub(super) fn of(slot: &Slot) -> Self {
        Self(slot.into())
    }

    /// `_table` must be the table that has the slot.
    #[inline(always)]
    pub(super) fn get<Table>(self, _table: &Table) -> &Slot {
        // SAFETY: a table unmaps its slots only when it is dropped. A stack of frames belongs to one
        // tracker, and is only ever used with that tracker's table.
        unsafe { self.0.as_ref() }
    }
}

/// Has the CPU fetch the start of a slot, ready to be written. If another core had it last, a read
/// followed by a write would wait for that core twice.
#[inline(always)]
pub(super) fn prefetch_for_write(_slot: &Slot) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it is only a hint. The intrinsic would need a target feature to emit it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _slot, options(readonly, nostack, preserves_flags));
    }
}

/// `N` slots, once they are mapped. Only those that have been written to take memory.
#[cfg(not(tracing_latency_loom))]
#[derive(Debug, Default)]
pub(super) struct SlotMemory<const N: usize> {
    /// The address of `mapping`, or null. Every step reads this, and it is quicker to reach.
    start: AtomicPtr<Segment<N>>,
    mapping: OnceLock<memmap2::MmapRaw>,
}

#[cfg(not(tracing_latency_loom))]
impl<const N: usize> SlotMemory<N> {
    /// `None` if the OS has no memory for it.
    pub(super) fn map(&self) -> Option<()> {
        let mapping = memmap2::MmapMut::map_anon(size_of::<Segment<N>>()).ok()?;
        // Huge pages would fill in again what we have given back.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise(memmap2::Advice::NoHugePage);
        // Release: pairs with `get`.
        self.start.store(self.mapping.get_or_init(|| mapping.into()).as_mut_ptr().cast(), Release);
        Some(())
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Option<&Segment<N>> {
        // SAFETY: the mapping has this size, starts on a page, and lives as long as `self`. It holds
        // nothing but atomic integers, so any bytes are valid and it may change while shared.
        unsafe { self.start.load(Acquire).as_ref() }
    }

    /// How many slots the OS can take back at a time: those whose guests, or whose work, fill a page.
    pub(super) fn slots_per_page() -> usize {
        #[cfg(unix)]
        // SAFETY: this takes no pointer.
        return unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize / size_of::<Guests>();
        #[cfg(not(unix))]
        N
    }

    /// Lets the OS have whole pages of free slots, which may read as zeros from then on.
    pub(super) fn give_back(&self, _slots: Range<usize>) {
        #[cfg(unix)]
        if let Some(mapping) = self.mapping.get() {
            let guests = (std::mem::offset_of!(Segment<N>, guests), size_of::<Guests>());
            let work = (std::mem::offset_of!(Segment<N>, work), size_of::<SlotWork>());
            for (offset, size) in [(0, size_of::<Slot>()), guests, work] {
                let (start, len) = (offset + _slots.start * size, _slots.len() * size);
                let advice = memmap2::UncheckedAdvice::DontNeed;
                // SAFETY: to whoever still reads these, this is like a store of 0 to each atomic.
                let _ = unsafe { mapping.unchecked_advise_range(advice, start, len) };
            }
        }
    }
}

/// loom's atomics are not plain bytes, so its slots are on the heap.
#[cfg(tracing_latency_loom)]
#[derive(Debug, Default)]
pub(super) struct SlotMemory<const N: usize>(OnceLock<Box<Segment<N>>>);

#[cfg(tracing_latency_loom)]
impl<const N: usize> SlotMemory<N> {
    pub(super) fn map(&self) -> Option<()> {
        fn zeros<T: Default, const N: usize>() -> [T; N] {
            std::array::from_fn(|_| T::default())
        }
        self.0.set(Box::new(Segment { slots: zeros(), guests: zeros(), work: zeros() })).ok()
    }

    pub(super) fn get(&self) -> Option<&Segment<N>> {
        self.0.get().map(|slots| &**slots)
    }

    pub(super) fn slots_per_page() -> usize {
        1
    }

    pub(super) fn give_back(&self, slots: Range<usize>) {
        self.0.get().unwrap().slots[slots].iter().for_each(|slot| slot.children.set(0));
    }
}
