//! When slow calls became common, though usual calls may be as quick as ever.
//!
//! A job that runs every minute makes bursts of slow calls, and the first that we see began nothing.
//! So the calm before them must be much longer than any calm between them.

use std::ops::Range;

use super::shape::began;
use crate::analysis::chance::{Counts, is_more_common, sum};
use crate::analysis::thresholds::{HICCUP_NS, INCIDENT_NS, MORE_COMMON, NEARLY_ALL, TIMES};
use crate::histogram::Geometry;
use crate::snapshot::{Course, Past};

/// The time in which slow calls were common.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Onset {
    /// From this long, a call counts as slow.
    pub(crate) slow_ns: u64,
    /// The step of the history in which the first of them ended.
    pub(super) first_step: usize,
    /// The first of them started in this time.
    pub(crate) began_unix_us: Range<u64>,
    /// `None` if they may be going on.
    pub(crate) ended_unix_us: Option<u64>,
    pub(crate) during: Counts,
    pub(crate) before: Counts,
}

impl Onset {
    /// When calls of about `slow_ns` or more became common, if they were not all along.
    pub(super) fn find(past: &Past, course: &Course, slow_ns: u64) -> Option<Self> {
        let first_band = Geometry::COURSE.index(slow_ns).saturating_add(1);
        let slow_ns = Geometry::COURSE.bounds(first_band.min(Geometry::COURSE.index(u64::MAX))).0;
        let counts =
            Vec::from_iter(course.points.iter().map(|it| (it.calls_from(first_band), it.calls)));
        let total = |steps: Range<usize>| sum(counts[steps].iter().copied());
        let (steps, during) = (Vec::from_iter(past.steps()), likeliest_stretch(&counts)?);
        let inside = total(during.clone());

        let slow_steps = Vec::from_iter(during.clone().filter(|&at| counts[at].0 > 0));
        let gap = |pair: &[usize]| steps[pair[1]].start.saturating_sub(steps[pair[0]].end);
        let longest_gap_us = slow_steps.windows(2).map(gap).fold(INCIDENT_NS / 1000, u64::max);
        let is_calm = |at: Range<usize>| {
            let with_calls = at.clone().filter(|&at| counts[at].1 > 0);
            with_calls.map(|at| steps[at].end - steps[at].start).sum::<u64>() / TIMES as u64
                >= longest_gap_us
                && is_more_common(inside, total(at), MORE_COMMON)
        };
        // One hiccup delays every call that is open, and is no incident.
        let is_incident = slow_ns >= HICCUP_NS
            && (slow_steps.len() >= TIMES || inside.0.saturating_mul(slow_ns) >= INCIDENT_NS);
        let has_nearly_all = inside.0 as f64 >= NEARLY_ALL * total(0..during.end).0 as f64
            && inside.0 > total(0..counts.len()).0 / 2;
        (is_incident && has_nearly_all && is_calm(0..during.start)).then(|| Self {
            slow_ns,
            first_step: during.start,
            began_unix_us: began(&steps[during.start], &course.points[during.start]),
            ended_unix_us: is_calm(during.end..counts.len()).then(|| steps[during.end - 1].end),
            during: inside,
            before: total(0..during.start),
        })
    }
}

/// The steps that differ most from the rest in having slow calls.
fn likeliest_stretch(counts: &[Counts]) -> Option<Range<usize>> {
    let all = sum(counts.iter().copied());
    let mut best = None;
    // A process has some 170 steps. The cap is for a file that claims millions.
    for start in (counts.len().saturating_sub(1000)..counts.len()).filter(|&at| counts[at].0 > 0) {
        let mut inside = (0, 0);
        for (last, &step) in counts.iter().enumerate().skip(start) {
            inside = sum([inside, step]);
            let outside = (all.0 - inside.0, all.1 - inside.1);
            let score = log_likelihood(inside) + log_likelihood(outside);
            if step.0 > 0
                && u128::from(inside.0) * u128::from(outside.1)
                    > u128::from(outside.0) * u128::from(inside.1)
                && best.as_ref().is_none_or(|(_, best)| score > *best)
            {
                best = Some((start..last + 1, score));
            }
        }
    }
    best.map(|(stretch, _)| stretch)
}

fn log_likelihood((slow, calls): Counts) -> f64 {
    let term = |count: u64| match count {
        0 => 0.0,
        _ => count as f64 * (count as f64 / calls as f64).ln(),
    };
    term(slow) + term(calls.saturating_sub(slow))
}
