//! The timers that are bound to a thread, and the spans that it is inside of.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use super::pool::Pair;
use super::stream::TimedStream;
use crate::Loss;
use crate::track::{Handle, Tracker};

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
    stream: Arc<TimedStream>,
    /// The spans whose start is marked.
    entered: RefCell<Vec<(Handle, Pair)>>,
}

thread_local! {
    /// Newest last. Weak, so that the destructor calls no driver, which may be gone by then.
    static BOUND: RefCell<Vec<Weak<Bound>>> = const { RefCell::new(Vec::new()) };
}

impl GpuBinding {
    pub(super) fn new(stream: Option<Arc<TimedStream>>) -> Self {
        let bound = stream.map(|stream| Rc::new(Bound { stream, entered: RefCell::default() }));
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
        self.entered.take().into_iter().for_each(|(_, pair)| self.stream.abandon(pair));
    }
}

/// Offers this thread's bindings for `tracker` to `take`, newest first, until it takes one.
fn find<T>(tracker: &Tracker, mut take: impl FnMut(Rc<Bound>) -> Option<T>) -> Option<T> {
    let found = BOUND.try_with(|all| {
        let all = all.try_borrow().ok()?;
        let live = all.iter().rev().filter_map(Weak::upgrade);
        live.filter(|bound| std::ptr::eq(bound.stream.tracker(), tracker)).find_map(&mut take)
    });
    found.ok().flatten()
}

/// Marks the start of an outermost entry.
#[cold]
pub(crate) fn span_entered(tracker: &Tracker, span: Handle) {
    let Some(bound) = find(tracker, Some) else {
        return tracker.store.lose(Loss::GpuUnbound);
    };
    tracker.on_device(span).expect_time();
    // Only an instrumented allocator or a driver callback can get here twice over.
    let Ok(mut entered) = bound.entered.try_borrow_mut() else {
        return tracker.store.lose(Loss::Reentrant);
    };
    // These were exited on another thread, where the same handle may be another stream.
    let stale = entered
        .extract_if(.., |&mut (other, _)| other == span || !tracker.on_device(other).is_open());
    stale.for_each(|(_, pair)| bound.stream.abandon(pair));
    entered.extend(bound.stream.begin(span).map(|pair| (span, pair)));
}

/// Marks the end of an outermost entry, on the stream that has its start.
#[cold]
pub(crate) fn span_exited(tracker: &Tracker, span: Handle) {
    let marked = find(tracker, |bound| {
        let mut entered = bound.entered.try_borrow_mut().ok()?;
        let at = entered.iter().rposition(|&(other, _)| other == span)?;
        let (_, pair) = entered.remove(at);
        drop(entered);
        Some((bound, pair))
    });
    if let Some((bound, pair)) = marked {
        let sample = tracker.on_device(span).pending_sample(pair.since);
        bound.stream.end(pair, sample);
    }
}
