use std::cell::Cell;

use crate::record::{Declared, LabelKey};

/// What one set of a span's values says.
#[derive(Debug, Default)]
pub(crate) struct Fields {
    pub(crate) labels: LabelKey,
    /// Those of `FIELDS`, by their positions among such fields of the call site.
    pub(crate) values: LabelKey,
    /// Its `otel.name`, or empty.
    pub(crate) name: String,
    pub(crate) status_is_error: Option<bool>,
    pub(crate) on_device: Option<bool>,
    pub(crate) work: Declared,
    /// Work fields with a bad value, and what is wrong with it.
    pub(crate) refused: Vec<(&'static str, String)>,
    /// Whether a value was formatted, which can take any time.
    pub(crate) formatted: bool,
}

impl Fields {
    /// Takes the values of `newer` in place of its own.
    pub(super) fn update(&mut self, newer: &Self) {
        self.labels.update(&newer.labels);
        self.values.update(&newer.values);
        if !newer.name.is_empty() {
            self.name.clone_from(&newer.name);
        }
        self.status_is_error = newer.status_is_error.or(self.status_is_error);
        self.on_device = newer.on_device.or(self.on_device);
        self.work = self.work.updated(newer.work);
        self.refused.clone_from(&newer.refused);
    }

    /// Lends `work` empty fields, in buffers that the thread reuses.
    ///
    /// Formatting a value runs the user's code, which may open spans or panic, so the buffers are
    /// taken out of their thread-local meanwhile.
    #[inline]
    pub(super) fn with_empty<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        thread_local!(static SPARE: Cell<Option<Box<Fields>>> = const { Cell::new(None) });
        let mut fields = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let result = work(&mut fields);
        fields.labels.clear();
        fields.values.clear();
        fields.name.clear();
        fields.refused.clear();
        (fields.status_is_error, fields.on_device, fields.work, fields.formatted) =
            Default::default();
        let _ = SPARE.try_with(|spare| spare.set(Some(fields)));
        result
    }
}
