//! The call sites of spans and events, numbered so that a slot can name its own.

use std::sync::RwLock;

use hashbrown::HashMap;
use tracing_core::Metadata;

use super::rulebook::CurrentRules;
use super::rules::SpanSite;
use super::slot::Slot;
use crate::snapshot::Name;
use crate::sync::unpoisoned;

/// A call site has a number for each different thing that the rules have made of it.
#[derive(Debug, Default)]
pub(crate) struct SpanSites {
    all: boxcar::Vec<SpanSite>,
    /// By the address of a call site: the rules that it was last seen under, and its number then.
    latest: Box<RwLock<HashMap<usize, (usize, u32)>>>,
}

impl SpanSites {
    #[inline(always)]
    pub(super) fn get(&self, number: u32) -> Option<&SpanSite> {
        self.all.get(number as usize)
    }

    /// `None` for the slot of a scope.
    pub(super) fn of(&self, slot: &Slot) -> Option<&SpanSite> {
        self.get(slot.site.get())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &SpanSite> {
        self.all.iter().map(|(_, site)| site)
    }

    /// What these rules make of a call site, and its number.
    pub(super) fn find_or_add(
        &self,
        metadata: &'static Metadata<'static>,
        rules: &CurrentRules<'_>,
    ) -> (u32, &SpanSite) {
        let (address, version) = (std::ptr::from_ref(metadata).addr(), rules.number());
        let up_to_date = |known: &(usize, u32)| Some(known.1).filter(|_| known.0 == version);
        let known = unpoisoned(self.latest.read()).get(&address).and_then(up_to_date);
        let number = known.unwrap_or_else(|| {
            let (latest, site) = (&mut *unpoisoned(self.latest.write()), rules.site(metadata));
            let seen = latest.contains_key(&address).then(|| self.iter());
            let alike = seen.and_then(|mut all| all.position(|other| other.is_like(&site)));
            let number = alike.unwrap_or_else(|| self.all.push(site)) as u32;
            latest.insert(address, (version, number));
            number
        });
        (number, &self.all[number as usize])
    }

    /// Whether a span of this call site has ever reached us.
    pub(crate) fn has_opened(&self, metadata: &'static Metadata<'static>) -> bool {
        unpoisoned(self.latest.read()).contains_key(&std::ptr::from_ref(metadata).addr())
    }

    /// Whether an event that we have read had this field.
    pub(crate) fn events_have(&self, field: &str) -> bool {
        self.iter().any(|site| site.event.is_noted && site.metadata.fields().field(field).is_some())
    }

    /// Gives each name what is known of its call sites: their fields, and how their spans are used.
    pub(crate) fn describe(&self, names: &mut [Name]) {
        let mut by_place = HashMap::<_, Vec<_>>::new();
        for site in
            self.iter().filter(|it| !it.metadata.fields().is_empty() || it.mistakes.are_any())
        {
            if let Some((file, line)) = site.metadata.file().zip(site.metadata.line()) {
                by_place.entry(format!("{file}:{line}")).or_default().push(site);
            }
        }
        for name in names.iter_mut().filter(|name| !name.target.is_empty()) {
            let sites = name.sites.iter().filter_map(|place| by_place.get(place)).flatten();
            for site in Vec::from_iter(sites) {
                name.fields.extend(site.metadata.fields().iter().map(|it| it.name().to_owned()));
                site.mistakes.add_to(name);
            }
        }
    }
}
