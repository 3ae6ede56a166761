//! Whether slow calls have some value far more often than usual ones.

use std::collections::{BTreeMap, BTreeSet};

use super::chance;
use super::model::{self, Field};
use super::sample::{Sample, Weighted};
use crate::Distribution;
use crate::snapshot::{Example, Path};
use crate::sorting::{Sorting, distinct};

/// The calls with a value must have this much of the extra time.
const LEAST_SHARE: f64 = 0.3;
/// Slow calls must have it this many times as often.
const LEAST_RATIO: f64 = 2.5;
/// A field that few usual calls have says only that slow ones went another way.
const FEWEST_USUAL: usize = 10;
/// How often a root may get such a finding by chance, all its fields and values together.
const BY_CHANCE: f64 = 0.002;

/// `own` are the fields of the root itself.
pub(super) fn find(sample: &Sample<'_>, own: &BTreeSet<String>) -> Option<Field> {
    let slow = sample.separate_slow_calls();
    let names = distinct(slow.iter().flat_map(|call| call.fields.keys()));
    let found = names.iter().filter_map(|name| best_value(sample, &slow, name, names.len()));
    // Of fields that go together, such as a tenant and its region, the rarer says more. Of
    // equals, such as a route and the table that only it reads, the root's own does.
    let merit = |it: &Field| it.share - it.usual + if own.contains(&it.name) { 0.02 } else { 0.0 };
    found.max_by(|a, b| merit(a).total_cmp(&merit(b)))
}

/// A label is known of every call, and not only of examples.
pub(super) fn among_labels(path: &Path, wall: &Distribution) -> Option<Field> {
    let (usual_ns, slow_ns) = (wall.percentile_ns(50.0)?, wall.percentile_ns(99.0)?);
    let (mut all, mut by_value) = ([0, 0], BTreeMap::<_, [u64; 2]>::new());
    for cell in path.cells.iter().filter(|cell| !cell.labels.is_empty()) {
        let counts = cell.wall().buckets().fold([0, 0], |[slow, usual], it| {
            let count = |is_it: bool| u64::from(is_it) * it.count;
            [slow + count(it.high >= slow_ns), usual + count(it.high <= usual_ns)]
        });
        let add = |to: &mut [u64; 2]| *to = [0, 1].map(|at| to[at].saturating_add(counts[at]));
        add(&mut all);
        cell.labels
            .iter()
            .filter(|(name, _)| !name.starts_with('@'))
            .for_each(|label| add(by_value.entry(label).or_default()));
    }
    let found = by_value.into_iter().filter_map(|((name, value), [slow, usual])| {
        let [slow_part, usual_part] = [slow as f64 / all[0] as f64, usual as f64 / all[1] as f64];
        (slow_part >= 0.8
            && chance::is_more_common((slow, all[0]), (usual, all[1]), 2.0 * LEAST_RATIO))
        .then(|| Field {
            name: name.clone(),
            value: value.clone(),
            or_more: false,
            share: slow_part,
            slow: slow_part,
            usual: usual_part,
            usual_examples: all[1],
        })
    });
    found.max_by(|a, b| (a.slow - a.usual).total_cmp(&(b.slow - b.usual)))
}

fn best_value(sample: &Sample<'_>, slow: &[&Example], name: &str, fields: usize) -> Option<Field> {
    let with_it = sample.usual.0.iter().filter(|(call, _)| call.fields.contains_key(name));
    let usual = Weighted::new(with_it.copied());
    if usual.0.len() < FEWEST_USUAL {
        return None;
    }
    let number = |call: &Example| call.fields.get(name).and_then(|text| model::number(text));
    let values = distinct(slow.iter().filter_map(|call| call.fields.get(name)));
    let judge = |value: &String, or_more: bool, evidence: &[&Example]| {
        let least = model::number(value).filter(|_| or_more);
        let has_it = |call: &Example| match least {
            Some(least) => number(call).is_some_and(|number| number >= least),
            None => call.fields.get(name) == Some(value),
        };
        let field = Field {
            name: name.to_owned(),
            value: value.clone(),
            or_more: least.is_some(),
            share: sample.share_of(has_it),
            slow: sample.slow.fraction(has_it),
            usual: sample.usual.fraction(has_it),
            usual_examples: sample.usual.0.len() as u64,
        };
        // The usual calls are a sample too, so the value may be more common than they show.
        let count = usual.0.len() as f64;
        let rate = (usual.fraction(has_it) * count + 1.0) / (count + 2.0);
        let tests =
            (fields * slow.len()) as f64 * if or_more { values.len() as f64 } else { 1.0 / rate };
        let is_sure = || least_chance(evidence, has_it, rate) * tests <= BY_CHANCE;
        (field.share >= LEAST_SHARE
            && field.share >= LEAST_RATIO * usual.fraction(has_it)
            && field.slow > field.usual
            && is_sure())
        .then_some(field)
    };
    let merit = |field: &Field| field.share - LEAST_RATIO * field.usual;
    let by_merit = |a: &Field, b: &Field| merit(a).total_cmp(&merit(b));
    let best = |or_more, evidence: &[&Example]| {
        values.iter().filter_map(|value| judge(value, or_more, evidence)).max_by(by_merit)
    };
    let exact = best(false, slow);
    // One slow value would make every range around it look slow, so a range needs other evidence.
    let mut others = slow.to_vec();
    others.retain(|call| exact.as_ref().is_none_or(|it| call.fields.get(name) != Some(&it.value)));
    let range = (!follows_the_clock(&usual, number)).then(|| best(true, &others)).flatten();
    range.into_iter().chain(exact).max_by(by_merit)
}

/// The chance of so many hits among the slowest few, for the few that make it least.
fn least_chance(slowest_first: &[&Example], has_it: impl Fn(&Example) -> bool, rate: f64) -> f64 {
    let hits = (1..).zip(slowest_first).filter(|(_, call)| has_it(call));
    let chances = (1..).zip(hits).map(|(hits, (tries, _))| chance::of_at_least(hits, tries, rate));
    chances.fold(1.0, f64::min)
}

/// Whether a number mostly rises with time, as a counter does. Then it says when, and not why.
fn follows_the_clock(calls: &Weighted<'_>, number: impl Fn(&Example) -> Option<f64>) -> bool {
    let mut all =
        Vec::from_iter(calls.examples().filter_map(|it| Some((it.end_unix_us, number(it)?))));
    all.order_by_key(|&(end, _)| end);
    let count = |holds: fn(&f64, &f64) -> bool| {
        all.windows(2).filter(|it| holds(&it[0].1, &it[1].1)).count()
    };
    count(f64::lt) > 4 * count(f64::gt)
}
