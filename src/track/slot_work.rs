//! Where an open call keeps the work that it has declared.

use std::sync::atomic::Ordering::Relaxed;

use crate::record::{Declared, Shape};
use crate::snapshot::Unit;
use crate::sync::{RelaxedU8, RelaxedU32, RelaxedU64};

/// It lies apart from the slot, in memory that most programs never touch, and means something only
/// while the slot has `WORK`. Relaxed access is enough, for the same reason as in a slot.
#[derive(Debug, Default)]
#[repr(C, align(32))]
pub(super) struct SlotWork {
    amounts: [RelaxedU64; 3],
    shape: RelaxedU32,
    /// 1 if the call may have a time on a device too, which its work must then wait for.
    awaits_device: RelaxedU8,
}

impl SlotWork {
    /// For a call that no other thread can declare work for yet.
    #[inline(always)]
    pub(super) fn start(&self, work: Declared) {
        self.amounts.iter().zip(work.amounts).for_each(|(stored, amount)| stored.set(amount));
        self.shape.set(work.shape.0);
        self.awaits_device.set(0);
    }

    /// Takes the parts that `later` has. Two threads may each declare a part at the same time.
    pub(super) fn update(&self, later: Declared) {
        for unit in Unit::ALL.into_iter().filter(|&unit| later.shape.has(unit)) {
            self.amounts[unit as usize].set(later.amounts[unit as usize]);
        }
        let updated = |shape| Some(Shape(shape).updated(later.shape).0);
        _ = self.shape.0.fetch_update(Relaxed, Relaxed, updated);
    }

    #[inline(always)]
    pub(super) fn get(&self) -> Declared {
        let [elements, bytes, flop] = &self.amounts;
        let amounts = [elements.get(), bytes.get(), flop.get()];
        Declared { amounts, shape: Shape(self.shape.get()) }
    }

    pub(super) fn await_device(&self) {
        self.awaits_device.set(1);
    }

    #[inline(always)]
    pub(super) fn awaits_device(&self) -> bool {
        self.awaits_device.get() != 0
    }
}
