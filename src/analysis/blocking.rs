//! Spans that may be futures which blocked their thread.

use std::cmp::Reverse;

use crate::Snapshot;
use crate::snapshot::Name;

/// An entry this long is a finding. Every task that waits for the thread is late by as much.
pub(crate) const THRESHOLD_NS: u64 = 10_000_000;

/// A span that is entered repeatedly, as futures are, and once stayed entered for long.
pub(crate) struct Blocking<'a> {
    pub(crate) name: &'a Name,
    pub(crate) longest_ns: u64,
    /// How many of its entries reached the threshold.
    pub(crate) long_entries: u64,
    /// Whether a span nested in it blocked about as long and as often, and so is the likelier cause.
    pub(crate) inherited: bool,
}

/// The findings, longest entry first, with the inherited ones last.
pub(crate) fn find(snapshot: &Snapshot) -> Vec<Blocking<'_>> {
    let mut by_name: Vec<_> = snapshot.names.iter().map(Blocking::of).collect();
    for path in &snapshot.paths {
        let Some(inner) = &by_name[path.name] else { continue };
        let (longest_ns, long_entries) = (inner.longest_ns, inner.long_entries);
        let parent = |path: &crate::snapshot::Path| Some(&snapshot.paths[path.place.parent()?]);
        for above in std::iter::successors(parent(path), |path| parent(path)) {
            if let Some(outer) = by_name[above.name].as_mut().filter(|_| above.name != path.name) {
                let as_long = (outer.longest_ns / 10 * 9..=outer.longest_ns).contains(&longest_ns);
                outer.inherited |= as_long && long_entries >= outer.long_entries;
            }
        }
    }
    let mut found: Vec<_> = by_name.into_iter().flatten().collect();
    found.sort_by_key(|finding| (finding.inherited, Reverse(finding.longest_ns)));
    found
}

impl<'a> Blocking<'a> {
    fn of(name: &'a Name) -> Option<Self> {
        let longest_ns = name.entry.max_ns()?;
        if name.reentries == 0 || longest_ns < THRESHOLD_NS {
            return None;
        }
        let long = name.entry.buckets().filter(|bucket| bucket.high >= THRESHOLD_NS);
        let long_entries = long.fold(0, |sum, bucket| bucket.count.saturating_add(sum));
        Some(Self { name, longest_ns, long_entries, inherited: false })
    }
}
