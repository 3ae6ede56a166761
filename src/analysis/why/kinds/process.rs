//! `process`: the slow calls are mostly in one process of several.

use crate::analysis::chance::{Counts, is_more_common, sum};
use crate::analysis::thresholds::{HICCUP_NS, MORE_COMMON, MOST, SLOWER};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::earlier::between;
use crate::analysis::why::lead::{FindingKind, Lead, Opening, Rank, Subject};
use crate::histogram::Geometry;
use crate::number::percent;

pub(super) fn detect(Case { snapshot, tail, .. }: &Case<'_>, found: &mut Found) {
    if !tail.is_slower_by(SLOWER) || tail.extra_ns() < HICCUP_NS {
        return;
    }
    let first_slow_band = Geometry::BANDS.index(between(tail.typical_ns, tail.slow_ns));
    let count = |bands: &Vec<(u32, u64)>| {
        sum(bands.iter().map(|&(band, calls)| (calls * u64::from(band >= first_slow_band), calls)))
    };
    let members =
        snapshot.fleet.values().filter_map(|it| Some((it, count(it.walls.get(&tail.path)?))));
    let all: Counts = sum(members.clone().map(|(_, counts)| counts));
    let Some((member, own)) = members.max_by_key(|&(_, (slow, _))| slow) else { return };
    let [of_slow, of_all] = [own.0 as f64 / all.0 as f64, own.1 as f64 / all.1 as f64];
    if of_slow > MOST && is_more_common(own, (all.0 - own.0, all.1 - own.1), MORE_COMMON) {
        let (process, of_all) = (&member.process, percent(of_all, 0));
        let text = format!(
            "are in pid {} on {}, which has {of_all} of the calls",
            process.pid, process.host
        );
        found.leads.push(Lead {
            subject: Subject::Other(format!("{}:{}", process.host, process.pid)),
            opening: Opening::Calls(of_slow),
            ..Lead::new(FindingKind::Process, Rank::Cause, of_slow, text.into()).always_alarming()
        });
    }
}
