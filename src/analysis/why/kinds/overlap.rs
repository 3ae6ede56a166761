//! `overlap`: the slow calls ran beside a span of another tree or another handler, as others rarely do.

use crate::analysis::chance;
use crate::analysis::thresholds::{BY_CHANCE, CAUSE_SHARE, MOST, PLACE_SHARE, SLOWER, TIMES};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{FindingKind, Lead, Opening, Rank};
use crate::analysis::why::sample::separate;
use crate::analysis::why::sentence::{Sentence, say};
use crate::number::percent;
use crate::snapshot::{self, Example, SpanName};
use crate::sorting::{Sorting, distinct};
use crate::{Distribution, Snapshot};

struct Overlap<'a> {
    span: &'a SpanName,
    held_a_thread: bool,
    /// Whether it was open for over twice as long as it usually is, and so may be a victim too.
    was_slow: bool,
    depth: usize,
    /// Of the extra time, what the calls that it overlaps have.
    share: f64,
    /// The fractions that it overlaps: of slow calls, and of as long stretches at other times.
    of_slow: f64,
    at_other_times: f64,
}

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    if !case.may_name_a_cause() {
        return;
    }
    let slow = Vec::from_iter(case.sample.about_as_slow());
    // The calls of a route are no evidence against that route.
    let apart = |span: (&SpanName, bool)| {
        let is_its = |it: &Example| is_a_handler(case, span) && it.main.first() == Some(span.0);
        separate(slow.iter().copied().filter(|it| !is_its(it)))
    };
    let all = separate(slow.iter().copied()).into_iter().flat_map(|it| &it.overlaps);
    let handlers = slow
        .iter()
        .flat_map(|it| &it.overlaps)
        .filter(|it| is_a_handler(case, (&it.span, it.held_a_thread)));
    let spans = distinct(all.chain(handlers).map(|it| (&it.span, it.held_a_thread)));
    let judged = spans.iter().filter_map(|&span| judge(case, &apart(span), span));
    let sure = judged.filter(|(_, by_chance)| by_chance * spans.len() as f64 <= 2.0 * BY_CHANCE);
    let mut all = Vec::from_iter(sure.map(|(overlap, _)| overlap));
    if all.iter().any(|it| !it.was_slow) {
        all.retain(|it| !it.was_slow);
    }
    // A job and its steps do about equally well, and then the job is named.
    let merit = |it: &Overlap<'_>| it.share - it.at_other_times;
    let best = all.iter().map(merit).fold(0.0, f64::max);
    all.retain(|it| merit(it) > best - PLACE_SHARE);
    all.order_by(|a, b| {
        (a.depth, a.held_a_thread)
            .cmp(&(b.depth, b.held_a_thread))
            .then(merit(b).total_cmp(&merit(a)))
    });
    found.leads.extend(all.first().map(Overlap::lead));
}

fn is_a_handler(case: &Case<'_>, (span, held_a_thread): (&SpanName, bool)) -> bool {
    let mut children = case.paths.children[case.unit].iter();
    !held_a_thread && children.any(|&at| case.snapshot.is_named(at, span))
}

/// Gives also how likely that is by chance. `slow` are calls that were not open together.
fn judge<'a>(
    case @ Case { snapshot, sample, .. }: &Case<'_>,
    slow: &[&Example],
    (span, held_a_thread): (&'a SpanName, bool),
) -> Option<(Overlap<'a>, f64)> {
    let is_it = |it: &&snapshot::Overlap| it.span == *span && it.held_a_thread == held_a_thread;
    let is_hit = |call: &Example| call.overlaps.iter().any(|it| is_it(&it));
    let hits = Vec::from_iter(slow.iter().filter_map(|call| call.overlaps.iter().find(is_it)));
    let habit = Habit::of(snapshot, span);
    let recently = hits.iter().map(|it| fraction(it.usual_ppm)).sum::<f64>() / hits.len() as f64;
    let was_slow = !held_a_thread
        && 2 * hits.iter().filter(|it| it.ns / 2 > habit.median_ns).count() >= hits.len();

    let of_usual = sample.usual.fraction(is_hit);
    let at_other_times = recently.min(habit.part_of_the_time).max(of_usual / 2.0);
    let mut by_chance = chance::of_at_least(hits.len(), slow.len(), at_other_times);
    // Requests share so much that one route is named only if it is seldom open, and no victim itself.
    let is_a_handler = is_a_handler(case, (span, held_a_thread));
    if is_a_handler && (was_slow || at_other_times > CAUSE_SHARE) {
        return None;
    }
    if !was_slow && !is_a_handler {
        // A call that waited for it has ended with it, which few by chance do.
        let mut each = Vec::from_iter(hits.iter().map(|it| fraction(it.as_closely_ppm)));
        each.resize(slow.len(), 1.0);
        by_chance = by_chance.min(chance::combined(&each));
    }
    let ran_with_it = |it: &Example| is_hit(it) || is_a_handler && it.main.first() == Some(span);
    let (share, of_slow, depth) =
        (sample.share_of(ran_with_it), sample.slow.fraction(ran_with_it), habit.depth);
    let stands_out =
        share >= MOST.max(SLOWER * at_other_times).max(2.0 * of_usual) && of_slow > at_other_times;
    let overlap = Overlap { span, held_a_thread, was_slow, depth, share, of_slow, at_other_times };
    (stands_out && (!was_slow || hits.len() >= TIMES)).then_some((overlap, by_chance))
}

impl Overlap<'_> {
    fn lead(&self) -> Lead {
        let (verb, state, advice) = match (self.held_a_thread, self.was_slow) {
            (true, _) => ("waited", "kept a thread to itself", "It may hold a runtime's worker"),
            (false, false) => ("ran", "was open", "See what they share with it"),
            (false, true) => {
                ("ran", "was slow too", "It may hold them up, or wait for the same thing")
            }
        };
        let against = percent(self.at_other_times, 0);
        let text = say![
            format!("{verb} while "),
            self.span,
            format!(" {state}, against {against} of equally long stretches at other times")
        ];
        let rank = if self.was_slow { Rank::Aside } else { Rank::Coincidence };
        let lead = Lead::new(FindingKind::Overlap, rank, self.share, text).about(self.span);
        Lead { opening: Opening::Calls(self.of_slow), advice: Some(advice), ..lead }
    }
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
        let wall = Distribution::merged(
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
