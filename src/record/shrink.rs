//! Frees memory when it runs short, in the order that the [budget](super::budget) gives.

use std::sync::atomic::Ordering::Relaxed;

use super::budget::Use;
use super::periods::Periods;
use super::{SeriesId, Store, Threads};
use crate::Loss;
use crate::histogram::Geometry;

/// The program's threads do the shrinking, so one call visits no more threads or series than this.
const MAX_VISITS: usize = 256;
/// One call makes more changes than this only when memory is nearly spent.
const USUAL_CHANGES: usize = 4;

/// Shrinks a few things if memory is short. Returns whether any could be.
#[inline]
pub(crate) fn make_room(store: &Store, threads: &Threads) -> bool {
    let (budget, mut changes, failures) = (&store.budget, 0, &store.budget.turns.failures);
    if !budget.is_short() {
        return false;
    }
    // With little left to shrink, a long search at every call would only slow the program.
    let failed = failures.load(Relaxed).min(8);
    for _ in 0..MAX_VISITS >> failed {
        changes += usize::from(shrink_next(store, threads));
        if !(if changes < USUAL_CHANGES { budget.is_short() } else { budget.is_nearly_spent() }) {
            break;
        }
    }
    failures.store(if changes > 0 { 0 } else { failed + 1 }, Relaxed);
    changes > 0
}

/// Visits the next thread or series of the first use that must give way.
#[cold]
fn shrink_next(store: &Store, threads: &Threads) -> bool {
    let Store { budget, catalog, .. } = store;
    let count = catalog.count().max(1);
    for (what, kept_bytes) in budget.must_give_way() {
        let turn = budget.turns.next[what as usize].fetch_add(1, Relaxed);
        let shrink = |loss, how: &dyn Fn(&mut Periods) -> bool| {
            let id = (turn % count) as SeriesId;
            let has_shrunk = catalog.with(id, |it| it.try_shrink(budget, how)) == Some(true);
            store.lose_many(loss, has_shrunk.into());
            has_shrunk
        };
        let fair_bytes = kept_bytes / catalog.path_count().max(1);
        let has_shrunk = match what {
            Use::History | Use::Caches | Use::Timelines => false,
            Use::HotSeries => threads.cool_one(turn, store),
            Use::Detail => shrink(Loss::DetailDropped, &|it| it.drop_detail(fair_bytes)),
            Use::Evidence => shrink(Loss::DetailDropped, &|it| it.thin_evidence(fair_bytes)),
            Use::Series => {
                let lower_to = |digits| {
                    Geometry::with_digits(digits)
                        .is_some_and(|to| shrink(Loss::PrecisionLowered, &|it| it.coarsen(to)))
                };
                // No series goes down to one digit until a whole round has found none with three.
                let last_at_three = &budget.turns.last_at_three_digits;
                let had_three = lower_to(2);
                if had_three {
                    last_at_three.store(turn, Relaxed);
                }
                had_three || turn.wrapping_sub(last_at_three.load(Relaxed)) > count && lower_to(1)
            }
        };
        // Part of the evidence is the journal, which cannot shrink, so that must not hold up the next use.
        if has_shrunk || what != Use::Evidence {
            return has_shrunk;
        }
    }
    false
}
