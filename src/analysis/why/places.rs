//! The spans in which slow calls spend their extra time, and what they do there.
//!
//! The paths of one name are taken together, since a query that is slow under ten handlers is one cause.

use std::collections::HashSet;

use super::model::{Place, Reason};
use super::sample::heaviest;
use crate::Snapshot;
use crate::analysis::tail::{Compared, Mean, Tail};
use crate::snapshot::{Cell, SpanName};
use crate::sorting::{Sorting, groups};

/// A span with less of the extra time than this is not named.
pub(super) const LEAST_SHARE: f64 = 0.2;
/// It takes this much to say more of a span than that the time went there.
const CLAIM_SHARE: f64 = 1.0 / 3.0;

pub(super) struct Places<'a> {
    snapshot: &'a Snapshot,
    tail: &'a Tail,
    /// The paths of each name, sorted by the index of the name.
    names: Vec<(usize, Vec<&'a Compared>)>,
    /// What all the names that grew have grown by.
    growth: f64,
    /// The same, of those that [stand out](stands_out).
    clear_growth: f64,
    /// Whether the typical calls are among the snapshot's own.
    has_typical_calls: bool,
}

/// The slowest calls are also those that were a little unlucky everywhere, and that is no cause.
fn stands_out(paths: &[&Compared]) -> bool {
    let (usual, slow) = both(paths, Mean::outside_children);
    slow >= 2.5 * usual
}

/// A figure of usual calls and of slow ones.
fn both(paths: &[&Compared], of: impl Fn(&Mean) -> f64) -> (f64, f64) {
    paths.iter().fold((0.0, 0.0), |sum, it| (sum.0 + of(&it.typical), sum.1 + of(&it.slow)))
}

fn grown(paths: &[&Compared], of: impl Fn(&Mean) -> f64) -> f64 {
    let (usual, slow) = both(paths, of);
    (slow - usual).max(0.0)
}

impl<'a> Places<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, tail: &'a Tail) -> Self {
        let names = groups(tail.by_path.iter().map(|it| (snapshot.paths[it.path].name, it)));
        let each = || names.iter().map(|(_, paths)| paths);
        let growth = each().map(|paths| grown(paths, Mean::outside_children)).sum();
        let clear = each().filter(|paths| stands_out(paths));
        let clear_growth = clear.map(|paths| grown(paths, Mean::outside_children)).sum();
        Self { snapshot, tail, names, growth, clear_growth, has_typical_calls: true }
    }

    pub(super) fn against_another_time(self) -> Self {
        Self { has_typical_calls: false, ..self }
    }

    /// Largest share first. Unless it `may_claim`, each says only where the time went.
    pub(super) fn reasons(&self, may_claim: bool) -> Vec<Reason> {
        let (mut reasons, mut counted) = (Vec::new(), HashSet::new());
        // Parents first, so that 150 queries are not told as 150 of each step of a query too.
        for compared in self.tail.by_path.iter().skip(1).filter(|_| may_claim) {
            let path = &self.snapshot.paths[compared.path];
            let (_, paths) = &self.names[self.names.partition_point(|it| it.0 < path.name)];
            if path.place.parent().is_some_and(|parent| counted.contains(&parent)) {
                counted.insert(compared.path);
            } else if paths[0].path == compared.path
                && let Some(reason) = self.more_calls(paths)
            {
                counted.extend(paths.iter().map(|it| it.path));
                reasons.push(reason);
            }
        }
        for (_, paths) in &self.names {
            let rest =
                Vec::from_iter(paths.iter().copied().filter(|it| !counted.contains(&it.path)));
            reasons.extend(self.outside_children(&rest, may_claim));
        }
        if reasons.is_empty() {
            reasons.extend(self.deepest_with_most());
        }
        reasons.order_by(|a, b| b.share().unwrap_or(0.0).total_cmp(&a.share().unwrap_or(0.0)));
        reasons
    }

    /// The time that slow calls spend entered in a span, if it is below this root.
    pub(super) fn own_time_in(&self, span: &SpanName) -> Option<Place> {
        Some(self.place(self.paths_of(span)?, |mean| mean.own))
    }

    /// The longest that one call of a span below this root was entered.
    pub(super) fn longest_busy_ns(&self, span: &SpanName) -> Option<u64> {
        let cells = self.paths_of(span)?.iter().flat_map(|it| &self.snapshot.paths[it.path].cells);
        // A scope has no busy time apart from its wall time.
        let busy = |it: &Cell| {
            it.busy.max_ns().or(it.outcomes().into_iter().flat_map(|it| it.max_ns()).max())
        };
        cells.filter_map(busy).max()
    }

    fn paths_of(&self, span: &SpanName) -> Option<&[&'a Compared]> {
        let is_it = |name: usize| self.snapshot.names[name].key() == (&*span.0, &*span.1);
        self.names.iter().find(|&&(name, _)| is_it(name)).map(|(_, paths)| &**paths)
    }

    /// The part of the extra time in which their threads were entered and waited for a CPU.
    pub(super) fn starved_share(&self) -> f64 {
        self.share(grown(&Vec::from_iter(&self.tail.by_path), |mean| mean.starved))
    }

    fn share(&self, ns: f64) -> f64 {
        (ns / self.growth.max(1e-9)).min(1.0)
    }

    fn more_calls(&self, paths: &[&Compared]) -> Option<Reason> {
        let (usual, slow) = both(paths, |mean| mean.calls);
        let place = self.place(paths, |mean| mean.with_children);
        // At the usual time for each, the added calls must account for most of what was added.
        let explains = match usual < 0.5 {
            true => slow >= 3.0,
            false => {
                let added_ns = (slow - usual) * place.usual_ns as f64 / usual;
                slow >= (1.5 * usual).max(usual + 0.9)
                    && (2.0 * added_ns >= grown(paths, |mean| mean.with_children)
                        || slow >= 10.0 * usual)
            }
        };
        (explains && place.share >= CLAIM_SHARE).then_some(Reason::Calls { place, usual, slow })
    }

    fn outside_children(&self, paths: &[&Compared], may_claim: bool) -> Option<Reason> {
        let all = grown(paths, Mean::outside_children);
        let has_clear_cause = self.share(self.clear_growth) >= LEAST_SHARE;
        if self.share(all) < LEAST_SHARE || has_clear_cause && !stands_out(paths) {
            return None;
        }
        let is_most = |of: fn(&Mean) -> f64| 2.0 * grown(paths, of) > all;
        let may_claim = may_claim
            && all >= CLAIM_SHARE * if has_clear_cause { self.clear_growth } else { self.growth };
        // On a busy machine, a thread that computes for long also waits for its turns.
        let computes = is_most(|mean| mean.computing + mean.starved)
            && 4.0 * grown(paths, |mean| mean.computing) > all;
        // Short stretches are not split, so only their whole time is known of usual calls.
        let entered = |of: fn(&Mean) -> f64| Place {
            share: self.share(grown(paths, of)),
            ..self.place(paths, |mean| mean.own)
        };
        let is_root = paths[0].path == self.tail.index;
        Some(if may_claim && is_most(|mean| mean.blocked) {
            Reason::Blocked { place: entered(|mean| mean.blocked), stalls: None }
        } else if may_claim && computes {
            Reason::Cpu(entered(|mean| mean.computing))
        } else if is_most(|mean| mean.waiting) && (is_root || self.waits_unexpectedly(paths)) {
            Reason::Waiting(self.place(paths, |mean| mean.waiting))
        } else if is_root && is_most(|mean| mean.untracked) {
            return None;
        } else {
            let place = self.place(paths, Mean::outside_children);
            // Beside a sibling that usually ends later, little of it is on the critical path.
            let whole_ns = self.usual_wall_ns(paths).filter(|&ns| ns / 3 > place.usual_ns / 2);
            Reason::Child(Place { usual_ns: whole_ns.unwrap_or(place.usual_ns), ..place })
        })
    }

    /// What the calls of a span take in a usual call of the root. `None` if it has children.
    fn usual_wall_ns(&self, paths: &[&Compared]) -> Option<u64> {
        let each = paths.iter().map(|it| {
            let is_leaf = it.slow.with_children <= it.slow.outside_children();
            (is_leaf && self.has_typical_calls).then_some(())?;
            let median_ns = match it.path == self.tail.index {
                true => self.tail.wall.percentile_ns(50.0),
                false => self.snapshot.paths[it.path].wall().percentile_ns(50.0),
            };
            Some(it.typical.calls * median_ns? as f64)
        });
        each.sum::<Option<f64>>().map(|ns| ns as u64)
    }

    /// Whether a span has children to do its waiting, unlike a query, whose wait is its work.
    fn waits_unexpectedly(&self, paths: &[&Compared]) -> bool {
        let is_parent = |it: &Compared| {
            let parent = self.snapshot.paths[it.path].place.parent();
            paths.iter().any(|own| Some(own.path) == parent)
        };
        let (waiting, whole) =
            (both(paths, |it| it.waiting).0, both(paths, |it| it.with_children).0);
        let is_the_whole_call = whole >= 0.8 * self.tail.typical_ns as f64;
        self.tail.by_path.iter().any(is_parent)
            && (waiting < 0.25 * whole || is_the_whole_call && waiting < 0.75 * whole)
    }

    /// For extra time that is spread over many spans: the deepest one that has half of it.
    fn deepest_with_most(&self) -> Option<Reason> {
        let places = self.tail.by_path[1.min(self.tail.by_path.len())..].iter().rev();
        let mut places = places.map(|it| self.place(&[it], |mean| mean.with_children));
        places.find(|place| place.share >= 0.5).map(Reason::Child)
    }

    fn place(&self, paths: &[&Compared], of: impl Fn(&Mean) -> f64) -> Place {
        let name = |path: usize| {
            let name = &self.snapshot.names[self.snapshot.paths[path].name];
            (name.target.clone(), name.name.clone())
        };
        let all = grown(paths, &of);
        let main = heaviest(paths.iter().map(|it| (it.path, grown(&[it], &of))));
        let callers = main.filter(|&(_, ns)| ns >= 0.8 * all).into_iter().flat_map(|(path, _)| {
            let parent = |&at: &usize| self.snapshot.paths[at].place.parent();
            std::iter::successors(parent(&path), parent).take_while(|&at| at != self.tail.index)
        });
        let mut under = Vec::from_iter(callers.map(name));
        under.reverse();
        let (usual, slow) = both(paths, &of);
        Place {
            span: name(paths[0].path),
            under: (paths[0].path != self.tail.index).then_some(under),
            share: self.share(all),
            usual_ns: usual.round() as u64,
            slow_ns: slow.round() as u64,
        }
    }
}
