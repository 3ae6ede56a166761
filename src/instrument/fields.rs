//! The span fields that we read: labels, `otel.name`, `otel.status_code` and `gpu`.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;

use tracing_core::field::{Field, Visit};
use tracing_core::span::Record;

use super::Engine;
use super::engine::name_key;
use super::lease::Lease;
use super::routes::{Text, same};
use super::slot::{Handle, Slot, flag};
use crate::Loss;
use crate::record::{Filed, LabelKey, Store, Under};

const NAME: &str = "otel.name";
const STATUS: &str = "otel.status_code";
const GPU: &str = "gpu";

pub(super) fn is_read(store: &Store, field: &str) -> bool {
    matches!(field, NAME | STATUS)
        || (cfg!(feature = "cuda") && field == GPU)
        || store.group_by.iter().any(|label| label == field)
}

/// The values from one call to `record`.
#[derive(Debug, Default)]
pub(super) struct Fields {
    labels: LabelKey,
    name: LabelKey,
    status: LabelKey,
    #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
    gpu: Option<bool>,
    /// Whether a value was formatted, which can take any time.
    pub(super) formatted: bool,
}

thread_local! {
    static SPARE: Cell<Option<Box<Fields>>> = const { Cell::new(None) };
}

/// The thread's buffers, on loan until dropped.
pub(super) struct ReadFields(Option<Box<Fields>>);

impl Fields {
    #[inline]
    pub(super) fn renames(&self) -> bool {
        !self.name.bytes().is_empty()
    }

    /// Formatting a value runs the user's code, which may open spans or panic. The caller must
    /// hold no lease and no lock, and the buffers are taken out of their thread-local meanwhile.
    #[inline]
    pub(super) fn read(store: &Store, record: impl FnOnce(&mut dyn Visit)) -> ReadFields {
        let mut fields = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        fields.labels.clear();
        fields.name.clear();
        fields.status.clear();
        (fields.gpu, fields.formatted) = (None, false);
        record(&mut Visitor { store, fields: &mut fields });
        fields.labels.sort();
        ReadFields(Some(fields))
    }
}

impl Deref for ReadFields {
    type Target = Fields;

    #[inline]
    fn deref(&self) -> &Fields {
        static NONE: Fields = Fields {
            labels: LabelKey::new(),
            name: LabelKey::new(),
            status: LabelKey::new(),
            gpu: None,
            formatted: false,
        };
        self.0.as_deref().unwrap_or(&NONE)
    }
}

impl Drop for ReadFields {
    #[inline(always)]
    fn drop(&mut self) {
        let _ = SPARE.try_with(|spare| spare.set(self.0.take()));
    }
}

struct Visitor<'a> {
    store: &'a Store,
    fields: &'a mut Fields,
}

impl Visitor<'_> {
    /// True if the field is one that we read.
    #[inline(always)]
    fn keep(&mut self, field: &Field, push: impl Fn(&mut LabelKey, u8) -> bool) -> bool {
        let field = field.name();
        let Fields { labels, name, status, .. } = self.fields;
        let special = match field {
            NAME => Some(push(name, 0)),
            STATUS => Some(push(status, 0)),
            _ => None,
        };
        let position =
            self.store.group_by.iter().position(|label| same(label.as_bytes(), field.as_bytes()));
        let label = position.map(|position| push(labels, position as u8));
        if special == Some(false) || label == Some(false) {
            self.store.lose(Loss::TextCut);
        }
        special.or(label).is_some()
    }
}

impl Visit for Visitor<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.keep(field, |key, position| key.push_str(position, value));
    }

    #[cfg(feature = "cuda")]
    fn record_bool(&mut self, field: &Field, value: bool) {
        if field.name() == GPU {
            self.fields.gpu = Some(value);
        }
        self.record_debug(field, &value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.fields.formatted |=
            self.keep(field, |key, position| key.push_fmt(position, format_args!("{value:?}")));
    }
}

impl Engine {
    /// Where a span goes if `fields` rename it.
    #[inline]
    pub(super) fn renamed(
        &self,
        lease: &mut Lease,
        fields: &Fields,
        site: u32,
        under: Under,
    ) -> Option<Filed> {
        let name = fields.name.last().filter(|name| !name.is_empty())?;
        let metadata = self.site(lease, site)?;
        let file = || self.store.file(under, name_key(metadata, str::from_utf8(name).ok()));
        Some(lease.texts.get_or(Text::SpanName(site, under), name, file))
    }

    /// A label set is admitted only at the close, so values that get replaced use up no series.
    #[inline(always)]
    pub(super) fn apply_at_start(
        &self,
        lease: &mut Lease,
        fields: &Fields,
        handle: Handle,
        slot: &Slot,
    ) {
        apply_flags(fields, slot);
        let labels = fields.labels.bytes();
        if !labels.is_empty() {
            match lease.texts.get(Text::Labels(slot.node.get()), labels) {
                Some(known) => slot.cell.set(known.node),
                None => self.update_labels(&fields.labels, handle, slot),
            }
        }
    }

    /// Takes in values recorded after a span's creation. The last value of a field wins.
    pub(super) fn record(&self, handle: Handle, values: &Record<'_>) {
        self.record_work_fields(handle, values);
        if !self.slab.get(handle).is_some_and(|slot| slot.has(flag::FIELDS)) {
            return;
        }
        let fields = Fields::read(&self.store, |visitor| values.record(visitor));
        self.with_lease(|lease| {
            let slot = self.slab.get(handle)?;
            apply_flags(&fields, slot);
            let renamed = self.renamed(lease, &fields, slot.site.get(), Under(slot.under.get()));
            let labelled = slot.cell.get() != slot.node.get();
            if !fields.labels.bytes().is_empty() || (renamed.is_some() && labelled) {
                self.update_labels(&fields.labels, handle, slot);
            }
            let filed = renamed.filter(|filed| filed.node != slot.node.get())?;
            self.store.count_overflow(filed);
            lease.shard.write(&self.store, filed.node, |pen| pen.opened());
            lease.shard.write(&self.store, slot.node.get(), |pen| pen.withdrawn());
            slot.node.set(filed.node);
            slot.cell.set(filed.node);
            Some(())
        });
    }

    #[inline(never)]
    fn update_labels(&self, newer: &LabelKey, handle: Handle, slot: &Slot) {
        let mut extra = slot.extra(handle);
        if !slot.has(flag::LABELS)
            && slot.cell.get() != slot.node.get()
            && let Some(known) = self.store.node(slot.cell.get())
            && let Some(labels) = &known.key
        {
            extra.labels.update(labels);
        }
        extra.labels.update(newer);
        slot.raise(flag::LABELS);
    }
}

#[inline(always)]
fn apply_flags(fields: &Fields, slot: &Slot) {
    // A `&str` recorded with `?` comes in quotes.
    let is_error = |code: &[u8]| {
        code.eq_ignore_ascii_case(b"error") || code.eq_ignore_ascii_case(b"\"error\"")
    };
    match fields.status.last().map(is_error) {
        Some(true) => slot.raise(flag::STATUS_ERROR),
        Some(false) => slot.lower(flag::STATUS_ERROR),
        None => {}
    }
    #[cfg(feature = "cuda")]
    match fields.gpu {
        Some(true) => slot.raise(flag::GPU),
        Some(false) => slot.lower(flag::GPU),
        None => {}
    }
}
