//! The settings that decide what is done with a span, and what they come to for one call site.
//!
//! They are asked once for each call site. A span keeps the answer until it closes.

use tracing_core::{Level, LevelFilter, Metadata};

use super::slot::flag;
use crate::config::{Filter, Settings, values};
use crate::record::NameKey;
use crate::snapshot::Unit;

#[derive(Debug, Clone)]
pub(crate) struct Rules {
    timed: Filter,
    on_device: Filter,
    per_entry: Filter,
    pub(super) labels: Labels,
    fields: Vec<String>,
    pub(super) thread_times: bool,
    /// The flags that every timed call starts with.
    pub(super) flags: u32,
    ships_spans: bool,
    most_verbose: LevelFilter,
}

/// The labels, and the positions of those that are not a call's own fields.
#[derive(Debug, Clone)]
pub(super) struct Labels {
    names: Vec<String>,
    /// A bit for each position.
    inherited: u32,
    pub(super) site: Option<u8>,
    pub(super) thread: Option<u8>,
    pub(super) parent: Option<u8>,
}

/// What we do with one field of a span.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct FieldRole {
    /// Its position among the labels.
    pub(crate) label: Option<u8>,
    /// Its position among its call site's fields that `FIELDS` takes.
    pub(crate) value: Option<u8>,
    pub(crate) meaning: Option<Meaning>,
}

/// The fields whose names have a meaning of their own.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Meaning {
    Name,
    Status,
    OnDevice,
    Amount(Unit),
    Backend,
    Transfer,
}

#[derive(Debug)]
pub(super) struct SpanSite {
    pub(super) metadata: &'static Metadata<'static>,
    /// The flags that its spans start with. None if they are not timed.
    pub(super) flags: u32,
    /// For each of its fields, in order.
    pub(super) roles: Box<[FieldRole]>,
}

/// Whether this is an event that fails the call around it.
pub(crate) fn is_failure(site: &Metadata<'_>) -> bool {
    site.is_event() && *site.level() == Level::ERROR
}

/// Whether this may be the event of `#[instrument(err)]` at a lower level, which fails its own span.
pub(crate) fn may_be_an_err(site: &Metadata<'_>) -> bool {
    site.is_event() && site.fields().iter().map(|field| field.name()).eq(["error"])
}

impl Labels {
    fn new(settings: &Settings) -> Self {
        let names = settings.labels();
        let inherited = settings.inherit.iter().filter_map(|name| position(&names, name));
        let inherited = inherited.fold(0, |all, at| all | 1 << at);
        let [site, thread, parent] =
            [values::SITE, values::THREAD, values::PARENT].map(|name| position(&names, name));
        Self { names, inherited, site, thread, parent }
    }

    pub(super) fn is_inherited(&self, position: u8) -> bool {
        self.inherited >> position & 1 != 0
    }

    /// Whether a call can have any but its own fields.
    fn go_beyond_fields(&self) -> bool {
        self.inherited != 0 || self.site.or(self.thread).or(self.parent).is_some()
    }
}

fn position(labels: &[String], name: &str) -> Option<u8> {
    labels.iter().position(|label| label == name).map(|position| position as u8)
}

impl Rules {
    pub(super) fn new(settings: &Settings) -> Self {
        let (timed, on_device) = (settings.filter.clone(), settings.gpu.clone());
        // ERROR events can fail a scope even when no span is timed.
        let most_verbose =
            timed.most_verbose().max(on_device.most_verbose()).max(LevelFilter::ERROR);
        let (per_entry, labels) = (settings.per_entry.clone(), Labels::new(settings));
        let flags = flag::TIMED | if labels.go_beyond_fields() { flag::MORE_LABELS } else { 0 };
        let ships_spans = settings.ships_spans();
        let (fields, thread_times) = (settings.fields.clone(), settings.thread_times);
        Self {
            timed,
            on_device,
            per_entry,
            labels,
            fields,
            thread_times,
            flags,
            ships_spans,
            most_verbose,
        }
    }

    pub(super) fn ships_spans(&self) -> bool {
        self.ships_spans
    }

    pub(crate) fn most_verbose(&self) -> LevelFilter {
        self.most_verbose
    }

    /// Whether we ask tracing for this call site.
    pub(crate) fn wants(&self, site: &Metadata<'_>) -> bool {
        *site.level() <= self.most_verbose
            && (is_failure(site) || may_be_an_err(site) || self.times(site))
    }

    pub(crate) fn times(&self, site: &Metadata<'_>) -> bool {
        site.is_span() && (self.timed.takes(site) || self.on_device(site))
    }

    /// Whether each entry of a timed span is a call.
    pub(crate) fn is_kept(&self, site: &Metadata<'_>) -> bool {
        self.per_entry.takes(site)
    }

    fn on_device(&self, site: &Metadata<'_>) -> bool {
        cfg!(feature = "cuda") && self.on_device.takes(site)
    }

    pub(super) fn site(&self, metadata: &'static Metadata<'static>) -> SpanSite {
        use Meaning::{Amount, Backend, Transfer};
        let mut positions = 0..values::MAX_LABELS as u8;
        let role = |field: tracing_core::Field| self.role(field.name(), &mut positions);
        let roles: Box<_> = metadata.fields().iter().map(role).collect();
        let is_work =
            |role: &FieldRole| matches!(role.meaning, Some(Amount(_) | Backend | Transfer));
        let is_inherited =
            |role: &FieldRole| role.label.is_some_and(|at| self.labels.is_inherited(at));
        let flags = [
            (self.flags, true),
            (flag::KEPT, self.is_kept(metadata)),
            (flag::PASSES_LABELS_ON, roles.iter().any(is_inherited)),
            (flag::BY_THREAD, self.labels.thread.is_some()),
            (flag::ON_DEVICE, self.on_device(metadata)),
            (flag::FIELDS, roles.iter().any(|role| *role != FieldRole::default())),
            (flag::WORK, roles.iter().any(is_work)),
        ];
        let flags = flags.into_iter().filter(|&(_, applies)| applies && self.times(metadata));
        SpanSite { metadata, flags: flags.fold(0, |all, (flag, _)| all | flag), roles }
    }

    fn role(&self, field: &str, value_positions: &mut impl Iterator<Item = u8>) -> FieldRole {
        let meaning = match field {
            "otel.name" => Some(Meaning::Name),
            "otel.status_code" => Some(Meaning::Status),
            "gpu" if cfg!(feature = "cuda") => Some(Meaning::OnDevice),
            "work.elements" => Some(Meaning::Amount(Unit::Elements)),
            "work.bytes" => Some(Meaning::Amount(Unit::Bytes)),
            "work.flops" => Some(Meaning::Amount(Unit::Flops)),
            "work.backend" => Some(Meaning::Backend),
            "work.transfer" => Some(Meaning::Transfer),
            _ => None,
        };
        // A name and a status are in every report already.
        let is_shown = matches!(meaning, Some(Meaning::Name | Meaning::Status));
        let takes = |name: &String| name == field || name == values::ALL_FIELDS && !is_shown;
        let value = self.fields.iter().any(takes).then(|| value_positions.next()).flatten();
        FieldRole { label: position(&self.labels.names, field), value, meaning }
    }
}

impl SpanSite {
    /// The name of the field whose value has this position.
    pub(super) fn value_name(&self, position: u8) -> Option<&'static str> {
        let at = self.roles.iter().position(|role| role.value == Some(position))?;
        Some(self.metadata.fields().iter().nth(at)?.name())
    }

    /// What its spans are called, with or without an `otel.name`.
    pub(super) fn name<'a>(&self, renamed: Option<&'a str>) -> NameKey<'a> {
        NameKey {
            target: self.metadata.target(),
            name: renamed.unwrap_or(self.metadata.name()),
            site: self.metadata.file().zip(self.metadata.line()),
            made_at_run_time: renamed.is_some(),
        }
    }
}
