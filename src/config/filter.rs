//! A choice of spans or events by target, name and level.

use std::cmp::Reverse;
use std::fmt;

use tracing_core::{LevelFilter, Metadata};

use super::text::{is_name, list, refuse};
use crate::Error;
use crate::sorting::Sorting;

const FORMS: &str = "a comma list of a level, target=level and [span name]=level, such as \
                     info,h2=trace,[poll]=off; the levels are off, error, warn, info, debug and trace";

/// The most specific entry that is about a span decides: one with a name, then the longest target.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Filter(Vec<FilterEntry>);

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct FilterEntry {
    /// What a span's target starts with. Empty for any.
    pub(crate) target: String,
    /// The name at its call site. Empty for any.
    pub(crate) name: String,
    pub(crate) level: LevelFilter,
}

impl Filter {
    pub(crate) fn of_level(level: LevelFilter) -> Self {
        Self(vec![FilterEntry { target: String::new(), name: String::new(), level }])
    }

    pub(crate) fn of_targets(targets: &[&str]) -> Self {
        Self::new(targets.iter().filter_map(|target| FilterEntry::parse(target)).collect())
    }

    /// As in `RUST_LOG`, a bare target means all its levels. Text that only switches names off
    /// takes them away from `default`.
    pub(crate) fn parse(variable: &'static str, text: &str, default: &Self) -> Result<Self, Error> {
        let entries = list(text).map(FilterEntry::parse).collect::<Option<Vec<_>>>();
        let mut entries = (entries.filter(|entries| !entries.is_empty()))
            .ok_or_else(|| refuse(variable, text, FORMS))?;
        if entries.iter().all(|entry| !entry.name.is_empty() && entry.level == LevelFilter::OFF) {
            entries.extend_from_slice(&default.0);
        }
        Ok(Self::new(entries))
    }

    /// Of two entries about the same spans, the later counts.
    fn new(mut entries: Vec<FilterEntry>) -> Self {
        entries.reverse();
        entries.order_by_key(|FilterEntry { target, name, .. }| {
            Reverse((!name.is_empty(), target.len(), target.clone(), name.clone()))
        });
        entries.dedup_by(|a, b| a.target == b.target && a.name == b.name);
        Self(entries)
    }

    pub(crate) fn entries(&self) -> &[FilterEntry] {
        &self.0
    }

    /// The entries that choose spans by target or name, less those that `default` brought.
    pub(crate) fn choices<'a>(
        &'a self,
        default: &'a Self,
    ) -> impl Iterator<Item = &'a FilterEntry> {
        let has_default = default.0.iter().all(|entry| self.0.contains(entry));
        let choices =
            self.0.iter().filter(|entry| !entry.target.is_empty() || !entry.name.is_empty());
        choices.filter(move |entry| !(has_default && default.0.contains(entry)))
    }

    /// Whether an entry is there to leave spans out that a wider one would take.
    pub(crate) fn takes_away(&self, entry: &FilterEntry) -> bool {
        let is_wider = |other: &&FilterEntry| {
            (other.name.is_empty() || other.name == entry.name)
                && (entry.target.is_empty() || entry.target.starts_with(&other.target))
        };
        entry.level == LevelFilter::OFF
            || self.0.iter().filter(is_wider).any(|other| other.level > entry.level)
    }

    pub(crate) fn takes(&self, site: &Metadata<'_>) -> bool {
        self.deciding(site).is_some_and(|entry| *site.level() <= entry.level)
    }

    pub(crate) fn names_target_of(&self, site: &Metadata<'_>) -> bool {
        self.deciding(site).is_some_and(|entry| !entry.target.is_empty())
    }

    fn deciding(&self, site: &Metadata<'_>) -> Option<&FilterEntry> {
        self.0.iter().find(|entry| entry.is_about(site))
    }

    pub(crate) fn most_verbose(&self) -> LevelFilter {
        self.0.iter().map(|entry| entry.level).fold(LevelFilter::OFF, Ord::max)
    }
}

impl FilterEntry {
    fn parse(text: &str) -> Option<Self> {
        // An empty word would pass for ERROR.
        let level = |word: &str| Some(word.trim()).filter(|word| !word.is_empty())?.parse().ok();
        let (spans, level) = match (level(text), text.rsplit_once('=')) {
            (Some(level), _) => ("", level),
            (None, Some((spans, word))) if !spans.trim().is_empty() => (spans.trim(), level(word)?),
            _ => (text, LevelFilter::TRACE),
        };
        let (target, name) = match spans.split_once('[') {
            Some((target, rest)) => (target.trim(), Some(rest.strip_suffix(']')?.trim())),
            None => (spans, None),
        };
        let is_plain = |word: &str| !word.contains(['[', ']', '{', '}']);
        let valid = (target.is_empty() || is_name(target) && is_plain(target))
            && name.is_none_or(|name| !name.is_empty() && is_plain(name));
        valid.then(|| Self { target: target.into(), name: name.unwrap_or_default().into(), level })
    }

    /// Whether its target and name fit a call site, whatever the level.
    pub(crate) fn is_about(&self, site: &Metadata<'_>) -> bool {
        // The first byte settles most cases. Comparing with an empty string stalls some processors.
        let (target, own) = (site.target().as_bytes(), self.target.as_bytes());
        (own.is_empty() || target.first() == own.first() && target.starts_with(own))
            && (self.name.is_empty() || self.name == site.name())
    }

    /// As it can be typed, without a level that goes without saying.
    pub(crate) fn shortest(&self) -> String {
        let text = self.to_string();
        text.strip_suffix("=trace").unwrap_or(&text).to_owned()
    }
}

impl fmt::Display for FilterEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&*self.target, &*self.name) {
            ("", "") => write!(f, "{}", self.level),
            (target, "") => write!(f, "{target}={}", self.level),
            (target, name) => write!(f, "{target}[{name}]={}", self.level),
        }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.entries().iter().map(ToString::to_string)).join(","))
    }
}
