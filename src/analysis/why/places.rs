//! The spans in which one comparison's extra time lies.
//!
//! The paths of one name are taken together, since a query that is slow under ten handlers is one cause.

use super::sentence::{Sentence, say};
use crate::analysis::tail::{Compared, Mean, Tail};
use crate::analysis::thresholds::{NEARLY_ALL, SLOWER, STANDS_OUT};
use crate::number::time;
use crate::snapshot::{Cell, SpanName};
use crate::sorting::{groups, heaviest};
use crate::{Distribution, Snapshot};

pub(super) struct Places<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) tail: &'a Tail,
    /// The paths of each name, sorted by the index of the name.
    pub(super) names: Vec<(usize, Vec<&'a Compared>)>,
    /// What all the names that grew have grown by.
    pub(super) growth: f64,
    /// The same, of those that [stand out](stands_out).
    pub(super) clear_growth: f64,
    /// Whether the baseline is an earlier stretch, and not the usual calls of the same one.
    pub(super) against_before: bool,
}

/// A span in which slow calls spend more time.
pub(super) struct Place {
    pub(super) span: SpanName,
    /// The spans between the root and it. `None` if it is the root. If it has several callers, these
    /// are the ones that most of the extra time lies below.
    pub(super) under: Option<Vec<SpanName>>,
    /// Of the extra time.
    pub(super) share: f64,
    /// These two are times on the critical path.
    pub(super) usual_ns: u64,
    pub(super) slow_ns: u64,
    against_before: bool,
}

/// The slowest calls are also those that were a little unlucky everywhere, and that is no cause.
pub(super) fn stands_out(paths: &[&Compared]) -> bool {
    let (usual, slow) = both(paths, Mean::outside_children);
    slow >= STANDS_OUT * usual
}

/// A figure of usual calls and of slow ones.
pub(super) fn both(paths: &[&Compared], of: impl Fn(&Mean) -> f64) -> (f64, f64) {
    paths.iter().fold((0.0, 0.0), |sum, it| (sum.0 + of(&it.typical), sum.1 + of(&it.slow)))
}

pub(super) fn grown(paths: &[&Compared], of: impl Fn(&Mean) -> f64) -> f64 {
    let (usual, slow) = both(paths, of);
    (slow - usual).max(0.0)
}

impl<'a> Places<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, tail: &'a Tail, against_before: bool) -> Self {
        let names = groups(tail.by_path.iter().map(|it| (snapshot.paths[it.path].name, it)));
        let each = || names.iter().map(|(_, paths)| paths);
        let growth = each().map(|paths| grown(paths, Mean::outside_children)).sum();
        let clear = each().filter(|paths| stands_out(paths));
        let clear_growth = clear.map(|paths| grown(paths, Mean::outside_children)).sum();
        Self { snapshot, tail, names, growth, clear_growth, against_before }
    }

    /// The span, after the callers that most of its extra time lies below.
    pub(super) fn path_of(&self, span: &SpanName) -> Option<Sentence> {
        Some(self.place(self.paths_of(span)?, |mean| mean.with_children).path())
    }

    /// How often a usual call and a slow one call a span.
    pub(super) fn calls_of(&self, span: &SpanName) -> Option<(f64, f64)> {
        Some(both(self.paths_of(span)?, |mean| mean.calls))
    }

    /// Of a span's calls on the path that has most of its extra time, and on those that are about as quick.
    pub(super) fn wall_of(&self, span: &SpanName) -> Option<Distribution> {
        let paths = self.paths_of(span)?;
        let main = heaviest(paths.iter().map(|it| (it.path, grown(&[it], |it| it.with_children))))?;
        let walls = Vec::from_iter(paths.iter().map(|it| self.snapshot.paths[it.path].wall()));
        let of_main = &walls[paths.iter().position(|it| it.path == main.0)?];
        let main_ns = of_main.percentile_ns(50.0)? as f64;
        let is_alike = |wall: &&Distribution| {
            let median_ns = wall.percentile_ns(50.0);
            median_ns.is_some_and(|ns| (main_ns / SLOWER..=main_ns * SLOWER).contains(&(ns as f64)))
        };
        Some(Distribution::merged(walls.iter().filter(is_alike)))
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

    pub(super) fn share(&self, ns: f64) -> f64 {
        (ns / self.growth.max(1e-9)).min(1.0)
    }

    pub(super) fn place(&self, paths: &[&Compared], of: impl Fn(&Mean) -> f64) -> Place {
        let all = grown(paths, &of);
        let main = heaviest(paths.iter().map(|it| (it.path, grown(&[it], &of))));
        let callers =
            main.filter(|&(_, ns)| ns >= NEARLY_ALL * all).into_iter().flat_map(|(path, _)| {
                self.snapshot.ancestors(path).take_while(|&at| at != self.tail.index)
            });
        let mut under = Vec::from_iter(callers.map(|at| self.snapshot.span_at(at)));
        under.reverse();
        let (usual, slow) = both(paths, &of);
        Place {
            span: self.snapshot.span_at(paths[0].path),
            under: (paths[0].path != self.tail.index).then_some(under),
            share: self.share(all),
            usual_ns: usual.round() as u64,
            slow_ns: slow.round() as u64,
            against_before: self.against_before,
        }
    }
}

impl Place {
    /// As `checkout > load_cart`.
    pub(super) fn path(&self) -> Sentence {
        let callers = self.under.iter().flatten().map(|caller| say![caller, " > "]);
        callers.chain([(&self.span).into()]).collect()
    }

    /// As `a usual 3ms`.
    pub(super) fn usual(&self, figure: &str) -> String {
        if self.against_before { format!("{figure} before") } else { format!("a usual {figure}") }
    }

    /// As `18ms, against a usual 3ms`.
    pub(super) fn both_times(&self) -> String {
        match (time(self.slow_ns), time(self.usual_ns)) {
            (slow, _) if self.usual_ns == 0 => {
                format!("{slow}, against next to none {}", self.baseline())
            }
            (slow, usual) if slow == usual => self.extra_time(),
            (slow, usual) => format!("{slow}, against {}", self.usual(&usual)),
        }
    }

    /// As `15ms more than in usual calls`.
    pub(super) fn extra_time(&self) -> String {
        format!(
            "{} more than {}",
            time(self.slow_ns.saturating_sub(self.usual_ns)),
            self.baseline()
        )
    }

    fn baseline(&self) -> &'static str {
        if self.against_before { "before" } else { "in usual calls" }
    }
}
