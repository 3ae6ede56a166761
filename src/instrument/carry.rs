//! Closures that keep their place in the call tree on other threads.

use std::sync::Arc;

use tracing::Span;
use tracing_core::Dispatch;
use tracing_core::dispatcher::get_default;

use super::hidden::{KeptOpen, keep_innermost_open};
use crate::track::{Handle, Tracker, current_calls};

/// Has the spans and scopes in `task` hang under the current one, on whichever thread it runs.
///
/// The parent is not entered again, so its own times stay as they are. This changes only our call
/// tree: other layers see what they did before.
///
/// ```
/// use rayon::prelude::*;
///
/// #[tracing::instrument(skip_all)]
/// fn compress(chunk: &[u8]) -> usize {
///     chunk.len() / 2
/// }
///
/// #[tracing::instrument(skip_all)]
/// fn compress_all(data: &[u8]) -> usize {
///     data.par_chunks(4096).map(tracing_latency::carry(compress)).sum()
/// }
/// # assert_eq!(compress_all(&[0; 10_000]), 5000);
/// ```
pub fn carry<T, R>(task: impl Fn(T) -> R) -> impl Fn(T) -> R {
    let parent = Parent::current();
    move |item| parent.run(|| task(item))
}

/// The same as [`carry`], for a closure that runs once, as in `thread::spawn` or `rayon::join`.
///
/// ```
/// tracing_latency::scope!("load");
/// let reader = std::thread::spawn(tracing_latency::carry_once(|| {
///     tracing_latency::scope!("read");
/// }));
/// reader.join().unwrap();
/// ```
pub fn carry_once<R>(task: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let parent = Parent::current();
    move || parent.run(task)
}

struct Parent {
    calls: Vec<(Arc<Tracker>, Handle)>,
    /// Keeps a span open for as long as children may be opened under it.
    _span: Option<Span>,
    /// The same for a span of ours that has left `Span::current()` to another layer's, with its subscriber.
    hidden: Option<(KeptOpen, Dispatch)>,
}

impl Parent {
    fn current() -> Self {
        let calls = if crate::COMPILED_OUT { Vec::new() } else { current_calls() };
        // `Span::current()` is of one subscriber only, which need not be this recorder's.
        calls.iter().for_each(|(tracker, call)| _ = tracker.retain(*call));
        let keep_hidden_open =
            |stack: &Dispatch| Some((keep_innermost_open(stack.downcast_ref()?)?, stack.clone()));
        let hidden = (!calls.is_empty()).then(|| get_default(keep_hidden_open)).flatten();
        Self { _span: (!calls.is_empty()).then(Span::current), hidden, calls }
    }

    fn run<R>(&self, task: impl FnOnce() -> R) -> R {
        struct Under<'a>(&'a Parent);
        impl Drop for Under<'_> {
            fn drop(&mut self) {
                self.0.calls.iter().for_each(|(tracker, call)| _ = tracker.end_under(*call));
            }
        }

        self.calls.iter().for_each(|(tracker, call)| _ = tracker.start_under(*call));
        let _under = Under(self);
        task()
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        self.calls.iter().for_each(|(tracker, call)| _ = tracker.release(*call));
        self.hidden.take().map(|(span, stack)| span.let_go(&stack));
    }
}
