//! Whether slow calls were held up by a stalled runtime, or by a lack of CPU.

use super::model::{Doing, Stalls, Starved, Victims};
use super::sample::{Sample, Weighted, heaviest, separate};
use crate::snapshot::{Example, SpanName, Split, Stall};
use crate::sorting::Sorting;

/// The least part of the extra time that is reported.
const LEAST_SHARE: f64 = 0.3;
/// Any machine has hiccups. So a pause must be this long, or twice that beside longer usual calls,
/// and have come so many times.
const LEAST_NS: f64 = 5e6;
const LEAST_TIMES: usize = 3;
/// Fewer must add up to this.
const GRAVE_NS: f64 = 100e6;

/// Whether a pause was long enough, often enough, to be no hiccup.
fn is_grave(sample: &Sample<'_>, share: f64, ns: fn(&Example) -> u64, least_times: usize) -> bool {
    let pause_ns = share * sample.slow.mean(|it| sample.extra_ns(it));
    let hit = (sample.slow.examples().chain(sample.about_as_slow()))
        .filter(|it| ns(it) as f64 >= LEAST_NS.max(LEAST_SHARE * sample.extra_ns(it)));
    let times = separate(hit).len().max(1);
    share >= LEAST_SHARE
        && pause_ns >= (sample.typical_ns as f64).clamp(LEAST_NS, 2.0 * LEAST_NS)
        && (times >= least_times || pause_ns * times as f64 >= GRAVE_NS)
}

/// `entered_share` is the part that is known from the time in which they were entered.
pub(super) fn starved(sample: &Sample<'_>, entered_share: f64) -> Option<Starved> {
    let share = sample.share_beyond_usual(|it| it.starved_ns).max(entered_share);
    let starved_ns = |only_throttled: bool| {
        sample
            .slow
            .mean(|it| if it.throttled || !only_throttled { it.starved_ns as f64 } else { 0.0 })
    };
    let throttled = 2.0 * starved_ns(true) > starved_ns(false);
    is_grave(sample, share, |it| it.starved_ns, LEAST_TIMES).then_some(Starved { share, throttled })
}

/// `culprit` is the span in which the slowest calls compute or block themselves, if there is one.
pub(super) fn stalls(sample: &Sample<'_>, culprit: Option<&SpanName>) -> Option<Stalls> {
    let share = sample.share_beyond_usual(|it| it.stalled_ns);
    let by_time = |calls: &Weighted<'_>, victims| {
        let stalled = calls.0.iter().map(|&(it, weight)| (it, weight * it.stalled_ns as f64));
        describe(&Weighted::new(stalled), share, victims, culprit)
    };
    let of_slowest = by_time(&sample.slow, Victims::Slowest);
    // A span that sleeps on a worker is the program's own doing, however rare.
    let slept = matches!(of_slowest, Some(Stalls { holder: Some((_, Doing::Blocked)), .. }));
    if is_grave(sample, share, |it| it.stalled_ns, if slept { 1 } else { LEAST_TIMES }) {
        return of_slowest;
    }

    // A call that is the slowest for holding a worker itself may still hold up others.
    let is_victim = |it: &&Example| {
        let extra_ns = sample.extra_ns(it);
        extra_ns >= LEAST_NS.max(sample.typical_ns as f64 / 2.0)
            && 2.0 * it.stalled_ns as f64 >= extra_ns
            && it.stall.iter().flat_map(|stall| &stall.holders).any(|by| Some(&by.span) == culprit)
    };
    let victims = separate(sample.all.iter().filter(is_victim));
    if victims.len() >= LEAST_TIMES {
        return by_time(&Weighted::new(victims.into_iter().map(|it| (it, 1.0))), Victims::Others);
    }
    None
}

/// Stalls that are so common that they make no tail.
pub(super) fn usual_stalls(sample: &Sample<'_>) -> Option<Stalls> {
    // With a worker to spare, a call may only have been waiting for its own reasons meanwhile.
    let in_full = |it: &Example| it.stall.as_ref().is_some_and(|stall| stall.held == stall.workers);
    let stalled = sample.usual.0.iter().filter(|(it, _)| in_full(it));
    let stalled = stalled.map(|&(it, weight)| (it, weight * it.stalled_ns as f64));
    let stalled_ns: f64 = stalled.clone().map(|(_, ns)| ns).sum();
    let part = stalled_ns / sample.usual.mean(|it| it.wall_ns as f64).max(1.0);
    let stalls = describe(&Weighted::new(stalled), 0.0, Victims::Usual(part), None)?;
    (part >= LEAST_SHARE && stalls.count >= LEAST_TIMES as u64).then_some(stalls)
}

/// `calls` are weighted by the time that they lost.
fn describe(
    calls: &Weighted<'_>,
    share: f64,
    victims: Victims,
    culprit: Option<&SpanName>,
) -> Option<Stalls> {
    let met = calls.0.iter().filter_map(|&(it, weight)| Some((it.stall.as_ref()?, weight)));
    let mut stalls = Vec::from_iter(met.clone().map(|(stall, _)| stall));
    stalls.order_by_key(|stall| stall.start_unix_us);
    // Each example has its own reckoning of the time of day.
    stalls.dedup_by(|next, stall| next.start_unix_us - stall.start_unix_us < stall.ns / 2000);
    let longest = stalls.iter().max_by_key(|stall| stall.ns)?;

    let holding = |span: &SpanName| {
        let holds = |(stall, _): &(&Stall, f64)| stall.holders.iter().any(|it| it.span == *span);
        met.clone().filter(holds).map(|(_, weight)| weight).sum::<f64>()
    };
    let by_time = met.clone().flat_map(|(stall, weight)| {
        stall
            .holders
            .iter()
            .map(move |it| (&it.span, weight * it.ns as f64 / stall.ns.max(1) as f64))
    });
    let most = heaviest(by_time).map(|(span, _)| span);
    let holder = [culprit, most].into_iter().flatten().find(|span| holding(span) >= 0.25);
    let doing = |span: &SpanName| {
        let (mut ns, mut split) = (0u64, Split::default());
        for holder in stalls.iter().flat_map(|stall| &stall.holders).filter(|it| it.span == *span) {
            ns = ns.saturating_add(holder.ns);
            split.merge(holder.split);
        }
        match (split.blocked_ns > ns / 2, split.computing_ns > ns / 2) {
            (true, _) => Doing::Blocked,
            (_, true) => Doing::Computing,
            _ => Doing::Unknown,
        }
    };
    let all_held: f64 = met.clone().filter(|(it, _)| it.held == it.workers).map(|it| it.1).sum();
    Some(Stalls {
        share,
        victims,
        count: stalls.len() as u64,
        longest_ns: longest.ns,
        workers: longest.workers,
        all_held: all_held >= 0.5,
        holder_part: holder.map_or(0.0, holding),
        holder: holder.map(|span| (span.clone(), doing(span))),
    })
}

/// The spans that held workers while the slow calls waited, the most common first.
pub(super) fn holders<'a>(sample: &Sample<'a>) -> Vec<&'a SpanName> {
    let mut all = Vec::<(&SpanName, f64)>::new();
    for (example, weight) in &sample.slow.0 {
        for holder in example.stall.iter().flat_map(|stall| &stall.holders) {
            match all.iter_mut().find(|(span, _)| **span == holder.span) {
                Some((_, sum)) => *sum += weight,
                None => all.push((&holder.span, *weight)),
            }
        }
    }
    all.order_by(|a, b| b.1.total_cmp(&a.1));
    all.into_iter().map(|(span, _)| span).collect()
}
