//! The settings that decide what is done with a span, and what they come to for one call site.
//!
//! They are asked once for each call site. A span keeps the answer until it closes.

use tracing_core::{Level, LevelFilter, Metadata};

use super::slot::flag;
use crate::config::{Filter, Settings};
use crate::record::NameKey;
use crate::snapshot::Unit;

#[derive(Debug, Clone)]
pub(crate) struct Rules {
    timed: Filter,
    on_device: Filter,
    group_by: Vec<String>,
    most_verbose: LevelFilter,
}

/// What we do with one field of a span.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct FieldRole {
    /// Its position in `GROUP_BY`.
    pub(crate) label: Option<u8>,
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

impl Rules {
    pub(super) fn new(settings: &Settings) -> Self {
        let (timed, on_device) = (settings.filter.clone(), settings.gpu.clone());
        // ERROR events can fail a scope even when no span is timed.
        let most_verbose =
            timed.most_verbose().max(on_device.most_verbose()).max(LevelFilter::ERROR);
        Self { timed, on_device, group_by: settings.labels(), most_verbose }
    }

    pub(crate) fn most_verbose(&self) -> LevelFilter {
        self.most_verbose
    }

    /// Whether we ask tracing for this call site.
    pub(crate) fn wants(&self, site: &Metadata<'_>) -> bool {
        *site.level() <= self.most_verbose && (is_failure(site) || self.times(site))
    }

    pub(crate) fn times(&self, site: &Metadata<'_>) -> bool {
        site.is_span() && (self.timed.takes(site) || self.on_device(site))
    }

    fn on_device(&self, site: &Metadata<'_>) -> bool {
        cfg!(feature = "cuda") && self.on_device.takes(site)
    }

    pub(super) fn site(&self, metadata: &'static Metadata<'static>) -> SpanSite {
        use Meaning::{Amount, Backend, Transfer};
        let roles: Box<_> = metadata.fields().iter().map(|field| self.role(field.name())).collect();
        let is_work =
            |role: &FieldRole| matches!(role.meaning, Some(Amount(_) | Backend | Transfer));
        let flags = [
            (flag::TIMED, true),
            (flag::ON_DEVICE, self.on_device(metadata)),
            (flag::FIELDS, roles.iter().any(|role| *role != FieldRole::default())),
            (flag::WORK, roles.iter().any(is_work)),
        ];
        let flags = flags.into_iter().filter(|&(_, applies)| applies && self.times(metadata));
        SpanSite { metadata, flags: flags.fold(0, |all, (flag, _)| all | flag), roles }
    }

    fn role(&self, field: &str) -> FieldRole {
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
        let label = self.group_by.iter().position(|label| label == field);
        FieldRole { label: label.map(|position| position as u8), meaning }
    }
}

impl SpanSite {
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
