use crate::record::{Declared, LabelKey};

/// What one set of a span's values says.
#[derive(Debug, Default)]
pub(crate) struct Fields {
    pub(crate) labels: LabelKey,
    /// While this is false, all that follows is empty.
    pub(crate) has_more_than_labels: bool,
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
        self.has_more_than_labels |= newer.has_more_than_labels;
        self.values.update(&newer.values);
        if !newer.name.is_empty() {
            self.name.clone_from(&newer.name);
        }
        self.status_is_error = newer.status_is_error.or(self.status_is_error);
        self.on_device = newer.on_device.or(self.on_device);
        self.work = self.work.updated(newer.work);
        self.refused.clone_from(&newer.refused);
    }

    #[inline(always)]
    pub(super) fn clear(&mut self) {
        self.labels.clear();
        if !std::mem::take(&mut self.has_more_than_labels) {
            return;
        }
        self.values.clear();
        self.name.clear();
        self.refused.clear();
        (self.status_is_error, self.on_device, self.work, self.formatted) = Default::default();
    }
}
