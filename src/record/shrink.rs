//! Frees memory when the budget runs short, starting with what is missed least.

use std::sync::atomic::Ordering::Relaxed;

use super::budget::Use;
use super::{SeriesId, Store, Threads};
use crate::Loss;
use crate::histogram::Geometry;

/// These keep one call short, since the program's threads make it. It makes more changes than this
/// only when memory is nearly spent.
const MOST_VISITS: usize = 256;
const USUAL_CHANGES: usize = 4;

/// Shrinks a few things if memory is short. Returns whether any could be.
#[inline]
pub(crate) fn make_room(store: &Store, threads: &Threads) -> bool {
    let (budget, mut changes) = (&store.budget, 0);
    for _ in 0..MOST_VISITS {
        if !(if changes < USUAL_CHANGES { budget.is_short() } else { budget.is_nearly_spent() }) {
            break;
        }
        changes += usize::from(shrink_next(store, threads));
    }
    changes > 0
}

/// Visits the next thread or series. Relaxed: a turn that is skipped or taken twice does no harm.
#[cold]
fn shrink_next(store: &Store, threads: &Threads) -> bool {
    let (budget, [turn, last_at_three_digits]) = (&store.budget, &*store.shrinking);
    let turn = turn.fetch_add(1, Relaxed);
    if budget.is_above_floor(Use::HotSeries) {
        last_at_three_digits.store(turn, Relaxed);
        return threads.pick(turn).is_some_and(|thread| thread.cool_one(store));
    }
    let count = store.catalog.series.count().max(1);
    let Some(series) = store.catalog.get((turn % count) as SeriesId) else { return false };
    if budget.is_above_floor(Use::Detail) {
        last_at_three_digits.store(turn, Relaxed);
        let dropped = series.drop_detail(budget.floor() / store.catalog.path_count(), budget);
        store.lose_many(Loss::DetailDropped, dropped.into());
        return dropped;
    }
    // No series goes down to one digit until a whole round has found none to take down to two.
    let none_at_three = turn.wrapping_sub(last_at_three_digits.load(Relaxed)) > count;
    let lower = |digits| Geometry::with_digits(digits).is_some_and(|to| series.coarsen(to, budget));
    let to_two = lower(2);
    if to_two {
        last_at_three_digits.store(turn, Relaxed);
    }
    let lowered = to_two || (none_at_three && lower(1));
    store.lose_many(Loss::PrecisionLowered, lowered.into());
    lowered
}
