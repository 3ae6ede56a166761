//! Whether the usual calls of a time series became slower, and in what shape.

use std::ops::Range;

use super::earlier::between;
use crate::analysis::chance::{is_more_common, sum};
use crate::analysis::thresholds::{
    FEWEST_TO_COMPARE, HICCUP_NS, NEARLY_ALL, NOTICEABLE_NS, SLOWER, TIMES,
};
use crate::histogram::Geometry;
use crate::snapshot::{Course, Past, Point};
use crate::sorting::{Sorting, heaviest};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Step,
    Rise,
    /// The first calls that we know of were the slow ones.
    SlowAtFirst,
}

/// Ranges are of steps of the history.
#[derive(Debug, Clone)]
pub(super) struct Change {
    pub(super) shape: Shape,
    /// Where usual calls are quickest and slowest. Along a rise, these are its two ends.
    pub(super) quick: Range<usize>,
    pub(super) slow: Range<usize>,
    /// Where they are slower than at their quickest.
    pub(super) during: Range<usize>,
    /// `None` if it was under way at the start of the history.
    pub(super) began_unix_us: Option<Range<u64>>,
}

/// The points that have calls, each with its step.
type Points<'a> = [(usize, &'a Point)];

impl Change {
    pub(super) fn find(past: &Past, course: &Course) -> Option<Self> {
        let points =
            Vec::from_iter(course.points.iter().enumerate().filter(|(_, it)| it.calls > 0));
        let (first, second) = points.split_at(best_split(&points)?);
        let rose = median(second) > median(first);
        let (quick, slow) = if rose { (first, second) } else { (second, first) };
        let least_ns = if rose { NOTICEABLE_NS } else { HICCUP_NS };
        (median(slow) - median(quick) >= least_ns && differ_clearly(quick, slow)).then_some(())?;

        let (shape, quick, slow, first_slow) = match rose.then(|| rise_from(&points, quick, slow)) {
            None => (Shape::SlowAtFirst, quick, slow, 0),
            Some(None) => (Shape::Step, quick, slow, first.len()),
            Some(Some(from)) => (Shape::Rise, first_quarter(quick), last_quarter(slow), from),
        };
        let steps = |points: &Points<'_>| points[0].0..points[points.len() - 1].0 + 1;
        let (step, point) = points[first_slow];
        let began_unix_us =
            past.steps().nth(step).filter(|_| first_slow > 0).map(|it| began(&it, point));
        Some(Self {
            shape,
            quick: steps(quick),
            slow: steps(slow),
            during: step..steps(slow).end,
            began_unix_us,
        })
    }
}

/// When the slowest call of a point started. A point has the calls that ended in its step.
pub(super) fn began(step: &Range<u64>, point: &Point) -> Range<u64> {
    let top_band_ns = point.bands.last().map_or(0, |&(band, _)| Geometry::COURSE.bounds(band).0);
    let wall_us = point.p99_ns.max(top_band_ns) / 1000;
    step.start.saturating_sub(wall_us)..step.end.saturating_sub(wall_us)
}

/// About the median of the calls of some points, or 0 if they have none.
pub(super) fn usual_ns<'a>(points: impl IntoIterator<Item = &'a Point>) -> u64 {
    let mut all = Vec::from_iter(points.into_iter().map(|it| (it.p50_ns, it.calls)));
    all.order();
    let mut left = all.iter().fold(0u64, |sum, it| sum.saturating_add(it.1)).div_ceil(2);
    let is_the_middle = |(_, calls): &&(u64, u64)| {
        left = left.saturating_sub(*calls);
        left == 0
    };
    all.iter().find(is_the_middle).map_or(0, |&(ns, _)| ns)
}

fn median(points: &Points<'_>) -> u64 {
    usual_ns(points.iter().map(|&(_, point)| point))
}

/// How many points lie before the place at which two levels fit the logarithms of their medians best.
fn best_split(points: &Points<'_>) -> Option<usize> {
    let add = |(weight, sum): (f64, f64), &(_, point): &(usize, &Point)| {
        // A busy step knows its median no better than one with a few calls does.
        let own = point.calls.min(FEWEST_TO_COMPARE) as f64;
        (weight + own, sum + own * (point.p50_ns.max(1) as f64).ln())
    };
    let (all, mut first) = (points.iter().fold((0.0, 0.0), add), (0.0, 0.0));
    let fits = (1..points.len()).map(|at| {
        first = add(first, &points[at - 1]);
        let second = (all.0 - first.0, all.1 - first.1);
        (at, first.0 * second.0 * (first.1 / first.0 - second.1 / second.0).powi(2))
    });
    Some(heaviest(fits)?.0)
}

fn differ_clearly(quick: &Points<'_>, slow: &Points<'_>) -> bool {
    let middle_ns = between(median(quick), median(slow));
    let is_slow = |&(_, point): &(usize, &Point)| point.p50_ns > middle_ns;
    let keep_to = |points: &Points<'_>, side: bool| {
        points.iter().filter(|it| is_slow(it) == side).count() as f64
            >= NEARLY_ALL * points.len() as f64
    };
    // A median can jump between two kinds of calls by chance, so single calls are counted where
    // they are known. Otherwise a point is worth only a few.
    let count = |points: &Points<'_>| {
        sum(points.iter().map(|it @ (_, point)| match point.bands.is_empty() {
            false => {
                (point.calls_from(Geometry::COURSE.index(middle_ns).saturating_add(1)), point.calls)
            }
            true => (
                point.calls.min(TIMES as u64) * u64::from(is_slow(it)),
                point.calls.min(TIMES as u64),
            ),
        }))
    };
    // A job that comes round again is no change.
    let longest_burst = quick.split(|it| !is_slow(it)).map(<[_]>::len).max().unwrap_or(0);
    let is_a_sure_start = slow[0].0 < quick[0].0 && !slow[0].1.bands.is_empty();
    let lasts = slow.len() > 2 * longest_burst && (slow.len() > 1 || is_a_sure_start);
    median(slow) as f64 >= SLOWER * median(quick) as f64
        && lasts
        && keep_to(quick, false)
        && keep_to(slow, true)
        && is_more_common(count(slow), count(quick), SLOWER)
}

/// If the medians pass through the levels between the two ends, and do not jump, the index of the first
/// point that has left the lower end. That is 0 if none stays there for long.
fn rise_from(all: &Points<'_>, quick: &Points<'_>, slow: &Points<'_>) -> Option<usize> {
    let (low, high) = (median(first_quarter(quick)) as f64, median(last_quarter(slow)) as f64);
    let height = |&(_, point): &(usize, &Point)| (point.p50_ns as f64 - low) / (high - low);
    let at_heights = |from: f64, to: f64| {
        Vec::from_iter((0..all.len()).filter(|&at| (from..to).contains(&height(&all[at]))))
    };
    let (lower, upper) = (at_heights(0.15, 0.45), at_heights(0.45, 0.8));
    let middle =
        |places: &[usize]| places.get(places.len() / 2).copied().filter(|_| places.len() > 1);
    let (lower_at, upper_at) = (middle(&lower)?, middle(&upper)?);
    let from = all[..lower_at].iter().rposition(|it| height(it) <= 0.02).map_or(0, |at| at + 1);
    let is_steady = lower_at < upper_at
        && 5 * (lower.len() + upper.len()) >= all.len() - from
        && 8 * (upper_at - lower_at) >= all.len() - from;
    is_steady.then_some(if from > TIMES.max(quick.len() / 4) { from } else { 0 })
}

fn first_quarter<'a, 'b>(points: &'a Points<'b>) -> &'a Points<'b> {
    &points[..points.len().div_ceil(4)]
}

fn last_quarter<'a, 'b>(points: &'a Points<'b>) -> &'a Points<'b> {
    &points[points.len() - points.len().div_ceil(4)..]
}
