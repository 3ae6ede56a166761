//! How a call declares work, and how that is carried from its start to its end.

use std::sync::atomic::Ordering::Relaxed;

use tracing_core::span::{Attributes, Record};

use super::Engine;
use super::lease::Lease;
use super::open::{Parent, Seen, address};
use super::slot::{Handle, Slot, flag};
use super::work_fields::WorkFields;
use crate::Direction;
use crate::record::{Declared, NodeId, Shape, Store};
use crate::snapshot::Unit;
use crate::sync::{HalfWord, Word};

/// What a scope, a timer or a recorded duration got done. A span says the same in its `work.*`
/// fields.
///
/// ```
/// use tracing_latency::{Work, scope};
///
/// fn sum(values: &[f32]) -> f32 {
///     scope!(let scope = "sum");
///     let n = values.len() as u64;
///     scope.work(Work::new().elements(n).bytes(4 * n).flops(n));
///     values.iter().sum()
/// }
/// # assert_eq!(sum(&[1.0, 2.0]), 3.0);
/// ```
#[derive(Debug, Clone, Copy, Default)]
#[must_use = "pass it to the `work` method of a scope, a timer or a sample"]
pub struct Work<'a> {
    declared: Declared,
    backend: Option<&'a str>,
}

impl<'a> Work<'a> {
    /// No work yet.
    #[inline]
    pub fn new() -> Self {
        Self::default()
    }

    /// The size of the problem, as `work.elements`.
    #[inline]
    pub fn elements(mut self, elements: u64) -> Self {
        self.declared.set_amount(Unit::Elements, elements);
        self
    }

    /// The bytes that have to be read and written, or that a transfer copies, as `work.bytes`.
    #[inline]
    pub fn bytes(mut self, bytes: u64) -> Self {
        self.declared.set_amount(Unit::Bytes, bytes);
        self
    }

    /// Floating-point operations, as `work.flops`. A fused multiply-add is two.
    #[inline]
    pub fn flops(mut self, flops: u64) -> Self {
        self.declared.set_amount(Unit::Flops, flops);
        self
    }

    /// Where it ran, as `work.backend`: `cpu`, which is the default, `gpu`, or any other name.
    #[inline]
    pub fn backend(self, name: &'a str) -> Self {
        Self { backend: Some(name), ..self }
    }

    /// Makes the call a copy, as `work.transfer`.
    #[inline]
    pub fn transfer(mut self, direction: Direction) -> Self {
        self.declared.set_transfer(Some(direction));
        self
    }

    /// Says that the call's time includes its copies to and from the device. A span or a scope
    /// needs this only if those copies are not declared as transfers inside it.
    #[inline]
    pub fn with_copies(self) -> Self {
        Self { declared: self.declared.with_copies_if(true), ..self }
    }

    #[inline]
    pub(crate) fn declare(mut self, store: &Store) -> Declared {
        self.declared.set_backend(self.backend.and_then(|name| store.backend(name)));
        self.declared
    }
}

/// The work of a slot's occupant, while that has [`flag::WORK`].
#[derive(Debug, Default)]
pub(super) struct SlotWork {
    amounts: [Word; 3],
    shape: HalfWord,
}

impl SlotWork {
    #[inline(always)]
    fn get(&self) -> Declared {
        Declared { amounts: self.amounts.each_ref().map(Word::get), shape: Shape(self.shape.get()) }
    }

    #[inline(always)]
    fn set(&self, work: Declared) {
        self.amounts.iter().zip(work.amounts).for_each(|(word, amount)| word.set(amount));
        self.shape.set(work.shape.0);
    }

    /// Threads that hold the same span may each record a field at once.
    fn update(&self, later: Declared) {
        for unit in Unit::ALL.into_iter().filter(|&unit| later.shape.has(unit)) {
            self.amounts[unit as usize].set(later.amounts[unit as usize]);
        }
        let updated = |shape| Some(Shape(shape).updated(later.shape).0).filter(|&new| new != shape);
        // Relaxed: as for the rest of the slot.
        let _ = self.shape.0.fetch_update(Relaxed, Relaxed, updated);
    }
}

impl Engine {
    /// Opens a span whose call site has work fields, and maybe others that we read.
    #[inline(never)]
    pub(super) fn open_with_work<const COUNTED: bool>(
        &self,
        span: &Attributes<'_>,
        parent: Parent,
        seen: Seen,
    ) -> Option<Handle> {
        let mut fields = WorkFields::new(&self.store);
        span.record(&mut fields);
        let warm = match (parent, seen.flags & flag::FIELDS) {
            (Parent::Current, 0) => self.with_warm_lease(
                #[inline(always)]
                |lease| {
                    let now = self.start_tick(seen.now, fields.formatted)?;
                    self.open_warm::<COUNTED>(lease, now, address(span), |_| true)
                },
            ),
            _ => None,
        };
        let (handle, slot) = warm.or_else(|| {
            let handle = self.open_with_fields::<COUNTED>(span, parent, 0)?;
            Some((handle, self.slab.get(handle)?))
        })?;
        slot.work().set(fields.work);
        fields.blame(slot.node.get());
        Some(handle)
    }

    /// Takes in work that was recorded after a span's creation. The last good value of a field wins.
    #[inline]
    pub(super) fn record_work_fields(&self, handle: Handle, values: &Record<'_>) {
        if let Some(slot) = self.slab.get(handle).filter(|slot| slot.has(flag::WORK)) {
            let mut fields = WorkFields::new(&self.store);
            values.record(&mut fields);
            slot.work().update(fields.work);
            // A forked child must not take its parent's locks.
            if self.is_recording() {
                fields.blame(slot.node.get());
            }
        }
    }

    pub(super) fn declare_for_scope(&self, handle: Handle, work: Work<'_>) {
        if let Some(slot) = self.slab.get(handle) {
            let earlier = slot.has(flag::WORK).then(|| slot.work().get());
            slot.work().set(earlier.unwrap_or_default().updated(work.declare(&self.store)));
            slot.raise(flag::WORK);
        }
    }

    /// What a call that is ending has declared, with whether it failed and had copies inside.
    #[inline(always)]
    fn take_work(&self, slot: &Slot) -> Option<Declared> {
        let work = Some(slot.work().get()).filter(|work| work.shape.is_work())?;
        if work.shape.is_transfer() {
            self.mark_copies(Handle::from_bits(slot.parent.get()));
        }
        let failed = slot.has(flag::FAILED | flag::STATUS_ERROR);
        Some(work.with_copies_if(slot.has(flag::COPIES)).failed_if(failed))
    }

    /// Records the work of a call with [`flag::WORK`] that ended at the tick `end`.
    #[inline(never)]
    pub(super) fn finish_work(&self, lease: &mut Lease, slot: &Slot, end: u64) {
        if let Some(work) = self.take_work(slot) {
            let wall_ns = self.store.clock.ns(end.saturating_sub(slot.created.get()));
            #[cfg(feature = "cuda")]
            if let Some(held) = slot.take_held_work() {
                return held.closed(&self.store, slot.node.get(), work, wall_ns);
            }
            lease.work.record(&self.store, slot.node.get(), work, wall_ns);
        }
    }

    /// Records the work of a timer or of a duration measured elsewhere.
    #[inline(never)]
    pub(super) fn record_detached_work(&self, node: NodeId, work: Declared, wall_ns: u64) {
        if work.shape.is_transfer() {
            self.note_copy();
        }
        if work.shape.is_work() {
            self.with_lease(|lease| {
                lease.work.record(&self.store, node, work, wall_ns);
                Some(())
            });
        }
    }

    /// Tells the spans and scopes that this thread is inside of that their time includes a copy.
    pub(crate) fn note_copy(&self) {
        self.mark_copies(self.with_lease(|lease| self.ancestor(lease, Parent::Current).handle));
    }

    fn mark_copies(&self, innermost: Option<Handle>) {
        let mut next = innermost;
        // The ancestors of a marked call are marked already.
        while let Some(slot) = next.and_then(|handle| self.slab.get(handle))
            && !slot.has(flag::COPIES)
        {
            slot.raise(flag::COPIES);
            next = Handle::from_bits(slot.parent.get());
        }
    }
}
