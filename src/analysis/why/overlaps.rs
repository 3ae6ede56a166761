//! Whether slow calls ran beside a span of another tree, as others rarely do.

use super::chance;
use super::model::Overlap;
use super::sample::{Sample, separate};
use crate::Snapshot;
use crate::snapshot::{self, Example, SpanName};
use crate::sorting::{Sorting, distinct};

/// The calls that it overlaps must have this much of the extra time.
const LEAST_SHARE: f64 = 0.5;
/// How often a root may get such a finding by chance.
const BY_CHANCE: f64 = 0.004;
/// A span that is open this many times as long as it usually is may be a victim too.
const UNUSUAL: u64 = 2;
/// It must then have overlapped so many separate calls.
const TIMES_IF_UNUSUAL: usize = 3;

/// `is_victim` says whether a span that was slow itself was so for the same reason as these calls.
pub(super) fn find(
    snapshot: &Snapshot,
    sample: &Sample<'_>,
    is_victim: impl Fn(&SpanName) -> bool,
) -> Option<Overlap> {
    let slow = separate(sample.about_as_slow());
    let spans =
        distinct(slow.iter().flat_map(|it| &it.overlaps).map(|it| (&it.span, it.held_a_thread)));
    let judge = |&(span, held_a_thread): &(&SpanName, bool)| {
        let is_it = |it: &&snapshot::Overlap| it.span == *span && it.held_a_thread == held_a_thread;
        let is_hit = |call: &Example| call.overlaps.iter().any(|it| is_it(&it));
        let hits = Vec::from_iter(slow.iter().filter_map(|call| call.overlaps.iter().find(is_it)));
        let habit = Habit::of(snapshot, span);
        let recently =
            hits.iter().map(|it| fraction(it.usual_ppm)).sum::<f64>() / hits.len() as f64;
        let is_usual = held_a_thread
            || 2 * hits.iter().filter(|it| it.ns / UNUSUAL <= habit.median_ns).count() > hits.len();

        let other_times =
            recently.min(habit.part_of_the_time).max(sample.usual.fraction(is_hit) / 2.0);
        let mut by_chance = chance::of_at_least(hits.len(), slow.len(), other_times);
        if is_usual {
            // A call that waited for it has ended with it, which few by chance do.
            let mut each = Vec::from_iter(hits.iter().map(|it| fraction(it.as_closely_ppm)));
            each.resize(slow.len(), 1.0);
            by_chance = by_chance.min(chance::combined(&each));
        } else if hits.len() < TIMES_IF_UNUSUAL || is_victim(span) {
            return None;
        }
        let (share, slow) = (sample.share_of(is_hit), sample.slow.fraction(is_hit));
        let stands_out =
            share >= LEAST_SHARE.max(1.5 * other_times).max(2.0 * sample.usual.fraction(is_hit));
        let overlap = Overlap { span: span.clone(), held_a_thread, share, slow, other_times };
        (stands_out && by_chance * spans.len() as f64 <= BY_CHANCE).then_some((
            is_usual,
            habit.depth,
            overlap,
        ))
    };
    let mut found = Vec::from_iter(spans.iter().filter_map(judge));
    if found.iter().any(|(is_usual, ..)| *is_usual) {
        found.retain(|(is_usual, ..)| *is_usual);
    }
    // A job and its steps do about equally well, and then the job is named.
    let merit = |it: &Overlap| it.share - it.other_times;
    let best = found.iter().map(|(.., it)| merit(it)).fold(0.0, f64::max);
    found.retain(|(.., it)| merit(it) >= best - 0.15);
    found.order_by(|a, b| {
        (a.1, a.2.held_a_thread)
            .cmp(&(b.1, b.2.held_a_thread))
            .then(merit(&b.2).total_cmp(&merit(&a.2)))
    });
    found.into_iter().next().map(|(.., overlap)| overlap)
}

fn fraction(ppm: u32) -> f64 {
    (f64::from(ppm) / 1e6).min(1.0)
}

/// What the whole snapshot says of a span.
struct Habit {
    median_ns: u64,
    /// At least the part of the time in which it was open. An example knew only the time up to its end.
    part_of_the_time: f64,
    depth: usize,
}

impl Habit {
    fn of(snapshot: &Snapshot, (target, name): &SpanName) -> Self {
        let is_it = |index: usize| snapshot.names[index].key() == (target, name);
        let paths = snapshot.paths.iter().filter(|path| is_it(path.name));
        let wall = crate::Distribution::merged(
            paths.clone().flat_map(|it| &it.cells).flat_map(|it| it.outcomes()),
        );
        let open_ns =
            paths.clone().next().map(|path| &snapshot.names[path.name]).map_or(0.0, |name| {
                name.in_flight as f64 * name.oldest_open_ns.unwrap_or(0) as f64
            });
        let depth = |path| {
            let parent = |path: &&snapshot::Path| Some(&snapshot.paths[path.place.parent()?]);
            std::iter::successors(Some(path), parent).count()
        };
        let all_ns = wall.sum_ns() as f64 + open_ns;
        Self {
            median_ns: wall.percentile_ns(50.0).unwrap_or(u64::MAX),
            part_of_the_time: if all_ns > 0.0 {
                all_ns / snapshot.elapsed_ns.max(1) as f64
            } else {
                1.0
            },
            depth: paths.map(depth).min().unwrap_or(usize::MAX),
        }
    }
}
