use std::collections::{HashMap, HashSet};

use crate::Snapshot;
use crate::snapshot::SpanName;
use crate::sorting::Sorting;

/// What reports call each name: the name alone, or `target::name` where targets share it.
pub(super) struct Titles<'a>(HashMap<(&'a str, &'a str), String>);

impl<'a> Titles<'a> {
    pub(super) fn new(snapshot: &'a Snapshot) -> Self {
        let mut uses = HashMap::new();
        for name in &snapshot.names {
            *uses.entry(name.name.as_str()).or_insert(0) += 1;
        }
        let mut keys: Vec<_> = snapshot.names.iter().map(|name| name.key()).collect();
        keys.order();
        let mut taken = Distinct::default();
        let titles = keys.into_iter().map(|(target, name)| {
            let title = match name {
                _ if uses[name] > 1 && !target.is_empty() => format!("{target}::{name}"),
                "" => "(unnamed)".to_owned(),
                _ => name.to_owned(),
            };
            ((target, name), taken.claim(|suffix| format!("{title}{suffix}"), " #"))
        });
        Self(titles.collect())
    }

    /// The same names, each title rewritten.
    #[cfg(feature = "html")]
    pub(super) fn map(self, rewrite: impl Fn(&str) -> String) -> Self {
        Self(self.0.into_iter().map(|(key, title)| (key, rewrite(&title))).collect())
    }

    /// The title of a target and name.
    pub(super) fn get(&self, (target, name): (&str, &str)) -> String {
        self.0.get(&(target, name)).map_or(name, String::as_str).to_owned()
    }

    pub(super) fn of(&self, (target, name): &SpanName) -> String {
        self.get((target, name))
    }
}

/// Hands out texts, numbering those that would repeat.
#[derive(Default)]
pub(super) struct Distinct(HashSet<String>);

impl Distinct {
    /// The first text not handed out yet, among those that `with` makes of no suffix, then of `mark`
    /// and 2, 3 and so on.
    pub(super) fn claim(&mut self, with: impl Fn(&str) -> String, mark: &str) -> String {
        let mut text = with("");
        let mut number = 1;
        while !self.0.insert(text.clone()) {
            number += 1;
            text = with(&format!("{mark}{number}"));
        }
        text
    }
}
