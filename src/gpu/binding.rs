//! The timers that are bound to a thread, and the spans that it is inside of.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::Sample;
use super::pool::Pair;
use super::timer::Lane;
use crate::Loss;
use crate::instrument::Engine;

/// The guard of [`GpuTimer::bind`](crate::GpuTimer::bind). It stays on its thread.
///
/// ```compile_fail
/// fn send(_: impl Send) {}
/// fn misuse(timer: &tracing_latency::GpuTimer) {
///     send(timer.bind());
/// }
/// ```
#[derive(Debug)]
#[must_use = "the timer is unbound when this is dropped"]
pub struct GpuBinding {
    _bound: Option<Rc<Bound>>,
}

#[derive(Debug)]
struct Bound {
    lane: Arc<Lane>,
    /// The spans whose start is marked, each by a number that its engine never reuses.
    entered: RefCell<Vec<(u64, Pair)>>,
}

thread_local! {
    /// Newest last. Weak, so that the destructor calls no driver, which may be gone by then.
    static BOUND: RefCell<Vec<Weak<Bound>>> = const { RefCell::new(Vec::new()) };
}

impl GpuBinding {
    pub(super) fn new(lane: Option<Arc<Lane>>) -> Self {
        let bound = lane.map(|lane| Rc::new(Bound { lane, entered: RefCell::default() }));
        if let Some(bound) = &bound {
            // On a thread that is ending, its spans are counted as unbound.
            let _ = BOUND.try_with(|all| {
                let mut all = all.borrow_mut();
                all.retain(|bound| bound.strong_count() > 0);
                all.push(Rc::downgrade(bound));
            });
        }
        Self { _bound: bound }
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        self.entered.take().into_iter().for_each(|(_, pair)| self.lane.abandon(pair));
    }
}

/// Offers this thread's bindings for `engine` to `take`, newest first, until it takes one.
fn find<T>(engine: &Engine, mut take: impl FnMut(Rc<Bound>) -> Option<T>) -> Option<T> {
    let found = BOUND.try_with(|all| {
        let all = all.try_borrow().ok()?;
        let live = all.iter().rev().filter_map(Weak::upgrade);
        live.filter(|bound| bound.lane.records_into(engine)).find_map(&mut take)
    });
    found.ok().flatten()
}

/// Marks the start of an outermost entry. `is_open` says whether a span has yet to close.
///
/// False if no timer is bound, so that host time is all that the entry is meant to have.
pub(crate) fn span_entered(engine: &Engine, span: u64, is_open: impl Fn(u64) -> bool) -> bool {
    let Some(bound) = find(engine, Some) else {
        engine.store.lose(Loss::GpuUnbound);
        return false;
    };
    // Only an instrumented allocator or a driver callback can get here twice over.
    let Ok(mut entered) = bound.entered.try_borrow_mut() else {
        engine.store.lose(Loss::Reentrant);
        return true;
    };
    // These were exited on another thread, where the same handle may be another stream.
    let stale = entered.extract_if(.., |&mut (other, _)| other == span || !is_open(other));
    stale.for_each(|(_, pair)| bound.lane.abandon(pair));
    entered.extend(bound.lane.begin().map(|pair| (span, pair)));
    true
}

/// Marks the end of an outermost entry, on the stream that has its start.
pub(crate) fn span_exited(engine: &Engine, span: u64, sample: impl FnOnce() -> Option<Sample>) {
    let marked = find(engine, |bound| {
        let mut entered = bound.entered.try_borrow_mut().ok()?;
        let at = entered.iter().rposition(|&(other, _)| other == span)?;
        let (_, pair) = entered.remove(at);
        drop(entered);
        Some((bound, pair))
    });
    if let Some((bound, pair)) = marked {
        bound.lane.end(pair, sample());
    }
}
