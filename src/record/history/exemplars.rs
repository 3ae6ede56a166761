//! The single calls that the history keeps: the slowest, and examples.
//!
//! A window of the history always ends now. So a call is of no more use once enough later calls of
//! its class rank before it, and an hour needs few more calls than a minute does.

use hashbrown::HashMap;

use crate::record::SeriesId;
use crate::record::exemplar::Exemplar;
use crate::record::reservoir::{Reservoir, Room};
use crate::sorting::Sorting;

/// With the series of its path. One list for all paths is much smaller than a reservoir for each.
pub(super) type PathExemplar = (SeriesId, Exemplar);

pub(super) fn bytes(exemplars: &[PathExemplar]) -> usize {
    size_of_val(exemplars) + exemplars.iter().map(|(_, it)| it.evidence_bytes()).sum::<usize>()
}

/// Drops what no window would show, if each class of each path kept `per_class` calls.
pub(super) fn prune<'a>(
    newest_first: impl Iterator<Item = &'a mut Vec<PathExemplar>>,
    per_class: usize,
) {
    let mut since_then = HashMap::<SeriesId, Reservoir>::new();
    for exemplars in newest_first {
        exemplars.order_by_key(|(path, exemplar)| (*path, exemplar.key));
        exemplars.retain_mut(|(path, exemplar)| {
            let reservoir = since_then.entry(*path).or_default();
            let (keeps_completion, keeps_evidence) =
                reservoir.add(exemplar, Room::PerClass(per_class));
            exemplar.completion.take_if(|_| !keeps_completion);
            exemplar.evidence.take_if(|_| !keeps_evidence);
            keeps_completion || keeps_evidence
        });
        exemplars.shrink_to_fit();
    }
}
