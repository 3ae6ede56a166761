//! Frees memory when the budget runs short, starting with what is missed least.

use std::sync::atomic::Ordering::Relaxed;

use super::budget::Use;
use super::{SeriesId, Store, Threads};
use crate::Loss;
use crate::histogram::Geometry;

/// The program's threads do the shrinking, so one call visits no more threads or series than this.
const MOST_VISITS: usize = 256;
/// One call makes more changes than this only when memory is nearly spent.
const USUAL_CHANGES: usize = 4;

/// Shrinks a few things if memory is short. Returns whether any could be.
#[inline]
pub(crate) fn make_room(store: &Store, threads: &Threads) -> bool {
    let (budget, mut changes, failures) = (&store.budget, 0, &store.shrinking.failures);
    if !budget.is_short() {
        return false;
    }
    // With little left to shrink, a long search at every call would only slow the program.
    let failed = failures.load(Relaxed).min(8);
    for _ in 0..MOST_VISITS >> failed {
        changes += usize::from(shrink_next(store, threads));
        if !(if changes < USUAL_CHANGES { budget.is_short() } else { budget.is_nearly_spent() }) {
            break;
        }
    }
    failures.store(if changes > 0 { 0 } else { failed + 1 }, Relaxed);
    changes > 0
}

/// Visits the next thread or series.
#[cold]
fn shrink_next(store: &Store, threads: &Threads) -> bool {
    let (budget, turns) = (&store.budget, &store.shrinking);
    let count = store.catalog.count().max(1);
    let id_at = |turn| (turn % count) as SeriesId;
    if budget.is_above_floor(Use::HotSeries) {
        return threads.cool_one(turns.threads.fetch_add(1, Relaxed), store);
    }
    let fair_bytes = || budget.floor() / store.catalog.path_count().max(1);
    if budget.is_above_floor(Use::Detail) {
        let series = store.catalog.get(id_at(turns.detail.fetch_add(1, Relaxed)));
        let dropped = series.is_some_and(|series| series.drop_detail(fair_bytes(), budget));
        store.lose_many(Loss::DetailDropped, dropped.into());
        return dropped;
    }
    let turn = turns.precision.fetch_add(1, Relaxed);
    // Part of the evidence is the journal, which cannot shrink, so this must not hold up the next step.
    if budget.has_much_evidence()
        && store
            .catalog
            .get(id_at(turn))
            .is_some_and(|it| it.thin_evidence(fair_bytes() / 2, budget))
    {
        store.lose(Loss::DetailDropped);
        return true;
    }
    // No series goes down to one digit until a whole round has found none to take down to two.
    let none_at_three = turn.wrapping_sub(turns.last_at_three_digits.load(Relaxed)) > count;
    let coarsen = |to| store.catalog.with(id_at(turn), |series| series.coarsen(to, budget));
    let lower = |digits| Geometry::with_digits(digits).and_then(coarsen) == Some(true);
    let to_two = lower(2);
    if to_two {
        turns.last_at_three_digits.store(turn, Relaxed);
    }
    let lowered = to_two || (none_at_three && lower(1));
    store.lose_many(Loss::PrecisionLowered, lowered.into());
    lowered
}
