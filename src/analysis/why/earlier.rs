//! Compares a path's calls with those of the stretch before, if a snapshot remembers one.

use crate::analysis::chance::{is_more_common, sum};
use crate::analysis::tail::{Paths, Tail};
use crate::analysis::thresholds::{FEWEST_TO_COMPARE, SLOWER};
use crate::snapshot::FEW_CALLS;
use crate::{Distribution, Snapshot};

pub(super) struct Earlier<'a> {
    now: &'a Snapshot,
    then: &'a Snapshot,
    paths: Paths<'a>,
    /// For each path of now, its index then.
    same: Vec<Option<usize>>,
}

/// How the same calls did in the stretch before.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Before {
    pub(crate) elapsed_ns: u128,
    pub(crate) p50: Shift,
    /// `None` if either stretch has too few calls.
    pub(crate) p99: Option<Shift>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Shift {
    pub(crate) then_ns: u64,
    pub(crate) now_ns: u64,
    /// Whether the two differ by much, and not by chance.
    pub(crate) is_clear: bool,
}

/// Usual calls are slower than in the stretch before.
#[derive(Debug)]
pub(crate) struct Rise {
    /// Its slow calls are the usual ones of now, and its typical calls those of before.
    pub(crate) compared: Tail,
    pub(super) p50: Shift,
    pub(super) earlier_ns: u128,
    pub(super) timed_the_same_spans: bool,
}

impl<'a> Earlier<'a> {
    pub(super) fn of(now: &'a Snapshot) -> Option<Self> {
        let then = now.past.before.as_deref()?;
        let same = then.find_paths(now, &then.find_names(now));
        Some(Self { now, then, paths: Paths::new(then), same })
    }

    pub(super) fn before(&self, tail: &Tail) -> Option<Before> {
        let walls = [&self.then.paths[self.same[tail.index]?].wall(), &tail.wall];
        let fewest = walls[0].count().min(walls[1].count());
        Some(Before {
            elapsed_ns: self.then.elapsed_ns,
            p50: Shift::of(walls, 50.0).filter(|_| fewest >= FEWEST_TO_COMPARE)?,
            p99: Shift::of(walls, 99.0).filter(|_| fewest >= FEW_CALLS),
        })
    }

    pub(super) fn rise(&self, paths: &Paths<'_>, tail: &Tail, before: &Before) -> Option<Rise> {
        let timed_the_same_spans = self.now.times_the_same_spans_since(self.then.start_unix_us);
        let compare = || paths.against(tail, (&self.paths, &self.same), timed_the_same_spans);
        let compared = before.p50.has_risen().then(compare)??;
        Some(Rise {
            compared,
            p50: before.p50,
            earlier_ns: before.elapsed_ns,
            timed_the_same_spans,
        })
    }
}

impl Shift {
    /// A percentile can jump between two kinds of calls by chance, so the calls that lie beyond a point
    /// between its two values must have become more or less common too.
    fn of([then, now]: [&Distribution; 2], percentile: f64) -> Option<Self> {
        let (then_ns, now_ns) = (then.percentile_ns(percentile)?, now.percentile_ns(percentile)?);
        let beyond = |wall: &Distribution| {
            sum(wall
                .buckets()
                .map(|it| (it.count * u64::from(it.low > between(then_ns, now_ns)), it.count)))
        };
        let (slower, faster) = if now_ns > then_ns { (now, then) } else { (then, now) };
        let is_clear = then_ns.max(now_ns) as f64 >= SLOWER * then_ns.min(now_ns) as f64
            && is_more_common(beyond(slower), beyond(faster), SLOWER);
        Some(Self { then_ns, now_ns, is_clear })
    }

    pub(crate) fn has_risen(self) -> bool {
        self.is_clear && self.now_ns > self.then_ns
    }
}

/// The duration that is as many times the one as the other is of it.
pub(super) fn between(a_ns: u64, b_ns: u64) -> u64 {
    (a_ns as f64 * b_ns as f64).sqrt() as u64
}
