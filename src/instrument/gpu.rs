//! Where spans and scopes meet the GPU timer. The driver is called with no lease held.

use super::Engine;
use super::Scope;
use super::routes::{Route, Text};
use super::slot::{Handle, flag};
use crate::Loss;
use crate::gpu::{self, Sample};
use crate::record::{MAX_TEXT, NameKey, cut};

impl Engine {
    #[cold]
    pub(super) fn enter_on_gpu(&self, handle: Handle) {
        let is_open = |span| Handle::from_bits(span).and_then(|span| self.slab.get(span)).is_some();
        gpu::span_entered(self, handle.0.get(), is_open);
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
        Some(Sample { node })
    }

    /// A scope whose name is made at run time.
    pub(crate) fn named_scope(&self, name: &str) -> Option<Scope<'_>> {
        let handle = self.open_scope(|lease, under| {
            let whole = name;
            let name = cut(whole, MAX_TEXT);
            if name.len() < whole.len() {
                self.store.lose(Loss::TextCut);
            }
            let key = NameKey { target: "", name, site: None, made_at_run_time: true };
            let file = || self.store.file(under, key);
            let filed = lease.texts.get_or(Text::ScopeName(under), name.as_bytes(), file);
            Route { filed, flags: flag::TIMED, site: 0 }
        })?;
        Some(Scope::new(Some((self, handle))))
    }
}

impl Scope<'_> {
    pub(crate) fn gpu_sample(&self) -> Option<Sample> {
        self.open.and_then(|(engine, handle)| engine.gpu_sample(handle))
    }
}
