//! `field`: the slow calls have some value far more often than usual ones.

use std::collections::BTreeMap;

use crate::analysis::chance;
use crate::analysis::thresholds::{
    BY_CHANCE, CAUSE_SHARE, FEWEST_TO_COMPARE, MORE_COMMON, NEARLY_ALL, STANDS_OUT,
};
use crate::analysis::why::case::{Case, Found};
use crate::analysis::why::lead::{
    FindingKind, Lead, Opening, Rank, Sign, Subject, ValueTest, number,
};
use crate::analysis::why::sample::{Sample, Weighted, sampled_part};
use crate::snapshot::Example;
use crate::sorting::{Sorting, distinct};

struct Value {
    test: ValueTest,
    /// Of the extra time, what the calls with it have.
    share: f64,
    /// The fractions of slow and of usual calls that have it.
    of_slow: f64,
    of_usual: f64,
    usual_calls: u64,
}

pub(super) fn detect(case: &Case<'_>, found: &mut Found) {
    if !case.may_name_a_cause() {
        return;
    }
    // A handler's span says as much as its route does.
    let label = || case.handlers.is_empty().then(|| among_labels(case))?;
    let Some(Value { test, share, of_slow, of_usual, usual_calls }) =
        among_fields(case).or_else(label)
    else {
        return;
    };
    let usual = sampled_part(of_usual, usual_calls);
    let (pair, [or_more, dots]) = (
        format!("{}={}", test.field, test.value),
        if test.or_more { [" or more", ".."] } else { [""; 2] },
    );
    let text = format!("have {pair}{or_more}, against {usual}");
    found.leads.push(Lead {
        subject: Subject::Other(pair + dots),
        opening: Opening::Calls(of_slow),
        sign: Sign::Value(test),
        ..Lead::new(FindingKind::Field, Rank::Coincidence, share, text.into())
    });
}

fn among_fields(case: &Case<'_>) -> Option<Value> {
    let (sample, own) = (&case.sample, &case.snapshot.names[case.path().name].fields);
    let slow = sample.separate_slow_calls();
    let names = distinct(slow.iter().flat_map(|call| call.fields.keys()));
    let found = names.iter().filter_map(|name| best_value(sample, &slow, name, names.len()));
    // Of fields that go together, such as a tenant and its region, the rarer says more. Of
    // equals, such as a route and the table that only it reads, the root's own does.
    let merit =
        |it: &Value| it.share - it.of_usual + if own.contains(&it.test.field) { 0.02 } else { 0.0 };
    found.max_by(|a, b| merit(a).total_cmp(&merit(b)))
}

/// A label is known of every call, and not only of examples.
fn among_labels(case: &Case<'_>) -> Option<Value> {
    let (usual_ns, slow_ns) =
        (case.tail.wall.percentile_ns(50.0)?, case.tail.wall.percentile_ns(99.0)?);
    let (mut all, mut by_value) = ((0, 0), BTreeMap::new());
    for cell in case.path().cells.iter().filter(|cell| !cell.labels.is_empty()) {
        let slow_and_usual = chance::sum(cell.wall().buckets().map(|it| {
            (it.count * u64::from(it.high >= slow_ns), it.count * u64::from(it.high <= usual_ns))
        }));
        all = chance::sum([all, slow_and_usual]);
        for label in cell.labels.iter().filter(|(name, _)| !name.starts_with('@')) {
            let so_far = by_value.entry(label).or_default();
            *so_far = chance::sum([*so_far, slow_and_usual]);
        }
    }
    let found = by_value.into_iter().filter_map(|((field, value), (slow, usual))| {
        let [of_slow, of_usual] = [slow as f64 / all.0 as f64, usual as f64 / all.1 as f64];
        let stands_out = of_slow >= NEARLY_ALL
            && chance::is_more_common((slow, all.0), (usual, all.1), MORE_COMMON);
        let test = stands_out.then(|| ValueTest {
            field: field.clone(),
            value: value.clone(),
            or_more: false,
        })?;
        Some(Value { test, share: of_slow, of_slow, of_usual, usual_calls: all.1 })
    });
    found.max_by(|a, b| (a.of_slow - a.of_usual).total_cmp(&(b.of_slow - b.of_usual)))
}

fn best_value(sample: &Sample<'_>, slow: &[&Example], field: &str, fields: usize) -> Option<Value> {
    // A field that few usual calls have says only that slow ones went another way.
    let usual = sample.usual.only(|call| call.fields.contains_key(field));
    if (usual.0.len() as u64) < FEWEST_TO_COMPARE {
        return None;
    }
    let values = distinct(slow.iter().filter_map(|call| call.fields.get(field)));
    let passes =
        |test: &ValueTest, call: &Example| call.fields.get(field).is_some_and(|it| test.passes(it));
    let judge = |value: &String, or_more: bool, evidence: &[&Example]| {
        let test = ValueTest { field: field.to_owned(), value: value.clone(), or_more };
        let has_it = |call: &Example| passes(&test, call);
        let (share, of_slow, of_usual) =
            (sample.share_of(has_it), sample.slow.fraction(has_it), sample.usual.fraction(has_it));
        let rate = usual.rate(has_it);
        let tests =
            (fields * slow.len()) as f64 * if or_more { values.len() as f64 } else { 1.0 / rate };
        let stands_out = share >= CAUSE_SHARE.max(STANDS_OUT * usual.fraction(has_it))
            && of_slow > of_usual
            && chance::of_the_first_few(evidence, |it| has_it(it), rate) * tests <= BY_CHANCE;
        let usual_calls = sample.usual.0.len() as u64;
        stands_out.then_some(Value { test, share, of_slow, of_usual, usual_calls })
    };
    let merit = |it: &Value| it.share - STANDS_OUT * it.of_usual;
    let by_merit = |a: &Value, b: &Value| merit(a).total_cmp(&merit(b));
    let best = |or_more, evidence: &[&Example]| {
        values.iter().filter_map(|value| judge(value, or_more, evidence)).max_by(by_merit)
    };
    let exact = best(false, slow);
    if follows_the_clock(&usual, field) {
        return exact;
    }
    // One slow value would make every range around it look slow. So a range needs other evidence,
    // unless nearly all the other slow calls are in it too.
    let mut others = slow.to_vec();
    others.retain(|call| exact.as_ref().is_none_or(|it| !passes(&it.test, call)));
    let has_the_others = |range: &Value| {
        let inside = others.iter().filter(|call| passes(&range.test, call)).count();
        inside > 1 && inside as f64 >= NEARLY_ALL * others.len() as f64
    };
    let range = best(true, slow).filter(has_the_others).or_else(|| best(true, &others));
    range.into_iter().chain(exact).max_by(by_merit)
}

/// Whether a field is a number that mostly rises with time, as a counter does. Then it says when, and not why.
fn follows_the_clock(calls: &Weighted<'_>, field: &str) -> bool {
    let numbers =
        calls.examples().filter_map(|it| Some((it.end_unix_us, number(it.fields.get(field)?)?)));
    let mut all = Vec::from_iter(numbers);
    all.order_by_key(|&(end, _)| end);
    let count = |holds: fn(&f64, &f64) -> bool| {
        all.windows(2).filter(|it| holds(&it[0].1, &it[1].1)).count()
    };
    count(f64::lt) > 4 * count(f64::gt)
}
