//! Where spans and scopes meet the GPU timer. The driver is called with no lease held.

use super::Engine;
use super::Scope;
use super::routes::Route;
use super::slot::{Handle, Slot, flag};
use crate::gpu::{self, HeldWork, Sample};

impl Engine {
    #[cold]
    pub(super) fn enter_on_gpu(&self, handle: Handle) {
        let is_open = |span| Handle::from_bits(span).and_then(|span| self.slab.get(span)).is_some();
        if gpu::span_entered(self, handle.0.get(), is_open) {
            self.hold_work(handle);
        }
    }

    /// Makes a call's work, if it has any, wait for the stream time of one more entry.
    fn hold_work(&self, handle: Handle) {
        if let Some(slot) = self.slab.get(handle).filter(|slot| slot.has(flag::WORK)) {
            let held = &mut slot.extra(handle).held_work;
            held.get_or_insert_default().owe();
            slot.raise(flag::HELD_WORK);
        }
    }

    #[cold]
    pub(super) fn exit_on_gpu(&self, handle: Handle) {
        gpu::span_exited(self, handle.0.get(), || self.gpu_sample(handle));
    }

    /// A sample of an open call's series, with the labels that it has now: a span that is entered
    /// on every pass may never close.
    pub(super) fn gpu_sample(&self, handle: Handle) -> Option<Sample> {
        let slot = self.slab.get(handle)?;
        let mut node = slot.cell.get();
        if slot.has(flag::LABELS) {
            node = self.with_lease(|lease| Some(self.file_labels(lease, handle, slot).node))?;
        }
        let work = slot.has(flag::HELD_WORK).then(|| slot.extra(handle).held_work.clone());
        Some(Sample { node, work: work.flatten() })
    }

    /// A scope whose name is made at run time.
    pub(crate) fn named_scope(&self, name: &str) -> Option<Scope<'_>> {
        let handle = self.open_scope(|lease, under| {
            let filed = self.file_run_time_name(lease, under, name);
            Route { filed, flags: flag::TIMED, site: 0 }
        })?;
        Some(Scope::new(Some((self, handle))))
    }
}

impl Slot {
    #[inline(always)]
    pub(super) fn take_held_work(&self) -> Option<HeldWork> {
        let occupant =
            self.has(flag::HELD_WORK).then(|| Handle::from_bits(self.handle.get()))??;
        self.extra(occupant).held_work.take()
    }
}

impl Scope<'_> {
    /// For the end of the scope, when all its work has been declared.
    pub(crate) fn gpu_sample(&self) -> Option<Sample> {
        let (engine, handle) = self.open?;
        engine.hold_work(handle);
        engine.gpu_sample(handle)
    }
}
